"""A study's main results, in a few lines of text."""

import pandas as pd

from deltaig.study.protocols.outcome import KEYS
from deltaig.study.results import Results
from deltaig.text import count, number, visible

_EXTREMES = {
    "Highest BAC": "bac",
    "Largest DCE": "dce",
    "Largest ΔL1": "delta_mag_l1",
    "Largest JSD": "delta_js",
}


def headlines(results: Results) -> list[str]:
    table, manifest = results.joined, results.manifest
    lines = [f"{count(len(table), 'experiment')} finished"]
    if results.failures:
        lines[0] += f", and {len(results.failures)} failed"
    if manifest:
        lines[0] += (
            f", under the {manifest['protocol']} protocol.\nScore: {manifest['score']}.\n"
            f"Method: {manifest['method']}; against {manifest['baseline']}; probability floor "
            f"{manifest['probability_floor']:g}."
        )
    if table.empty:
        return lines
    lines += ["", _by_family(table), ""]
    for title, column in _EXTREMES.items():
        if table[column].notna().any():
            row = table.loc[table[column].idxmax()]
            lines.append(f"{title}: {row[column]:.4g} ({label(row)})")
    if results.details is not None:
        residual = number(results.details["dce_residual"].max())
        lines.append(f"Largest DCE once the baseline shift is taken out: {residual}")
    unchanged = [label(row) for _, row in table[table["delta_mag_l1"] == 0].iterrows()]
    lines.append(f"No change in attributions: {'; '.join(unchanged) or 'none'}")
    change = table["accuracy_change"]
    lines.append(
        f"Accuracy rose in {(change > 0).sum()}, fell in {(change < 0).sum()} and stayed in "
        f"{(change == 0).sum()}."
    )
    return lines


def label(keys: "pd.Series | dict[str, str]") -> str:
    return ", ".join(visible(keys[key]) for key in KEYS)


def _by_family(table: pd.DataFrame) -> str:
    titles = {"delta_mag_l1": "ΔL1", "dce": "DCE", "bac": "BAC", "delta_js": "JSD"}
    means = table.groupby("algorithm", sort=False)[list(titles)].mean()
    shown = means.map(number).rename(index=visible, columns=titles)
    return shown.rename_axis(index=None, columns="Mean of").to_string(col_space=9)
