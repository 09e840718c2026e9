"""Fit each distinct model once, then compare the pairs, both in parallel."""

import platform
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import pandas as pd

from deltaig import __version__
from deltaig.attribution.threads import thread_count
from deltaig.errors import require_choice
from deltaig.study.fitting import fit_lineage, lineages
from deltaig.study.plan import Experiment, Plan, Recipe
from deltaig.study.protocols import audit, published
from deltaig.study.protocols.outcome import DELTA_COLUMNS, KEYS, STANDARD_COLUMNS, Comparison
from deltaig.study.results import Results
from deltaig.study.workers import Failure, run_tasks

PROTOCOLS = {"audit": audit, "published": published}


def run_study(
    plan: Plan,
    protocol: str,
    n_jobs: int | None,
    progress: Callable[[str, int, int], None],
) -> Results:
    """Run every experiment. Those that fail are left out of the tables and put in the manifest."""
    require_choice("protocol", protocol, PROTOCOLS)
    rules = PROTOCOLS[protocol]
    # Starting processes takes longer than a single experiment does.
    workers = min(thread_count(n_jobs), len(plan.recipes) if len(plan.experiments) > 1 else 1)
    done: dict[Recipe | Experiment, Any] = {}
    warned: dict[Recipe | Experiment, list[str]] = {}

    progress("Fitting models", 0, len(plan.recipes))
    fits = {
        lineage: partial(fit_lineage, lineage, rules.prepare, plan.settings)
        for lineage in lineages(plan.recipes)
    }
    for lineage, fitted, notes in run_tasks(fits, workers):
        for at, recipe in enumerate(lineage):
            done[recipe] = fitted if isinstance(fitted, Failure) else fitted[at]
            warned[recipe] = notes
        progress("Fitting models", len(done), len(plan.recipes))

    pairs: dict[Any, Callable[[], Any]] = {}
    for experiment in sorted(plan.experiments, key=lambda experiment: -experiment.b.effort):
        a, b = done[experiment.a], done[experiment.b]
        if isinstance(a, Failure) or isinstance(b, Failure):
            side, failure = ("A", a) if isinstance(a, Failure) else ("B", b)
            done[experiment] = Failure(f"Model {side}: {failure.cause}")
        else:
            data = experiment.a.data
            pairs[experiment] = partial(rules.compare, a.prepared, b.prepared, data, plan.settings)
    progress("Comparing pairs", 0, len(pairs))
    for count, (experiment, comparison, notes) in enumerate(run_tasks(pairs, workers), 1):
        done[experiment], warned[experiment] = comparison, notes
        progress("Comparing pairs", count, len(pairs))

    manifest = _manifest(plan, protocol, rules.describe(plan.settings))
    manifest["failures"] = [
        e.keys | {"cause": done[e].cause} for e in plan.experiments if isinstance(done[e], Failure)
    ]
    manifest["warnings"] = [
        e.keys | {"warning": note}
        for e in plan.experiments
        for note in dict.fromkeys([*warned[e.a], *warned[e.b], *warned.get(e, ())])
    ]
    finished = [e for e in plan.experiments if isinstance(done[e], Comparison)]
    return _tabulate(finished, done, manifest)


def _tabulate(
    finished: list[Experiment], done: dict[Any, Any], manifest: dict[str, Any]
) -> Results:
    def performance(recipe: Recipe, side: str) -> dict[str, float]:
        return {f"{name}_{side}": value for name, value in done[recipe].performance.items()}

    def table(rows: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
        return pd.DataFrame(rows, columns=[*KEYS, *columns]).astype(dict.fromkeys(columns, float))

    standard = [e.keys | performance(e.a, "A") | performance(e.b, "B") for e in finished]
    details = [e.keys | done[e].details for e in finished if done[e].details]
    features = [
        e.keys | {"feature": name} | dict(row)
        for e in finished
        for name, row in done[e].features.iterrows()
    ]
    return Results(
        delta=table([e.keys | done[e].delta for e in finished], DELTA_COLUMNS),
        standard=table(standard, STANDARD_COLUMNS),
        details=pd.DataFrame(details) if details else None,
        features=pd.DataFrame(features) if features else None,
        manifest=manifest,
    )


def _manifest(plan: Plan, protocol: str, rules: dict[str, object]) -> dict[str, Any]:
    seed = plan.settings.random_state
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "pandas")}
    return {
        "protocol": protocol,
        **rules,
        "versions": {"deltaig": __version__, "python": platform.python_version(), **libraries},
        "seeds": {"split": seed, "models": seed, "sampling": seed},
        "experiments": len(plan.experiments),
        "distinct_models": len(plan.recipes),
        "datasets": {
            data.name: {
                "features": len(data.features),
                "training_rows": len(data.X_train),
                "test_rows": len(data.X_test),
                "explained_rows": len(data.explained[0]),
                "unlabelled_rows": data.unlabelled_rows,
            }
            for data in plan.datasets
        },
        "config": plan.config.model_dump(mode="json"),
    }
