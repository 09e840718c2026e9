"""Plant faults in model updates, and count how often each way of checking finds the cause.

Run `python benchmarks/faults.py`. The method and the figures are in docs/findings.md.
"""

import argparse
import operator
import re
import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from fault_scenes import CONTROLS, FAMILIES, FAULTS, TABLES, Scene

import deltaig as dig

# The verdict was tuned on seeds below 200, and never on "insurance".
SEEDS = (201, 202)
CHECKS = ("deltaig", "accuracy gate", "SHAP ranking")
_SIGNS = {"<": operator.lt, ">=": operator.ge, "=": operator.eq, "!=": operator.ne}


@dataclass
class Trial:
    """For each of `CHECKS`: whether it raised an alarm, and whether it put the cause first."""

    table: str
    family: str
    seed: int
    kind: str
    planted: str
    alarms: tuple[bool, ...]
    hits: tuple[bool, ...]
    first: str


def audits(scene, kinds):
    twins = dig.retrain(scene.model, scene.X_train, scene.y_train, 5, seed=scene.seed)
    floor = 0.001 if scene.family == "forest" and not scene.regression else None
    for kind in kinds:
        update = scene.update(kind)
        models = scene.model, update.model
        result = dig.audit(*models, update.X, scene.y, twins=twins, probability_floor=floor)
        yield kind, (update, result)


def trials(tables=TABLES, families=FAMILIES, seeds=SEEDS):
    for table, family, seed in product(tables, families, seeds):
        scene = Scene(table, family, seed)
        for kind, (update, result) in audits(scene, (*FAULTS, *CONTROLS)):
            first = result.findings[0]
            moved, column = _compare_shap(scene, update)
            yield Trial(
                *(table, family, seed, kind, f"{update.column or ''} {update.detail}".strip()),
                alarms=(raises_alarm(result), _accuracy_falls(scene, update), moved),
                hits=(names_cause(first, kind, update), False, moved and column == update.column),
                first=f"{first.code} {first.segment or first.feature or ''}".strip(),
            )


def names_cause(finding, kind, update):
    """A feature by name, a segment by its column and at least half of its rows, or the shift."""
    if kind == "weights":
        return finding.code == "score_shift"
    if kind != "segment":
        codes = ("possible_leak",) if kind == "leak" else ("possible_leak", "reliance_moved")
        return finding.code in codes and finding.feature == update.column
    if finding.segment is None or update.column not in finding.segment:
        return False
    rows = rows_where(update.X, finding.segment)
    return (rows & update.rows).sum() >= 0.5 * (rows | update.rows).sum()


def rows_where(X, rule):
    rows = np.ones(len(X), dtype=bool)
    for condition in re.split(rf" and (?=(?:{'|'.join(map(re.escape, X))}) )", rule):
        name, sign, value = condition.split(" ", 2)
        if sign == "is":
            rows &= X[name].isna().to_numpy() == (value == "missing")
        else:
            typed = float(value) if X[name].dtype.kind in "if" else value
            rows &= _SIGNS[sign](X[name], typed).to_numpy()
    return rows


def raises_alarm(result):
    return any(finding.alarm for finding in result.findings) or result.features.above_noise.any()


def _accuracy_falls(scene, update):
    """By more than one point; R² stands in for accuracy in regression."""
    return update.model.score(update.X, scene.y) < scene.model.score(scene.X, scene.y) - 0.01


def _compare_shap(scene, update):
    """Whether the rankings correlate below 0.9, and the column whose importance moved most."""
    b = scene.shap_importance(update.model, update.X)
    a = scene.importance.reindex(b.index, fill_value=0.0)
    return a.corr(b, method="spearman") < 0.9, (b - a).abs().idxmax()


def print_report(done):
    faults = [trial for trial in done if trial.kind in FAULTS]
    controls = [trial for trial in done if trial.kind in CONTROLS]
    lines = {
        "Planted cause ranked first": (faults, "hits"),
        "Faults that raise an alarm": (faults, "alarms"),
        "Harmless retrains that raise an alarm": (controls, "alarms"),
    }
    for field in ("kind", "family", "table"):
        for value in dict.fromkeys(getattr(trial, field) for trial in faults):
            lines[f"First: {value}"] = [t for t in faults if getattr(t, field) == value], "hits"
    print(f"| | {' | '.join(CHECKS)} |\n|---|--:|--:|--:|")
    for title, (chosen, field) in lines.items():
        counts = np.sum([getattr(trial, field) for trial in chosen], axis=0)
        cells = (f"{count / len(chosen):.1%} ({count}/{len(chosen)})" for count in counts)
        print(f"| {title} | {' | '.join(cells)} |")
    wrong = [t for t in faults if not t.hits[0]] + [t for t in controls if t.alarms[0]]
    columns = ["table", "family", "seed", "kind", "planted", "first"]
    print("\nMisses and false alarms of deltaig:")
    print(pd.DataFrame(wrong)[columns].to_string(index=False) if wrong else "none")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_report(list(trials(options.tables, seeds=options.seeds)))
