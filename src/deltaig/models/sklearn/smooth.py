"""scikit-learn's networks and kernel machines."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from deltaig.arrays import Floats
from deltaig.errors import UnsupportedModelError
from deltaig.models.encoding import Encoding
from deltaig.models.forms.linear import Linear
from deltaig.models.forms.links import IDENTITY, Link
from deltaig.models.forms.smooth import KernelMachine, Layer, Network
from deltaig.models.model import ReadOptions, Translation
from deltaig.tables.memory import require_memory


def translate(estimator: Any, options: ReadOptions) -> Translation | None:
    """The form of a network or kernel machine, or None for any other estimator."""
    form: Linear | Network | KernelMachine
    if isinstance(estimator, MLPClassifier | MLPRegressor):
        form = _network(estimator)
    elif isinstance(estimator, SVC | NuSVC | SVR | NuSVR):
        form = _support_vector_machine(estimator)
    elif isinstance(estimator, KernelRidge):
        form = _kernel_ridge(estimator)
    else:
        return None
    return Translation(Encoding.identity(estimator.n_features_in_), form)


def _network(mlp: Any) -> Network:
    activations = [mlp.activation] * (len(mlp.coefs_) - 1) + ["identity"]
    layers = zip(map(_dense, mlp.coefs_), map(_dense, mlp.intercepts_), activations, strict=True)
    link = Link("exp") if mlp.out_activation_ == "exp" else IDENTITY
    return Network(tuple(Layer(*layer) for layer in layers), link)


def _support_vector_machine(svm: Any) -> Linear | KernelMachine:
    duals, intercept = _dense(svm.dual_coef_), _dense(svm.intercept_)
    if len(getattr(svm, "classes_", ())) > 2:
        coefficients, intercept = _sum_pairs(duals, intercept, svm.n_support_)
    else:
        coefficients = duals.T
    return _machine(svm, svm.support_vectors_, coefficients, intercept, svm._gamma)


def _sum_pairs(duals: Floats, intercepts: Floats, counts: Any) -> tuple[Floats, Floats]:
    """For each class, the signed sum of its pairwise margins, as one machine per class."""
    classes = len(counts)
    owned = np.split(np.arange(duals.shape[1]), np.cumsum(counts)[:-1])
    coefficients, intercept = np.zeros((duals.shape[1], classes)), np.zeros(classes)
    for (first, second), offset in zip(combinations(range(classes), 2), intercepts, strict=True):
        for favoured, sign in ((first, 1.0), (second, -1.0)):
            coefficients[owned[first], favoured] += sign * duals[second - 1, owned[first]]
            coefficients[owned[second], favoured] += sign * duals[first, owned[second]]
            intercept[favoured] += sign * offset
    return coefficients, intercept


def _kernel_ridge(ridge: Any) -> Linear | KernelMachine:
    coefficients = _dense(ridge.dual_coef_).reshape(len(ridge.dual_coef_), -1)
    gamma = 1.0 / ridge.n_features_in_ if ridge.gamma is None else ridge.gamma
    return _machine(ridge, ridge.X_fit_, coefficients, np.zeros(coefficients.shape[1]), gamma)


def _machine(
    estimator: Any, vectors: Any, coefficients: Floats, intercept: Floats, gamma: float
) -> Linear | KernelMachine:
    kernel: Any = "polynomial" if estimator.kernel == "poly" else estimator.kernel
    if kernel not in ("linear", "rbf", "polynomial", "sigmoid"):
        named = f"kernel={kernel!r}" if isinstance(kernel, str) else "a kernel function of its own"
        raise UnsupportedModelError(
            f"{type(estimator).__name__} with {named} has no known gradient. If the kernel is "
            'smooth, pass fallback="finite_difference".'
        )
    # A machine whose margin holds every training row has no support vectors, and is a constant.
    if not len(coefficients):
        return Linear(np.zeros((estimator.n_features_in_, len(intercept))), intercept)
    if kernel == "linear":
        return _linear_machine(vectors, coefficients, intercept)
    require_memory(vectors.shape, "The model's support vectors")
    shape = float(gamma), float(estimator.coef0), estimator.degree
    return KernelMachine(_dense(vectors), _dense(coefficients), intercept, kernel, *shape)


def _linear_machine(vectors: Any, coefficients: Floats, intercept: Floats) -> Linear:
    """scikit-learn sums over the vectors, whose terms cancel heavily on unscaled data."""
    weights, magnitudes = _dense(vectors.T @ coefficients), abs(vectors)
    typical = _dense(magnitudes.mean(axis=0)).ravel()
    terms, net = typical @ (magnitudes.T @ np.abs(coefficients)), typical @ np.abs(weights)
    cancellation = np.max(terms[net > 0] / net[net > 0], initial=1.0)
    return Linear(weights, intercept, cancellation=float(cancellation))


def _dense(array: Any) -> Floats:
    return np.array(array.toarray() if sparse.issparse(array) else array, np.float64, order="C")
