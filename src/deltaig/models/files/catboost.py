"""Load CatBoost's binary and JSON files.

CatBoost crashes on damage to many parts that we do not read, such as its packed copy of the splits
and its text dictionaries. So a child process loads the model and predicts with it first.
"""

import os
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from deltaig.errors import InputError
from deltaig.models.boosters.catboost_format import (
    FORMAT_VERSION,
    check_statistics,
    format_version,
    read_contents,
    require_whole,
)
from deltaig.models.forms.tree_builder import MOST_FEATURES, require_sound
from deltaig.models.read import read_model
from deltaig.tables.convert import as_table

_TRIAL_SECONDS, _TRIAL_BYTES_PER_SECOND = 10, 1e6
_READY, _SURVIVED = b"ready\n", b"survived"


def load(source: bytes | Path) -> Any:
    """Load a binary model from its bytes, or a JSON model from its path."""
    check(source)
    import catboost

    model = _open(source)
    read_model(model)
    convert = catboost.to_classifier if len(model.classes_) else catboost.to_regressor
    with suppress(catboost.CatBoostError):  # A ranker, or a model of a custom loss, stays as it is.
        return convert(model)
    return model


def check(source: bytes | Path) -> None:
    if isinstance(source, bytes):
        require_whole(source)
        if (version := format_version(source)) != FORMAT_VERSION:
            raise InputError(
                f"The model has the unknown CatBoost format version {version[:40]!r}. Save it "
                "again with CatBoost 1.2."
            )
        read_contents(source, MOST_FEATURES)
        check_statistics(source)
    if find_spec("catboost") is None:
        raise ModuleNotFoundError(name="catboost")
    require_sound(_survives(source), "CatBoost itself crashes or hangs on it")


def _survives(source: bytes | Path) -> bool:
    size = len(source) if isinstance(source, bytes) else source.stat().st_size
    # The child looks for modules where this process does, and not in the working folder.
    program = (
        f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; "
        f"from {__name__} import try_out; try_out()"
    )
    command = [sys.executable, "-P", "-c", program]
    with TemporaryFile() as given:
        if isinstance(source, bytes):
            given.write(source)
            given.seek(0)
        else:
            command.append(str(source))
        pipes: Any = {"stdin": given, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, bufsize=0, **pipes) as child:
            try:
                import_module("catboost")  # Both processes spend most of their time on this.
                if _READY not in (child.stdout or ()):
                    raise InputError(
                        "CatBoost files are tried out in a second Python process, which did not "
                        "start. Load the model with CatBoost, and pass it to deltaig in Python."
                    )
                limit = _TRIAL_SECONDS + size / _TRIAL_BYTES_PER_SECOND
                return _SURVIVED in child.communicate(timeout=limit)[0]
            except subprocess.TimeoutExpired:
                return False
            finally:
                child.kill()


def try_out() -> None:
    """The child's work. Ordinary errors are left for the parent to meet and report."""
    import_module("catboost")
    os.write(1, _READY)
    with suppress(Exception):
        model = read_model(_open(Path(sys.argv[1]) if sys.argv[1:] else sys.stdin.buffer.read()))
        model.scores(as_table(np.arange(8.0)[:, None] * np.ones(model.inputs.count or 0)))
    os.write(1, _SURVIVED)


def _open(source: bytes | Path) -> Any:
    from catboost import CatBoost

    if isinstance(source, bytes):
        return CatBoost().load_model(blob=source)
    return CatBoost().load_model(str(source), format="json")
