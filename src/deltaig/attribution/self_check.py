"""Check attributions against the library's own prediction."""

import numpy as np

from deltaig.arrays import FLOAT32_EPS, Floats
from deltaig.attribution.route import Credit, Setup
from deltaig.errors import InputError, SelfCheckError, listing
from deltaig.models.forms.linear import Linear
from deltaig.models.forms.trees import Trees
from deltaig.tables.table import Table

# Roundings allowed, in units of the library's epsilon times the size of the terms.
_ROUNDINGS = 16
# Long float64 sums, such as a kernel's over a large baseline, gather more roundings than that.
_LEAST_TOLERANCE = 1e-11


def require_finite(scores: Floats, what: str) -> None:
    if not np.isfinite(scores).all():
        bad = np.flatnonzero(~np.isfinite(scores).all(axis=1))
        raise InputError(
            f"The model's score is NaN or infinite at {what} {listing(bad)} (counted from 0), so "
            "there is nothing to attribute. Look there for gaps or infinities that it cannot take."
        )


def check_completeness(
    setup: Setup, relative: float, credit: Credit, base: Floats, scores: Floats
) -> None:
    """Raise unless base value plus attributions is the library's score, on every row."""
    miss = np.abs(np.einsum("rfo->ro", credit.values) + base - scores)
    if (miss < relative * credit.size).all():  # The least that any row is allowed.
        return
    size = credit.size + np.abs(scores) + np.abs(base)
    if setup.model.task == "multiclass":
        size = size.max(axis=1, keepdims=True)  # Centering spreads each class's rounding to all.
    # Large attributions that cancel excuse more.
    allowed = relative * (size + np.abs(credit.values).sum(axis=1)) + credit.error
    bad = np.flatnonzero(~((miss <= allowed) & np.isfinite(miss)).all(axis=1))
    if len(bad):
        raise SelfCheckError(
            f"The attributions miss {setup.model.name}'s own prediction by up to "
            f"{miss[bad].max():.3g} at rows {listing(bad)} (counted from 0), so they were not "
            "returned. If the model was refitted since, make a new Explainer. Otherwise it "
            "predicts at random, or in a way that deltaig has misread: please report this. "
            'method="shapley" needs only the predictions of most models.'
        )


def relative_tolerance(setup: Setup, rows: Table) -> float:
    """The miss that rounding excuses, as a share of the size of the terms."""
    return max(_ROUNDINGS * _precision(setup, rows), _LEAST_TOLERANCE)


def _precision(setup: Setup, rows: Table) -> float:
    """Libraries compute smooth functions of float32 input in float32; a tree's leaves are safe."""
    dtypes = rows.dtypes | setup.baseline.dtypes
    is_short = any(dtype.kind == "f" and dtype.itemsize < 8 for dtype in dtypes)
    model = setup.model
    form = None if model.why_no_ig else model.translation.form
    is_coarse = is_short and not isinstance(form, Trees)
    precision = max(model.precision, FLOAT32_EPS) if is_coarse else model.precision
    if isinstance(form, Linear):
        return max(precision, model.precision * form.cancellation)
    return precision
