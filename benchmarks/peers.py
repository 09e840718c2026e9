"""The peers that may do one of the grid's jobs. Each is a function that reads the model and
returns another, from rows to attributions. Both convert the rows if the peer needs that.
"""

import numpy as np
import pandas as pd
import shap
import torch
import unifiedig
from cases import BASELINE_ROWS
from woodelf import WoodelfExplainer

from deltaig.attribution.shapley import DEFAULT_PERMUTATIONS

# woodelf takes another way through few rows, which is slower than shap and does not scale alike.
LEAST_ROWS = {"woodelf": 1000}


def peers_for(case, method):
    if case.family == "one-hot pipeline" or method == "occlusion":
        return {}
    if method == "ig":
        return {"unifiedig": _unifiedig}
    if case.family == "linear":
        return {"shap": _shap_linear}
    # Of a forest classifier, the tree explainers explain the probabilities, which is another job.
    if case.family not in ("XGBoost", "LightGBM", "CatBoost", "forest") or case.options:
        return {"sampled shap": _shap_sampled}
    if case.family == "CatBoost" and case.task == "multiclass":  # SHAP crashes the process.
        return {"sampled shap": _shap_sampled}
    # woodelf has one output, and takes half a minute for 1,000 rows of fully grown trees.
    if case.task == "multiclass" or case.family == "forest":
        return {"shap": _shap_tree}
    return {"shap": _shap_tree, "woodelf": _woodelf}


def predict(case, model, rows):
    if case.family == "PyTorch":
        with torch.no_grad():
            return model(_tensor(rows)).numpy()
    return model.predict(rows)


def _tensor(rows):
    return torch.tensor(np.asarray(rows), dtype=torch.float32)


def _unifiedig(case):
    convert = _tensor if case.family == "PyTorch" else np.asarray
    has_no_route = case.options or case.family == "CatBoost"
    options = {"fallback": "tree_numeric", **case.options} if has_no_route else {}
    explainer = unifiedig.Explainer(case.model, convert(case.baseline), **options)
    return lambda rows: explainer(convert(rows)).values


def _shap_linear(case):
    explainer = shap.LinearExplainer(case.model, np.asarray(case.baseline))
    return lambda rows: explainer(np.asarray(rows)).values


def _shap_tree(case):
    explainer = shap.TreeExplainer(case.model, np.asarray(case.baseline))
    return lambda rows: explainer(np.asarray(rows)).values


def _shap_sampled(case):
    """As many orders of the columns as ours, on the model's scores."""

    def scores(rows):
        if not case.classes or case.family == "PyTorch":
            return predict(case, case.model, rows)
        if case.family == "SVM":
            return case.model.decision_function(rows)
        logs = np.log(np.maximum(case.model.predict_proba(rows), 0.01 if case.options else 1e-300))
        return logs if case.classes > 2 else logs[:, 1] - logs[:, 0]

    explainer = shap.PermutationExplainer(scores, np.asarray(case.baseline), seed=0)
    calls = DEFAULT_PERMUTATIONS // BASELINE_ROWS // 2 * (2 * case.X.shape[1] + 1)
    return lambda rows: explainer(np.asarray(rows), max_evals=calls, silent=True).values


def _woodelf(case):
    def named(rows):
        return pd.DataFrame(np.asarray(rows), columns=case.X.columns, copy=False)

    explainer = WoodelfExplainer(case.model, named(case.baseline))
    return lambda rows: explainer.shap_values(named(rows), verbose=False)
