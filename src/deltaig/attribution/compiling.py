"""Compile kernels on first use, cache them on disk, and say so when it takes time."""

import logging
import re
import sys
from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from inspect import getsource
from typing import Any

import numba
from numba.core import event

logger = logging.getLogger("deltaig")


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It releases the GIL and follows IEEE division."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        # Or the cache would outlive an upgrade that changes only what comes from other files.
        function.__qualname__ += f"_{_digest(function.__module__)}"
        compiled = numba.njit(cache=True, **options)(function)
    except (OSError, RuntimeError):  # There is no source, or no cache folder can be written to.
        compiled = numba.njit(**options)(function)
    _Announcer.kernels.add(compiled)
    return compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return kernel(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper into the kernels that call it, with no reference counting of its own."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=True, error_model="numpy", _nrt=False, **wrappers)(function)


@cache
def _digest(module: str) -> str:
    """Of a module's source, and of all that it imports from its own package."""
    source = getsource(sys.modules[module])
    imported = re.findall(rf"^from ({module.partition('.')[0]}\S*) import", source, re.MULTILINE)
    return blake2b("".join([source, *map(_digest, imported)]).encode(), digest_size=4).hexdigest()


class _Announcer(event.Listener):
    kernels: set[Any] = set()  # noqa: RUF012
    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"] in self.kernels:
            self.said = True
            logger.warning("deltaig is compiling kernels for this kind of model; they are cached.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
