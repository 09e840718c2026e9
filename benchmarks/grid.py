"""Time every model family, task and method at three sizes, through Python and the command line.

Both sides get the same model, rows and baseline, and are timed by CPU time on one thread, after a
call that compiles what they need. Both read the model within the time, except for "1 row, warm".
The ratio is against the fastest peer that can do the job, or else the model's own `predict`.

A side that would take much over `--budget` seconds is timed on the stated number of rows, and
scaled along the line through that time and its smallest job's, so no fixed cost is multiplied.
Tables, containers, commands and file formats take turns; `--full` crosses them with everything.
"""

import os

os.environ |= dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"], "1")

import argparse
import compileall
import itertools
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

from cases import BASELINE_ROWS, CONTAINERS, FAMILIES, MOST_ROWS, TABLES, TASKS, Case
from peers import LEAST_ROWS, peers_for, predict
from threadpoolctl import threadpool_limits
from timing import Curve, Result, cpu_seconds, print_table, rounded

import deltaig as dig

SIZES, METHODS = (1, 1000, MOST_ROWS), ("ig", "shapley", "occlusion")
COMMANDS = list(itertools.product(("audit", "explain"), ("csv", "parquet")))
# A process cannot be scaled as cheaply as a call, so each family gets a size that suits it.
COMMAND_ROWS = {"linear": MOST_ROWS, "one-hot pipeline": MOST_ROWS, "kNN": 1, "PyTorch": 1}
# An audit's extras work on samples, so its time is not in proportion to a few rows.
AUDIT_BUDGETS = 12
PREDICT_SCRIPT = """
import pandas
rows = pandas.read_{form}('rows.{form}').drop(columns='label')
for model in [{models}]:
    {predict}
"""
TORCH_PREDICT = "model(__import__('torch').tensor(rows.to_numpy('float32')))"


def row_count(size):
    return f"{size:,} row" + "s" * (size > 1)


def compare(work, size, ours, theirs):
    """The result at one size, given our curve and each peer's."""
    found = {name: curve.at(size) for name, curve in theirs.items() if curve.least <= size}
    peer = min(found, key=lambda name: found[name].seconds)
    sides = {"ours": ours.at(size), "peer": found[peer]}
    scaled = [f"{who} from {row_count(at.rows)}" for who, at in sides.items() if at.rows < size]
    times = (at.seconds for at in sides.values())
    note = "scaled: " + ", ".join(scaled) if scaled else ""
    return Result(f"{work}, {row_count(size)}", peer, *times, note=note)


def warmed(explain, case):
    """How many values two rows get. One row and two lie differently in memory, so both compile."""
    explain(case.rows(1))
    return explain(case.rows(2)).size


def able_peers(case, method, expected):
    """The peers that give as many values as we do."""
    for name, read in peers_for(case, method).items():
        try:
            if warmed(explain := read(case), case) >= expected:
                yield name, read, explain
        except Exception as error:  # Each peer has its own way to refuse a model.
            print(f"{name} refuses {case}: {error!r:.100}", file=sys.stderr)


def explanations(case, method, budget):
    def read(case):
        explain = dig.Explainer(case.model, case.baseline, method=method, n_jobs=1, **case.options)
        return lambda rows: explain(rows).values

    def curve(job, least=1):
        return Curve(lambda count: partial(job, case.rows(count)), budget, least)

    def with_reading(read):
        return lambda rows: read(case)(rows)

    try:
        explain = read(case)
    except dig.UnsupportedModelError:
        return
    own_predict = partial(predict, case, case.model)
    peers = list(able_peers(case, method, warmed(explain, case)))
    peers = peers or [("predict", lambda _: own_predict, own_predict)]
    work = f"{case}, {case.container}, {method}"
    warm = {name: curve(job) for name, _, job in peers if name not in LEAST_ROWS}
    yield compare(f"{work}, warm", 1, curve(explain), warm)
    ours = curve(with_reading(read))
    theirs = {name: curve(with_reading(read), LEAST_ROWS.get(name, 1)) for name, read, _ in peers}
    for size in SIZES:
        yield compare(work, size, ours, theirs)


def audits(case, budget):
    """An audit with labels and all its extras, and then saving it with its report."""
    pair = (case.older_model, case.model)
    options = {"baseline": case.baseline, "n_jobs": 1, **case.options}

    def audit(count):
        return partial(dig.audit, *pair, case.rows(count), case.labels(count), **options)

    def predict_both(count):
        rows = case.rows(count)
        return lambda: [predict(case, model, rows) for model in pair]

    audit(2)().to_html()
    ours, theirs = Curve(audit, AUDIT_BUDGETS * budget), {"predict": Curve(predict_both, budget)}
    for size in SIZES:
        yield (cell := compare(f"{case}, {case.container}, audit", size, ours, theirs))
        if case.family == "linear":  # Saving does not depend on the family.
            yield from saving(f"{case}, {{}}, {row_count(size)}", audit(size)(), cell.theirs)


def saving(work, result, predicting):
    with tempfile.TemporaryDirectory() as folder:
        for job, call in {"report": result.to_html, "save": partial(result.save, folder)}.items():
            yield Result(work.format(job), "predict", cpu_seconds(call), predicting)


def command_line(case, command, form, size):
    """A new process, against one that loads the same files and predicts."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = {"b": case.model} | ({"a": case.older_model} if command == "audit" else {})
        loads = [case.save(model, folder / file) for file, model in models.items()]
        rows = case.frame(size).assign(label=case.labels(size))
        getattr(rows, f"to_{form}")(folder / f"rows.{form}", index=False)
        case.X[:BASELINE_ROWS].to_parquet(folder / "baseline.parquet")
        words = ["-m", "deltaig", command, *sorted(models), f"rows.{form}", "--target=label"]
        words += ["--baseline=baseline.parquet", "--allow-pickle", "--n-jobs=1"]
        words += ["--out=out" if command == "audit" else "--out=out.parquet"]
        words += ["--probability-floor=0.01"] * bool(case.options)
        words += ["--method=shapley"] * (case.family == "kNN")
        call = TORCH_PREDICT if case.family == "PyTorch" else "model.predict(rows)"
        script = PREDICT_SCRIPT.format(form=form, models=", ".join(loads), predict=call)
        run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        times = [
            cpu_seconds(partial(run, [sys.executable, *arguments]))
            for arguments in (words, ["-W", "ignore", "-c", script])
        ]
    return Result(f"{case}, {form}, deltaig {command}, {row_count(size)}", "predict", *times)


def results(families, full, budget):
    """(family, job, result) for each cell."""
    commands = itertools.cycle(COMMANDS)
    for at, family in enumerate(FAMILIES):
        for turn, task in enumerate(TASKS if family in families else ()):
            # Every family meets every table and container, each time under another task.
            own = TABLES[(at + turn) % 3], list(CONTAINERS)[(at // 3 + 2 * turn) % 3]
            for place in itertools.product(TABLES, CONTAINERS) if full else [own]:
                case = Case(family, task, *place)
                for method in METHODS:
                    yield from ((family, method, r) for r in explanations(case, method, budget))
                if full or turn == at % 3:
                    yield from ((family, "audit", r) for r in audits(case, budget))
                if full or case.table == "diamonds":
                    size = COMMAND_ROWS.get(family, 1000)
                    for command in COMMANDS if full else [next(commands)]:
                        yield family, "command line", command_line(case, *command, size)


def print_summary(cells):
    jobs = ("ig", "shapley", "occlusion", "audit", "command line")
    print("\nA ratio is the peer's time over ours. With no peer, ours is in calls of `predict`.\n")
    print(f"| Family | {' | '.join(jobs)} | Lost, and the worst ratios |")
    print("|---" * (len(jobs) + 2) + "|")
    for family, by_job in cells.items():
        raced = [r for job in jobs for r in by_job[job] if r.peer != "predict"]
        ranges = " | ".join(_ranges(by_job[job]) for job in jobs)
        print(f"| {family} | {ranges} | {_losses(raced) if raced else ''} |")


def _losses(raced):
    """How many cells were lost, and the worst ratio to each peer at each size."""
    lost = sorted((result for result in raced if result.ratio < 1), key=lambda r: r.ratio)
    worst = {}
    for result in lost:
        worst.setdefault(f"{result.peer} at {result.work.rpartition(', ')[2]}", result.ratio)
    details = "".join(f"; {rounded(ratio, 2)}× {where}" for where, ratio in worst.items())
    return f"{len(lost)} of {len(raced)}{details}"


def _ranges(results):
    raced = [result.ratio for result in results if result.peer != "predict"]
    alone = [1 / result.ratio for result in results if result.peer == "predict"]
    spans = [
        " to ".join(dict.fromkeys(rounded(end(ratios), 2) for end in (min, max))) + unit
        for ratios, unit in ((raced, "×"), (alone, " predictions"))
        if ratios
    ]
    return "; ".join(spans)


def main(families, full, budget):
    warnings.simplefilter("ignore")
    compileall.compile_dir(dig.__path__[0], quiet=1)  # As an install does, for the new processes.
    cells = defaultdict(lambda: defaultdict(list))

    def recorded():
        for family, job, result in results(families or FAMILIES, full, budget):
            cells[family][job].append(result)
            yield result

    with threadpool_limits(1):
        print_table(recorded())
    print_summary(cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)}; all by default")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--budget", type=float, default=0.05)
    main(**vars(parser.parse_args()))
