"""Time contenders side by side, and print the ratios."""

import gc
import os
import platform
import time
from dataclasses import dataclass
from typing import NamedTuple

import cpuinfo
from threadpoolctl import threadpool_limits


@dataclass
class Result:
    work: str
    peer: str
    ours: float
    theirs: float
    must: float | None = None
    note: str = ""

    @property
    def ratio(self):
        return self.theirs / self.ours

    def line(self):
        ratio = self.ratio
        goal = "" if self.must is None else f"{self.must:g}×" + " (missed)" * (ratio < self.must)
        return (
            f"| {self.work} | {self.peer} | {rounded(self.ours * 1e3)} "
            f"| {rounded(self.theirs * 1e3)} "
            f"| {rounded(ratio)}× | {goal} | {self.note} |"
        )


def rounded(number, digits=3):
    return f"{float(f'{number:.{digits}g}'):,.10g}"


def cpu_seconds(work, patience=0.5):
    """The least CPU time of some calls, child processes included. A slow one is made only once."""

    def now():
        spent = os.times()
        return time.process_time() + spent.children_user + spent.children_system

    times = []
    gc.disable()  # With every library loaded, one full collection outlasts most jobs.
    while sum(times) < (0.02 if len(times) > 1 else patience):
        start = now()
        work()
        times.append(now() - start)
    gc.enable()
    return min(times)


class Estimate(NamedTuple):
    seconds: float
    rows: int


class Curve:
    """A job's time by its rows, from `least` up. `prepare(rows)` returns the call to time."""

    def __init__(self, prepare, budget, least=1):
        self._prepare, self._budget, self.least = prepare, budget, least
        self._first = self._last = self._measure(least)

    def at(self, size):
        """The time, and the rows that it was scaled from. Ask for sizes in rising order."""
        fixed = self._first.seconds
        # The rows' own time must stand out from the noise in the fixed cost.
        enough = max(self._budget, fixed / 2)
        while self._last.rows < size and (added := self._last.seconds - fixed) < enough:
            at_most = fixed if self._last.rows == 1 else max(added, fixed / 10)
            # Some peers batch their work, so that their second row costs far more than the tenth.
            rows = max(16, self._last.rows * max(2, min(2 * enough / at_most, 1000)))
            self._last = self._measure(size if 2 * rows > size else int(rows))
        seconds, rows = self._last
        if rows < size:
            seconds += (seconds - fixed) / (rows - self.least) * (size - rows)
            if seconds < 0.5:  # A job this quick is bound by memory, and does not scale in line.
                self._last = self._measure(size)
                return self._last
        return Estimate(seconds, rows)

    def _measure(self, rows):
        # The first call to touch much new memory can take ten times as long as the next.
        return Estimate(cpu_seconds(self._prepare(rows), 2.0 if rows > 20_000 else 0.5), rows)


def race(ours, theirs, threads=1, repeats=3):
    """The best seconds of each, taking turns after one warm-up call, on the same BLAS threads."""
    best = [float("inf")] * 2
    with threadpool_limits(threads):
        for turn in range(repeats + 1):
            for at, contender in enumerate((ours, theirs)):
                start = time.perf_counter()
                contender()
                if turn:
                    best[at] = min(best[at], time.perf_counter() - start)
    return best


def print_table(results):
    print(f"\n{cpuinfo.get_cpu_info()['brand_raw']}, Python {platform.python_version()}\n")
    print("| Work | Peer | Ours, ms | Peer, ms | Ratio | Goal | Note |")
    print("|---|---|--:|--:|--:|---|---|")
    for result in results:
        print(result.line(), flush=True)
