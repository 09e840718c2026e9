"""A study's configuration, in Delta-Audit's YAML layout, checked before anything is fitted."""

from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from deltaig.errors import InputError, listing, repeated, suggestion

_PUBLISHED = Path(__file__).with_name("published.yaml")


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        """A key with nothing after it is left at its default."""
        if not isinstance(given, dict):
            raise ValueError(f"expected a mapping with keys among {listing(cls.model_fields)}")
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, list(cls.model_fields)))
        return {key: value for key, value in given.items() if value is not None}


class DataSource(_Section):
    """One of scikit-learn's data sets by its name, or a file with a target column."""

    name: str
    path: Path | None = None
    target: str | None = None
    drop: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        if isinstance(given, dict) and "path" in given:
            return {"name": Path(str(given["path"])).stem} | given
        return {"name": given} if isinstance(given, str) else given


class Update(_Section):
    """scikit-learn's parameters for the old model and the new one."""

    A: dict[str, Any]
    B: dict[str, Any]
    pair_name: str | None = None


class ExperimentSettings(_Section):
    test_size: Annotated[float, Field(gt=0, lt=1)] = 0.2
    random_state: Annotated[int, Field(ge=0, lt=2**32)] = 42
    baseline_method: Literal["mean", "median", "zero"] | None = None


class OutputSettings(_Section):
    save_individual_results: bool = False
    save_summary: bool = True
    create_manifest: bool = True


class Config(_Section):
    name: str | None = None
    datasets: Annotated[list[DataSource], Field(min_length=1)]
    algo_pairs: Annotated[
        dict[str, Annotated[list[Update], Field(min_length=1)]], Field(min_length=1)
    ]
    experiment_settings: ExperimentSettings = ExperimentSettings()
    output_settings: OutputSettings = OutputSettings()

    @model_validator(mode="after")
    def _distinct_names(self) -> "Config":
        sets = {"data set": [source.name for source in self.datasets]}
        sets |= {f"pair of {family}": self.pair_names(family) for family in self.algo_pairs}
        for what, names in sets.items():
            if copies := repeated(names):
                raise ValueError(f"more than one {what} is named {listing(copies)}; rename one")
        return self

    def pair_names(self, family: str) -> list[str]:
        updates = self.algo_pairs[family]
        return [update.pair_name or f"pair{at}" for at, update in enumerate(updates, 1)]

    def first_experiment(self) -> "Config":
        family, updates = next(iter(self.algo_pairs.items()))
        return self.model_copy(
            update={"datasets": self.datasets[:1], "algo_pairs": {family: updates[:1]}}
        )


def read_config(path: Path | None = None) -> Config:
    """The study in a file, or the published one, which also fills in what a file leaves out."""
    path = path or _PUBLISHED
    try:
        config = Config.model_validate(_read_yaml(_PUBLISHED) | _read_yaml(path))
    except ValidationError as error:
        faults = [
            ".".join(map(str, fault["loc"])) + ": " * bool(fault["loc"]) + fault["msg"]
            for fault in error.errors()[:8]
        ]
        told = "\n".join(f"  {fault.replace('Value error, ', '')}" for fault in faults)
        raise InputError(f"{path} is not a study that can be run:\n{told}") from None
    sources = [
        source.model_copy(update={"path": source.path and _beside(path, source.path)})
        for source in config.datasets
    ]
    return config.model_copy(update={"datasets": sources})


def unknown(what: str, given: object, choices: list[str]) -> str:
    return f"The {what} {given!r} is not known. {suggestion(given, choices)}"


def _beside(config: Path, data: Path) -> Path:
    """A relative path starts at the config's folder or, if nothing is there, the working one."""
    data = data.expanduser()
    return data if data.exists() and not (config.parent / data).exists() else config.parent / data


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = yaml.safe_load(file)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict) or not content:
        raise InputError(f"{path} must be a YAML mapping, with `datasets` and `algo_pairs`.")
    return content
