"""One line per model family. The contract suite runs over all of them."""
# ruff: noqa: E501

from dataclasses import dataclass, field
from functools import cache

import lightgbm as lgb
import numpy as np
import pandas as pd
import xgboost as xgb
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

NUMBERS = ["income", "debt", "age", "owner", "constant"]


@dataclass
class Family:
    model: object  # An estimator, or a function from X and y to a fitted model.
    target: str = "value"
    messy: bool = False  # Whether its table has a category and gaps.
    exact: bool | None = True  # None where the route may or may not be exact.
    rounding: float = 1e-9
    native: object = None  # Takes the fitted wrapper to its booster.
    options: dict = field(default_factory=dict)


def encoded(*steps):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer((numbers, NUMBERS), (OneHotEncoder(), ["job"]))
    return make_pipeline(columns, *steps)


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def mlp(kind, activation):
    return scaled(
        kind(hidden_layer_sizes=(8, 6), activation=activation, max_iter=40, random_state=0)
    )


few = {"n_estimators": 8, "random_state": 0}
xg = {**few, "max_depth": 4, "enable_categorical": True}
light = {**few, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}
cat = {
    **few,
    "depth": 4,
    "thread_count": 1,
    "verbose": 0,
    "allow_writing_files": False,
    "cat_features": ["job"],
}
one_hot = {**cat, "one_hot_max_size": 8}
floor = {"probability_floor": 0.01}
sampled = {"method": "shapley", **floor}
single, quadrature = {"rounding": 1e-5}, {"exact": False, "rounding": 1e-5}
classifier, regressor = neural_network.MLPClassifier, neural_network.MLPRegressor

# fmt: off
FAMILIES = {
    "linear": Family(linear_model.Ridge()),
    "linear outputs": Family(linear_model.LinearRegression(), "values"),
    "logistic pipeline": Family(encoded(linear_model.LogisticRegression()), "binary", True),
    "softmax": Family(scaled(linear_model.LogisticRegression()), "classes"),
    "searched margin": Family(GridSearchCV(svm.LinearSVC(), {"C": [0.1, 1]}, cv=2), "binary"),
    "poisson": Family(scaled(linear_model.PoissonRegressor()), "count"),
    "tree": Family(tree.DecisionTreeRegressor(random_state=0)),
    "forest outputs": Family(ensemble.RandomForestRegressor(**few), "values"),
    "forest pipeline": Family(encoded(ensemble.ExtraTreesRegressor(**few)), messy=True),
    "tree odds": Family(tree.DecisionTreeClassifier(), "binary", options=floor),
    "forest odds": Family(ensemble.RandomForestClassifier(**few), "classes", options=floor),
    "extra odds": Family(encoded(ensemble.ExtraTreesClassifier(**few)), "binary", True, options=floor),
    "bagging odds": Family(ensemble.BaggingClassifier(max_features=3, **few), "binary", options=floor),
    "adaboost": Family(ensemble.AdaBoostClassifier(**few), "classes"),
    "gradient boosting": Family(ensemble.GradientBoostingClassifier(**few), "classes"),
    "histogram": Family(ensemble.HistGradientBoostingClassifier(max_iter=8), "binary", True),
    "xgboost": Family(xgb.XGBClassifier(**xg), "classes", True, **single),
    "xgboost native": Family(xgb.XGBRegressor(**xg), "value", True, native=xgb.XGBModel.get_booster, **single),
    "xgboost poisson": Family(xgb.XGBRegressor(objective="count:poisson", **xg), "count", **single),
    "xgboost pipeline": Family(encoded(xgb.XGBClassifier(**few)), "binary", True, **single),
    "lightgbm": Family(lgb.LGBMClassifier(**light), "binary", True),
    "lightgbm native": Family(lgb.LGBMClassifier(**light), "classes", True, native=lambda m: m.booster_),
    "lightgbm tweedie": Family(lgb.LGBMRegressor(objective="tweedie", **light), "count", True),
    "catboost": Family(CatBoostClassifier(**one_hot), "classes", True),
    "catboost depthwise": Family(CatBoostRegressor(grow_policy="Depthwise", **one_hot), messy=True),
    "relu": Family(mlp(classifier, "relu"), "classes"),
    "identity": Family(mlp(regressor, "identity")),
    "tanh": Family(mlp(classifier, "tanh"), "binary", **quadrature),
    "logistic net": Family(mlp(regressor, "logistic"), **quadrature),
    "rbf": Family(encoded(svm.SVC()), "classes", True),
    "nu rbf": Family(scaled(svm.NuSVR())),
    "polynomial kernel": Family(scaled(KernelRidge(kernel="poly"))),
    "sigmoid kernel": Family(scaled(svm.NuSVC(kernel="sigmoid")), "binary", **quadrature),
    "pca": Family(scaled(PCA(3), svm.SVR())),
    "polynomial features": Family(scaled(PolynomialFeatures(), linear_model.Ridge())),
    "finite difference": Family(scaled(GaussianProcessRegressor(alpha=0.1)), options={"fallback": "finite_difference"}, **quadrature),
    "tree shapley": Family(lgb.LGBMRegressor(**light), messy=True, options={"method": "shapley"}),
    "neighbours": Family(scaled(neighbors.KNeighborsClassifier()), "binary", exact=None, options=sampled),
    "calibrated": Family(CalibratedClassifierCV(svm.LinearSVC(), cv=2), "classes", exact=None, options=sampled),
    "voting": Family(ensemble.VotingRegressor([("a", linear_model.Ridge()), ("b", svm.SVR())]), exact=None, options=sampled),
    "linear trees": Family(lgb.LGBMRegressor(linear_tree=True, **light), exact=None, options=sampled),
    "target statistics": Family(CatBoostClassifier(**cat), "binary", True, exact=None, options=sampled),
}
# fmt: on


@cache
def tables():
    rng = np.random.default_rng(0)
    clean = pd.DataFrame(
        {
            "income": rng.normal(size=160),
            "debt": rng.gamma(2.0, size=160),
            "age": rng.integers(0, 9, 160),
            "owner": rng.integers(0, 2, 160),
            "constant": 3.0,
        }
    )
    job = pd.Categorical(rng.choice(["clerk", "driver", "nurse", "vet"], 160))
    messy = clean.assign(job=job, income=clean.income.mask(rng.random(160) < 0.2))
    value = clean.income * (1 + clean.owner) - clean.debt / 2 + clean.age / 4 + (job == "nurse")
    targets = {
        "value": value,
        "values": np.column_stack([value, clean.debt * clean.owner]),
        "count": rng.poisson(np.exp(value / 4)),
        "binary": (value > value.median()).astype(int),
        "classes": pd.qcut(value, 3, labels=False),
    }
    return clean, messy, targets


@cache
def fitted(name):
    """The family's fitted model, its table and its targets."""
    family, (clean, messy, targets) = FAMILIES[name], tables()
    X, y = messy if family.messy else clean, targets[family.target]
    model = getattr(family.model, "fit", family.model)(X, y)
    return family.native(model) if family.native else model, X, y
