"""Run independent tasks in processes, so that one that fails or crashes costs only itself."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from deltaig.errors import DeltaigError

Key = TypeVar("Key")


@dataclass(frozen=True)
class Failure:
    cause: str


_CRASH = Failure("Its process crashed or was killed, perhaps for want of memory.")


def run_tasks(
    tasks: Mapping[Key, Callable[[], Any]], n_jobs: int
) -> Iterator[tuple[Key, Any, list[str]]]:
    """Yield each task's key, its result or a `Failure`, and its warnings, as each one ends."""
    waiting = dict(enumerate(tasks.items()))

    def attempt(numbers: list[int]) -> Iterator[tuple[Key, Any, list[str]]]:
        with parallel_config(backend="loky", inner_max_num_threads=1):
            pool = Parallel(n_jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        for number, result, notes in pool(delayed(_guarded)(n, waiting[n][1]) for n in numbers):
            yield waiting.pop(number)[0], result, notes

    try:
        yield from attempt(list(waiting))
    except BrokenProcessPool:
        # The pool does not say whose crash it was, so the rest run one at a time.
        for number in list(waiting):
            try:
                yield from attempt([number])
            except BrokenProcessPool:
                yield waiting[number][0], _CRASH, []


def _guarded(number: int, task: Callable[[], Any]) -> tuple[int, Any, list[str]]:
    with warnings.catch_warnings(record=True, action="default") as caught, threadpool_limits(1):
        # The study's settings, C and liblinear, are deprecated in scikit-learn 1.10 but still hold.
        warnings.filterwarnings("ignore", r".*deprecated in\D*1\.10", FutureWarning)
        try:
            result = task()
        except DeltaigError as error:
            result = Failure(str(error))
        except Exception as error:
            result = Failure(f"{type(error).__name__}: {error}")
    notes = (str(warning.message).strip().partition("\n")[0] for warning in caught or ())
    return number, result, list(dict.fromkeys(notes))
