"""A whole audit against explaining both models with a peer.

python benchmarks/audit.py [--rows 10000] [--threads 1 2] [--small] [--only XGBoost|LightGBM]
"""

import argparse
import time

import lightgbm
import pandas as pd
import shap
import xgboost
from threadpoolctl import threadpool_limits
from timing import Result, print_table, race
from woodelf import WoodelfExplainer
from workloads import classes_of, continuous_table

import deltaig as dig
from deltaig.text import count

TRAINING_ROWS = 10_000
# SHAP takes minutes on all the rows, and its time is in proportion to them.
SHAP_ROWS = 1000


def boosters(threads, share):
    """For each library, a maker of a seeded model and a call of its own attributions."""
    common = {"subsample": 0.8, "n_jobs": threads}
    yield (
        "XGBoost",
        lambda seed: xgboost.XGBClassifier(
            n_estimators=int(300 * share), max_depth=6, random_state=seed, **common
        ),
        lambda model, X: model.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True),
    )
    yield (
        "LightGBM",
        lambda seed: lightgbm.LGBMClassifier(
            n_estimators=int(500 * share), subsample_freq=1, random_state=seed, verbose=-1, **common
        ),
        lambda model, X: model.predict(X, pred_contrib=True),
    )


def against_peers(library, pair, own, X, rows, threads):
    table, sample = X[:rows], X[: min(rows, SHAP_ROWS)]
    background = dig.audit(*pair, table, n_jobs=threads).baseline.rows

    def audit(table=table):
        dig.audit(*pair, table, n_jobs=threads)

    def with_shap(table):
        for model in pair:
            explainer = shap.TreeExplainer(model, background, feature_perturbation="interventional")
            explainer.shap_values(table, check_additivity=False)

    def with_woodelf(table=table):
        for model in pair:
            WoodelfExplainer(model, background).shap_values(table, verbose=False)

    job = f"Audit, {library}, {count(threads, 'thread')}"
    work = f"{job}, {rows:,} rows"
    ours, theirs = race(audit, with_woodelf, threads)
    yield Result(work, "woodelf-explainer", ours, theirs, 2)
    with threadpool_limits(threads):
        yield Result(work, "pred_contribs", ours, seconds(lambda: [own(m, table) for m in pair]), 3)
        reading = seconds(lambda: with_shap(sample[:1]))
        scaled = reading + (seconds(lambda: with_shap(sample)) - reading) * rows / len(sample)
        note = f"peer timed on {len(sample):,} rows and scaled"
        yield Result(work, "shap interventional", ours, scaled, 10, note)
        times = seconds(lambda: audit(X)), seconds(lambda: with_woodelf(X))
    yield Result(f"{job}, {len(X):,} rows", "woodelf-explainer", *times)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def results(rows, threads, small, only):
    share, training = (0.05, 2000) if small else (1.0, TRAINING_ROWS)
    values, signal = continuous_table(training + 10 * rows)
    X, y = pd.DataFrame(values).add_prefix("c"), classes_of(signal, 2)
    fit, rest = slice(training), slice(training, None)
    for allowed in threads:
        for library, make, own in boosters(allowed, share):
            if only in (None, library):
                pair = [make(seed).fit(X[fit], y[fit]) for seed in (0, 1)]
                yield from against_peers(library, pair, own, X[rest], rows, allowed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 1], help="for both sides")
    parser.add_argument("--small", action="store_true", help="small models, to try the script")
    parser.add_argument("--only", choices=["XGBoost", "LightGBM"])
    print_table(results(**vars(parser.parse_args())))
