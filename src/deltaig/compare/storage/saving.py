"""Save a result and load it again. No file holds a pickle."""

from __future__ import annotations

import hashlib
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from deltaig.attribution.baseline import Baseline
from deltaig.compare.result import Excerpt, Explained, Result, spelled
from deltaig.compare.storage import packing
from deltaig.compare.storage.folder import (
    ARRAYS,
    RESULT_KEY,
    ROWS,
    SUMMARY,
    commit,
    current,
    marked,
    reporting,
    work_folder,
)
from deltaig.compare.summary import FORMAT_VERSION, Summary
from deltaig.errors import DeltaigError, InputError

_ROW_GROUP = 1 << 16
# Lines beyond this many stay in their file until they are asked for.
_MOST_EAGER_ROWS = 200_000
_EXCERPTS = ("sample", "most_changed")


def save(result: Result, folder: Path, pages: Mapping[str, str]) -> None:
    """`pages` has the text of `summary.md` and `report.html`."""
    summary = json.loads(result.summary.model_dump_json())
    identity = hashlib.sha256(json.dumps(summary).encode()).hexdigest()[:16]
    text = json.dumps(summary | {"result_id": identity}, indent=2, ensure_ascii=False)
    arrays = {RESULT_KEY: packing.pack_json(identity), "baseline/weights": result.baseline.weights}
    arrays |= packing.pack_table("baseline", result.baseline.table)
    for name in _EXCERPTS:
        arrays |= packing.pack_explained(name, getattr(result, name))
        arrays[f"{name}/rows"] = packing.pack_frame(getattr(result, name).rows)
    if result.explained is not None:
        arrays |= packing.pack_explained("all", result.explained)

    with work_folder(folder) as work, reporting(folder):
        _write_lines(_read_lines(result.row_store), work / ROWS, {RESULT_KEY: identity})
        np.savez(work / ARRAYS, **arrays)  # type: ignore[arg-type]
        for name, page in pages.items():
            (work / name).write_text(marked(page), encoding="utf-8")
        (work / SUMMARY).write_text(text + "\n", encoding="utf-8")
        commit(work)


def load(folder: Path) -> Result:
    folder = folder.parent if folder.name == SUMMARY and folder.is_file() else folder
    if not current(folder, SUMMARY).is_file():
        raise InputError(
            f"{folder} holds no complete result: there is no {SUMMARY}. Give the folder that "
            "`deltaig audit --out` or `result.save` wrote."
        )
    name = SUMMARY
    try:
        stored = json.loads(current(folder, name).read_bytes())
        _require_known_version(stored["format_version"], folder)
        summary, identity = Summary.model_validate(stored), stored["result_id"]
        name = ROWS
        lines = pq.ParquetFile(pa.OSFile(str(current(folder, name))))
        _require_same(lines.metadata.metadata[RESULT_KEY.encode()].decode(), identity)
        row_store = _eager_if_small(lines)
        name = ARRAYS
        with current(folder, name).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            _require_same(packing.unpack_json(arrays[RESULT_KEY]), identity)
            return _unpack(summary, arrays, row_store)
    except DeltaigError:
        raise
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The result in {folder} is not whole: {name} is missing, damaged or from another "
            f"audit ({cause}). Copy the whole folder again, or run the audit again."
        ) from error


def stored_lines(lines: Iterable[pa.Table], folder: Path) -> pa.Table | pq.ParquetFile:
    """Gather lines in one file. It is returned open, so it outlasts the folder."""
    with reporting(folder.parent):
        _write_lines(lines, folder / ROWS, {})
    return _eager_if_small(pq.ParquetFile(pa.OSFile(str(folder / ROWS))))


def _unpack(summary: Summary, arrays: packing.Arrays, row_store: Any) -> Result:
    sample, most_changed = (
        Excerpt(
            *packing.unpack_explained(name, arrays), packing.unpack_frame(arrays[f"{name}/rows"])
        )
        for name in _EXCERPTS
    )
    baseline = Baseline(packing.unpack_table("baseline", arrays), arrays["baseline/weights"])
    explained = (
        Explained(*packing.unpack_explained("all", arrays)) if "all/data" in arrays else None
    )
    return Result(summary, sample, most_changed, baseline, explained, row_store)


def _require_known_version(version: int, folder: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"The result in {folder} has format_version {version}, which is newer than this "
            f"deltaig reads (up to {FORMAT_VERSION}). Upgrade deltaig."
        )


def _require_same(found: str, identity: str) -> None:
    if found != identity:
        raise ValueError(f"it belongs to result {found}, not {identity}")


def _eager_if_small(file: pq.ParquetFile) -> pa.Table | pq.ParquetFile:
    if file.metadata.num_rows > _MOST_EAGER_ROWS:
        return file
    lines = file.read(use_threads=False)
    file.close(force=True)
    return lines


def _read_lines(store: pa.Table | pq.ParquetFile) -> Iterator[pa.Table]:
    if isinstance(store, pa.Table):
        return (store.slice(start, _ROW_GROUP) for start in range(0, len(store), _ROW_GROUP))
    return (store.read_row_group(n, use_threads=False) for n in range(store.num_row_groups))


def _write_lines(lines: Iterable[pa.Table], path: Path, metadata: dict[str, str]) -> None:
    rest = map(spelled, lines)
    first, waiting = next(rest), []
    schema = first.schema.with_metadata(metadata)
    repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, schema, use_dictionary=repetitive[1:]) as writer:
        for table in chain([first], rest):
            waiting.append(table)
            if sum(map(len, waiting)) >= _ROW_GROUP or len(waiting) > 256:
                writer.write_table(pa.concat_tables(waiting))
                waiting = []
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
