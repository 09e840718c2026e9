"""Keep the libraries' OpenMP code from hanging in a forked process."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_IMPORTING_PROCESS = os.getpid()


def call_fork_safe(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """In a child process, call `function` on a new thread.

    GNU OpenMP keeps its workers per calling thread. The thread that forked would wait for
    workers that the fork did not copy, whereas a new one starts its own.
    """
    if os.getpid() == _IMPORTING_PROCESS and multiprocessing.parent_process() is None:
        return function(*args, **kwargs)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args, **kwargs).result()


def fork_safe(function: Callable[P, T]) -> Callable[P, T]:
    return wraps(function)(partial(call_fork_safe, function))
