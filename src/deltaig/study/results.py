"""A study's tables, to and from their files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from deltaig.disk import is_ours
from deltaig.errors import InputError, listing
from deltaig.study.config import OutputSettings
from deltaig.study.protocols.outcome import DELTA_COLUMNS, KEYS, STANDARD_COLUMNS
from deltaig.text import FORMULA_START, GUARDED_FORMULA

DELTA, STANDARD = "delta_summary.csv", "standard_summary.csv"
DETAILS, FEATURES, MANIFEST = "audit_summary.csv", "features.csv", "manifest.json"
TABLES = (DELTA, STANDARD, DETAILS, FEATURES, MANIFEST)


@dataclass(frozen=True, eq=False)
class Results:
    """One line per finished experiment in `delta`, `standard` and, for audits, `details`."""

    delta: pd.DataFrame
    standard: pd.DataFrame
    details: pd.DataFrame | None
    features: pd.DataFrame | None
    manifest: dict[str, Any]

    @property
    def joined(self) -> pd.DataFrame:
        """Both summaries side by side, with `accuracy_change`, B minus A."""
        both = self.delta.merge(self.standard, on=KEYS, how="left", suffixes=("_copy", ""))
        return both.assign(accuracy_change=both["accuracy_B"] - both["accuracy_A"])

    @property
    def failures(self) -> list[dict[str, str]]:
        return self.manifest.get("failures", [])

    def files(self, wanted: OutputSettings) -> dict[str, bytes]:
        tables = {DELTA: self.delta, STANDARD: self.standard, DETAILS: self.details}
        tables = tables if wanted.save_summary else {}
        if wanted.save_individual_results:
            tables[FEATURES] = self.features
        files = {name: _as_csv(table) for name, table in tables.items() if table is not None}
        if wanted.create_manifest:
            files[MANIFEST] = json.dumps(self.manifest, indent=2).encode() + b"\n"
        return files


def read_results(folder: Path) -> Results:
    """Read a results folder, ours or Delta-Audit's. Only the two summaries must be there."""
    details = folder / DETAILS
    return Results(
        delta=_read_table(folder / DELTA, DELTA_COLUMNS[:8]),
        standard=_read_table(folder / STANDARD, STANDARD_COLUMNS),
        details=_read_table(details, ["dce_residual"]) if details.exists() else None,
        features=None,
        manifest=json.loads((folder / MANIFEST).read_bytes()) if is_ours(folder, MANIFEST) else {},
    )


def _as_csv(table: pd.DataFrame) -> bytes:
    safe = table.replace(FORMULA_START, GUARDED_FORMULA, regex=True)
    return safe.to_csv(index=False, lineterminator="\n").encode()


def _read_table(path: Path, numbers: list[str]) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"There is no {path}. Name a folder that holds a study's summaries.")
    try:
        table = pd.read_csv(
            path, converters=dict.fromkeys(KEYS, str), dtype=dict.fromkeys(numbers, float)
        )
    except ValueError as error:
        raise InputError(f"{path} is not a study's summary: {error}") from None
    if lacking := [name for name in [*KEYS, *numbers] if name not in table]:
        raise InputError(f"{path} is not a study's summary: it lacks {listing(lacking)}.")
    return table
