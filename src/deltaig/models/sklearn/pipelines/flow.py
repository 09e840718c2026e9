"""What is known of the data at one point of a pipeline, and of the user's columns overall."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from deltaig.arrays import Floats
from deltaig.models.sklearn.intake import Vocabulary
from deltaig.models.sklearn.pipelines.monotone import Warp
from deltaig.tables.convert import as_table


@dataclass(frozen=True)
class Feature:
    """A feature that depends on the user's column `source` alone.

    raw: it still holds the user's own values, though gaps may have been filled.
    imputed: the spellings of a gap that have been filled.
    switches: it is a category's code, or lies behind a step that is not monotone.
    warps: the monotone steps that it has passed, each with its position among that step's inputs.
    """

    source: int
    raw: bool = True
    imputed: tuple[Any, ...] = ()
    switches: bool = False
    warps: tuple[tuple[Warp, int], ...] = ()

    def switched(self) -> "Feature":
        return Feature(self.source, raw=False, switches=True)

    def warped(self, warp: Warp, position: int) -> "Feature":
        return replace(self, raw=False, warps=(*self.warps, (warp, position)))


@dataclass(frozen=True, eq=False)
class Mixing:
    """The steps from the first that mixes columns on, as stages of `models.forms.mixing`.

    encode: from the pipeline's input to the matrix that enters the first stage.
    step: the first such step's name, for messages.
    """

    encode: Callable[[Any], Floats]
    stages: tuple[Any, ...]
    width: int
    step: str


@dataclass(frozen=True, eq=False)
class Flow:
    """`reach` runs the real steps from the pipeline's input up to this point.

    Once columns are mixed, `features` stay those that entered the mixing.
    """

    features: tuple[Feature, ...]
    reach: Callable[[Any], Any]
    mixing: Mixing | None = None

    @property
    def width(self) -> int:
        return len(self.features) if self.mixing is None else self.mixing.width

    def staged(self, stage: Any, step: str) -> "Flow":
        """The flow after a stage that mixes columns, or that follows one that does."""
        mixing = self.mixing or Mixing(self.encode, (), self.width, step)
        return replace(
            self, mixing=replace(mixing, stages=(*mixing.stages, stage), width=stage.width)
        )

    def encode(self, data: Any) -> Floats:
        """The values of `features`, for the pipeline's input."""
        if self.mixing is not None:
            return self.mixing.encode(data)
        return as_table(self.reach(data)).numbers()


@dataclass
class Survey:
    """What the steps say of the user's columns, by position. Steps fill it in as they are read.

    markers: numbers that an imputer takes for a gap.
    """

    categories: dict[int, tuple[Any, ...] | None] = field(default_factory=dict)
    vocabularies: dict[int, Vocabulary] = field(default_factory=dict)
    numeric: set[int] = field(default_factory=set)
    markers: set[tuple[int, float]] = field(default_factory=set)

    def need_numbers(self, features: Iterable[Feature]) -> None:
        self.numeric.update(feature.source for feature in features if feature.raw)
