"""Load skops files, trusting only types that cannot be made to run code of the file's choosing."""

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from deltaig.errors import InputError, listing
from deltaig.models.boosters import ubjson
from deltaig.models.files import catboost, lightgbm, xgboost
from deltaig.models.files.held_trees import check_trees_within
from deltaig.models.forms.tree_builder import require_sound
from deltaig.tables.memory import require_memory

# Beyond what skops trusts itself. Trees are validated once they are loaded.
_SAFE_NAMES = {
    "collections.OrderedDict",
    "collections.defaultdict",
    "builtins.dict",
    "builtins.object",
    "functools.partial",
    "numpy.dtype",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",
    "scipy.interpolate._bsplines.BSpline",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.impute._iterative.IterativeImputer",
    "sklearn.impute._iterative._ImputerTriplet",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    "sklearn.utils.validation.check_array",
}
# Modules that define nothing but arithmetic and holders of settings.
_SAFE_MODULES = {
    "sklearn._loss.loss",
    "sklearn.feature_selection._mutual_info",
    "sklearn.feature_selection._univariate_selection",
    "sklearn.gaussian_process._gpc",
    "sklearn.gaussian_process.kernels",
    "sklearn.metrics._classification",
    "sklearn.metrics._dist_metrics",
    "sklearn.metrics._ranking",
    "sklearn.metrics._regression",
    "sklearn.metrics._scorer",
    "sklearn.model_selection._search_successive_halving",
    "sklearn.model_selection._split",
    "sklearn.neural_network._stochastic_optimizers",
}
# These open files when they are called, so a file may only hold instances of them.
_BOOSTER_NAMES = {
    *("xgboost.core.Booster", "lightgbm.basic.Booster", "catboost.core.CatBoost"),
    *(
        prefix + role
        for prefix in ("xgboost.sklearn.XGB", "lightgbm.sklearn.LGBM", "catboost.core.CatBoost")
        for role in ("Classifier", "Regressor", "Ranker")
    ),
    *("xgboost.sklearn.XGBRFClassifier", "xgboost.sklearn.XGBRFRegressor"),
}


def load(path: Path, allow_pickle: bool) -> Any:
    skops = _import_skops()
    with ZipFile(path) as archive:
        require_memory((sum(part.file_size for part in archive.infolist()) // 8,), "Unpacked, it")
        nodes = list(_nodes(json.loads(archive.read("schema.json"))))
        called = {_name(node) for node in nodes if node["__loader__"] != "ObjectNode"}
        needed = skops.get_untrusted_types(file=path)
        unsafe = [name for name in needed if not _is_safe(name, called)]
        if unsafe and not allow_pickle:
            raise InputError(
                f"The file refers to {listing(unsafe)}, which could run any code as it loads or "
                "predicts. If you trust where it came from, pass --allow-pickle "
                "(allow_pickle=True)."
            )
        for node in nodes:
            if node["__loader__"] == "ObjectNode" and _name(node) in _BOOSTER_NAMES:
                _check_booster(node["content"]["content"], archive)
    model = skops.load(path, trusted=needed)
    check_trees_within(model)
    return model


def _import_skops() -> Any:
    """It imports all of scikit-learn, whose adapters take seconds to load PyTorch and Dask."""
    adapters = {f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask")}
    hidden = adapters - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        return import_module("skops.io")
    finally:
        for name in hidden:
            del sys.modules[name]


def _nodes(schema: Any) -> Iterator[dict[str, Any]]:
    waiting = [schema]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting.extend(item)
        elif isinstance(item, dict):
            waiting.extend(item.values())
            if "__loader__" in item:
                yield item


def _name(node: dict[str, Any]) -> str:
    return f"{node.get('__module__')}.{node.get('__class__')}"


def _is_safe(name: str, called: set[str]) -> bool:
    module, _, attribute = name.rpartition(".")
    if module in _SAFE_MODULES:  # But not whatever such a module imports.
        found = getattr(import_module(module), attribute, None)
        return getattr(found, "__module__", None) == module
    return name in _SAFE_NAMES or (name in _BOOSTER_NAMES and name not in called)


def _check_booster(state: dict[str, Any], archive: ZipFile) -> None:
    """A booster's state holds its native file, which goes straight to the library's loader."""
    for key in state.keys() & {"handle", "_handle", "__model"}:
        node = state[key]
        saved = archive.read(node["file"]) if "file" in node else json.loads(node["content"])
        if isinstance(saved, str):
            lightgbm.check(saved)
        elif isinstance(saved, bytes) and key == "__model":
            catboost.check(saved)
        elif isinstance(saved, bytes):
            xgboost.check(ubjson.decode(saved)["Model"])
        else:
            require_sound(saved is None, "a booster's state is unreadable")
