"""Share blocks of rows over threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from deltaig.errors import InputError

T = TypeVar("T")


def thread_count(n_jobs: int | None) -> int:
    """None means every core; a negative number counts back from that, as in scikit-learn."""
    if n_jobs == 0 or not (n_jobs is None or hasattr(n_jobs, "__index__")):
        raise InputError(f"n_jobs={n_jobs!r} is not a number of threads. Use 1 or more, or -1.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) + 1 + (n_jobs or -1))


def map_blocks(work: Callable[[slice], T], rows: int, block: int, n_jobs: int) -> list[T]:
    """Call `work` on consecutive slices of at most `block` rows, and return the results in order.

    Keep a block under about half a second: Ctrl-C is heard only between blocks. The pool lives
    for one call, which keeps it safe after a fork.
    """
    blocks = [slice(start, min(start + block, rows)) for start in range(0, rows, block)]
    if n_jobs == 1 or len(blocks) == 1:
        return [work(part) for part in blocks]
    pool = ThreadPoolExecutor(min(n_jobs, len(blocks)))
    try:
        return list(pool.map(work, blocks))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def meanwhile(task: Callable[[], T], n_jobs: int) -> Iterator[Callable[[], T]]:
    """Run a task beside the block if there is a thread to spare. Gives a call for its result."""
    with ThreadPoolExecutor(1) as pool:
        yield task if n_jobs == 1 else pool.submit(task).result


def run_ahead(tasks: Iterable[Callable[[], T]], n_jobs: int) -> Iterator[T]:
    """Each task's result in order. Up to `n_jobs` run on threads while the next is being made."""
    if n_jobs == 1:
        yield from (task() for task in tasks)
        return
    with ThreadPoolExecutor(n_jobs) as pool:
        running: deque[Future[T]] = deque()
        for task in tasks:
            running.append(pool.submit(task))
            if len(running) > n_jobs:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
