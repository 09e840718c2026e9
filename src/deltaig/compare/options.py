"""The choices that an audit takes."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, TypeAlias

from deltaig.attribution.groups import Groups
from deltaig.errors import InputError, require_choice, suggestion

# Called with a stage in words, the rows done in it, and its total if that is known.
Progress: TypeAlias = Callable[[str, int, int | None], None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """The keywords of `audit`.

    baseline: None for 64 of the audited rows, weighted to both models' mean scores; a row; a table
        or a `Source`, used whole up to 128 rows and otherwise summarised like the audited rows;
        an object with `rows` and `weights`; or "mean", "median" or "zero".
    method: "ig", "shapley", "occlusion", or "auto": IG if every model has a route, else Shapley.
    probability_floor, output_kind, fallback, permutations, tolerance: as for `Explainer`.
    units: "standardized" divides each model's score by its spread on the reference rows.
    anchor: for several outputs, the one coordinate to compare in place of the whole vector:
        "predicted" (B's class), "true", a class, or a pair of classes.
    classes: the labels that classes 0, 1, ... stand for, in models that were trained on numbers.
    threshold: a binary model decides for its second class at this probability or above.
    twins: retrains of A that differ only by seed or resample. They give the noise floor.
    segment_by: columns whose values are always reported, even if no model reads them.
    groups: names for sets of columns; `result.groups` then has their summed attributions.
    relevant: the features that COΔF counts; by default the ten that matter most to B's loss.
    top_k: the k of `delta_topk` and `rank_overlap`.
    id_column: a column to carry into `rows`.
    batch_rows: rows in memory at a time; by default it suits the width. It changes no result.
    n_jobs: threads; every core by default, and one for each task on a cluster.
    """

    baseline: Any = None
    method: str = "auto"
    probability_floor: float | None = None
    output_kind: str | None = None
    fallback: str | None = None
    permutations: int | None = None
    tolerance: float | None = None
    units: str | None = None
    anchor: Any = None
    classes: Sequence[Any] | None = None
    threshold: float | None = None
    twins: Sequence[Any] | None = None
    segment_by: str | Sequence[str] | None = None
    groups: Groups | None = None
    relevant: Sequence[Any] | None = None
    top_k: int = 10
    seed: int = 0
    id_column: str | None = None
    batch_rows: int | None = None
    n_jobs: int | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() - set(known):
            raise InputError(f"audit has no option {name!r}. {suggestion(name, known)}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        require_choice("method", self.method, ("auto", "ig", "shapley", "occlusion"))
        require_choice("units", self.units, (None, "standardized"))
        if isinstance(self.baseline, str):
            require_choice("baseline", self.baseline, ("mean", "median", "zero"))
        _require_whole("top_k", self.top_k, 1)
        _require_whole("seed", self.seed, 0)
        if self.batch_rows is not None:
            _require_whole("batch_rows", self.batch_rows, 1)
        cut: Any = self.threshold
        if cut is not None and not (isinstance(cut, Real) and 0 < float(cut) < 1):
            raise InputError(f"threshold={cut!r} must be a probability between 0 and 1.")
        if isinstance(self.classes, str | Set | Mapping):
            raise InputError("classes must be a list of labels, in the order of their numbers.")
        if self.twins is not None and not isinstance(self.twins, list | tuple):
            raise InputError("twins must be a list of fitted models, such as dig.retrain gives.")


def _require_whole(option: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option}={value!r} must be a whole number, {least} or more.")
