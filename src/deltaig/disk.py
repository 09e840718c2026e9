"""Write files whole or not at all, and replace none that deltaig did not write."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from deltaig.errors import InputError

# Has a line with the hash and the name of each file that `write_ours` put in its folder.
_LEDGER = ".deltaig-files"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write. It takes the place of `path`, and its permissions, on success."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".deltaig-", dir=target.parent) as work:
        draft = Path(work, "draft")
        yield draft
        flush(draft)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def flush(path: Path) -> None:
    """Without this, a rename may reach the disk before the file's content does."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def is_ours(folder: Path, name: str) -> bool:
    """Whether the file is there, and still exactly as `write_ours` wrote it."""
    path = folder / name
    if path.is_symlink() or not path.is_file():
        return False
    return _entry(name, path.read_bytes()) in _entries(folder)


def require_replaceable(folder: Path, names: Iterable[str]) -> None:
    """Refuse, before any work is done, a folder that cannot take these files."""
    for name in names:
        path = folder / name
        if os.path.lexists(path) and not is_ours(folder, name):
            raise InputError(
                f"deltaig did not write {path} as it now is, so it will not replace it. Move it, "
                "or choose another folder with `out`."
            )
        nearest = next(parent for parent in path.absolute().parents if parent.exists())
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(
                f"Nothing can be written in {nearest}: {error.strerror}. Choose another folder."
            ) from None


def write_ours(folder: Path, files: Mapping[str, bytes], outdated: Iterable[str] = ()) -> None:
    """Write `files`, and remove the `outdated` ones that an earlier run left.

    All are drafted first, so a full disk leaves the earlier ones whole.
    """
    # Earlier entries stay, so that an interrupt leaves none of our files unlisted.
    entries = _entries(folder) | {_entry(name, content) for name, content in files.items()}
    with ExitStack() as drafts:
        # Drafts take their places in reverse, so the ledger is first.
        for name, content in {**files, _LEDGER: b"\n".join(sorted(entries))}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            drafts.enter_context(replacing(folder / name)).write_bytes(content)
    for name in outdated:
        if name not in files and is_ours(folder, name):
            (folder / name).unlink()


def _entry(name: str, content: bytes) -> bytes:
    return f"{hashlib.sha256(content).hexdigest()} {name}".encode()


def _entries(folder: Path) -> set[bytes]:
    ledger = folder / _LEDGER
    return set(ledger.read_bytes().splitlines()) if ledger.is_file() else set()
