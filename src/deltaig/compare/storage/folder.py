"""Replace the result in a folder, whole or not at all, and touch nothing else in it.

New files are written to a work folder inside it. One rename to `.deltaig-ready` commits them, and
they are then moved into place. A reader prefers what is still in that folder, and the next writer
finishes the moves, so a run that dies at any moment leaves the earlier result or the new one.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from deltaig.disk import flush, replacing
from deltaig.errors import InputError

SUMMARY, ROWS, ARRAYS = "audit.json", "rows.parquet", "explanations.npz"
# The summary moves last, so that a program that waits for it finds the rest in place.
NAMES = (ROWS, ARRAYS, "summary.md", "report.html", SUMMARY)
# The key under which the rows and the arrays name the result that they belong to.
RESULT_KEY = "deltaig_result"

_PAGE_MARK = "<!-- written by deltaig -->"
_READY = ".deltaig-ready"


def marked(page: str) -> str:
    """A Markdown or HTML page, ending in the comment by which it is known as ours."""
    return f"{page.rstrip()}\n\n{_PAGE_MARK}\n"


def current(folder: Path, name: str) -> Path:
    """Where a file of the folder's latest complete result is."""
    waiting = folder / _READY / name
    return waiting if waiting.exists() else folder / name


def require_ours(path: Path) -> None:
    """Refuse to replace anything that deltaig did not write."""
    if os.path.lexists(path) and not _is_ours(path):
        raise InputError(
            f"{path} exists and was not written by deltaig, so it will not be replaced. "
            "Move it, or choose another output folder."
        )


@contextmanager
def work_folder(folder: Path) -> Iterator[Path]:
    """A new folder inside an output folder, which is made and checked. It is gone afterwards."""
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    work = None
    try:
        with reporting(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for name in NAMES:
                require_ours(folder / name)
            _remove_abandoned(folder)
            work = Path(
                tempfile.mkdtemp(prefix=f"{_work_prefix()}{os.getpid()}-", dir=folder.resolve())
            )
            work.chmod(folder.stat().st_mode)  # Workers may run as other users of a shared folder.
        yield work
    finally:
        if work is not None:
            shutil.rmtree(work, ignore_errors=True)
        for path in made:
            with suppress(OSError):
                path.rmdir()  # Only if it is still empty.


@contextmanager
def scratch_folder(out: Path | None) -> Iterator[Callable[[], Path]]:
    """Gives a function for the folder of an audit's working files.

    It is in `out`, which is checked at once, or else a temporary one that is made on first use.
    """
    with ExitStack() as stack:

        @cache
        def scratch() -> Path:
            if out is not None:
                return stack.enter_context(work_folder(out))
            temporary = tempfile.TemporaryDirectory(prefix="deltaig-", ignore_cleanup_errors=True)
            return Path(stack.enter_context(temporary)).resolve()

        if out is not None:
            scratch()
        yield scratch


def commit(work: Path) -> None:
    """Make the files in a work folder the result of the folder around it."""
    folder = work.parent
    for name in NAMES:
        require_ours(folder / name)
        flush(work / name)
        if (folder / name).exists():
            shutil.copymode(folder / name, work / name)
    _move_into_place(folder)
    work.rename(folder / _READY)
    _move_into_place(folder)


def write_text(path: Path, text: str) -> None:
    """Write one file, whole or not at all."""
    with reporting(path):
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            path.write_text(text, encoding="utf-8")
            return
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")


@contextmanager
def reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is a file, not a folder" if isinstance(error, FileExistsError) else None
        raise InputError(
            f"Could not write to {path}: {cause or error.strerror or error}. Any earlier result "
            "there is whole. Choose a place that can be written to and has room."
        ) from error


def _move_into_place(folder: Path) -> None:
    ready = folder / _READY
    if ready.is_dir():
        for name in NAMES:
            with suppress(FileNotFoundError):
                (ready / name).replace(folder / name)
        with suppress(FileNotFoundError):
            ready.rmdir()


def _work_prefix() -> str:
    return f".deltaig-work-{platform.node()}-"


def _remove_abandoned(folder: Path) -> None:
    """Work folders of this machine's processes that are no longer running."""
    prefix = _work_prefix()
    for path in folder.glob(".deltaig-work-*"):
        owner = path.name.removeprefix(prefix).partition("-")[0]
        if path.name.startswith(prefix) and owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(path, ignore_errors=True)


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        if path.name == SUMMARY:
            return json.loads(path.read_bytes())["generator"] == "deltaig"
        if path.name == ROWS:
            return RESULT_KEY.encode() in (pq.read_metadata(path).metadata or {})
        if path.name == ARRAYS:
            with zipfile.ZipFile(path) as archive:
                return f"{RESULT_KEY}.npy" in archive.namelist()
    except (ValueError, KeyError, TypeError, OSError, zipfile.BadZipFile):
        return False
    return path.read_bytes().rstrip().endswith(_PAGE_MARK.encode())
