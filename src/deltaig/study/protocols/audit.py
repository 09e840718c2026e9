"""The default protocol: our own audit of each pair, on fixed scores."""

from sklearn.pipeline import Pipeline

from deltaig.api import audit
from deltaig.models.model import ReadOptions
from deltaig.models.read import read_model
from deltaig.study.config import ExperimentSettings
from deltaig.study.datasets import Dataset
from deltaig.study.protocols.outcome import DELTA_METRICS, Comparison
from deltaig.tables.convert import as_table

# Below one vote in the 300 of the largest published forest, so that only zeros are raised.
PROBABILITY_FLOOR = 1e-3


def describe(settings: ExperimentSettings) -> dict[str, object]:
    kind = settings.baseline_method
    return {
        "score": "log-odds or margins, the whole centered vector for several classes",
        "method": "ig, or shapley for a pair with no route",
        "baseline": f"the {kind} row of the audit" if kind else "the training rows",
        "probability_floor": PROBABILITY_FLOOR,
    }


def prepare(model: Pipeline, data: Dataset, settings: ExperimentSettings) -> Pipeline:
    """Nothing but the model, since an audit's baseline depends on both sides."""
    return model


def compare(a: Pipeline, b: Pipeline, data: Dataset, settings: ExperimentSettings) -> Comparison:
    result = audit(
        a,
        b,
        *data.explained,
        baseline=settings.baseline_method or data.X_train,
        probability_floor=PROBABILITY_FLOOR,
        units=None if _units(a, data) == _units(b, data) else "standardized",
        seed=settings.random_state,
        n_jobs=1,
    )
    measured, provenance = result.metrics, result.provenance
    figures = {column: measured[key] for column, key in DELTA_METRICS.items()}
    sensitivity = measured["baseline_sensitivity"]
    figures["baseline_sens_delta_mag_pct"] = sensitivity and 100 * sensitivity
    figures["baseline_sens_delta_topk_pct"] = None
    features = result.features[["importance_a", "importance_b", "mean_abs_delta"]]
    names = dict(zip(result.a.feature_names, data.features, strict=True))
    details = {"method": provenance.method, "exact": provenance.exact, "units": provenance.units}
    for key in ("baseline_shift", "dce_residual", "score_slope", "flip_rate"):
        details[key] = measured[key]
    return Comparison(figures, features.rename(index=names), details)


def _units(model: Pipeline, data: Dataset) -> str:
    read = read_model(model, ReadOptions(PROBABILITY_FLOOR, sample=as_table(data.X_test)))
    return read.family if read.scale == "margin" else read.scale
