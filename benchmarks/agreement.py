"""Where our values are the peers', and where they differ on purpose."""

import numpy as np
import shap
import unifiedig
from lightgbm import LGBMRegressor
from workloads import continuous_table
from xgboost import XGBRegressor

import deltaig as dig


def difference(first, second):
    return np.abs(first - second).sum() / np.abs(first).sum()


def same_model():
    X, y = continuous_table(2000, 10)
    model, baseline, rows = LGBMRegressor(verbose=-1).fit(X, y), X[:50], X[100:300]
    peers = {
        "UnifiedIG": ("ig", unifiedig.Explainer(model, baseline)),
        "SHAP, interventional": ("shapley", shap.TreeExplainer(model, baseline)),
    }
    for name, (method, peer) in peers.items():
        ours = dig.Explainer(model, baseline, method=method)(rows)
        yield f"LightGBM, ours against {name}", difference(ours.values, peer(rows).values)


def same_function():
    """Two libraries that have learned one rule on 0/1 columns, so that nothing has changed."""
    X = np.random.default_rng(0).integers(0, 2, (2000, 4)).astype(float)
    y = X[:, 0] * (1 - X[:, 1]) + X[:, 2] * X[:, 3]
    pair = [make(learning_rate=0.5).fit(X, y) for make in (XGBRegressor, LGBMRegressor)]
    yield "XGBoost against LightGBM, predictions", difference(*(m.predict(X) for m in pair))
    for name, package in (("ours", dig), ("UnifiedIG's", unifiedig)):
        values = (package.Explainer(model, X[:50])(X[100:300]).values for model in pair)
        yield f"XGBoost against LightGBM, {name} values", difference(*values)


if __name__ == "__main__":
    print("| Compared | Relative L1 difference |\n|---|--:|")
    for what, size in (*same_model(), *same_function()):
        print(f"| {what} | {size:.1e} |")
