"""Hash the rows of a whole table. The slow twin is `tables.sampling.row_keys`."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from deltaig.arrays import Floats, Index
from deltaig.attribution.compiling import inlined, lean_kernel
from deltaig.tables.sampling import FACTORS, GOLDEN, Keys, label_keys, number_columns
from deltaig.tables.table import Table

# Rows at a time: few if a row lies together in memory, and many if a column does.
_BLOCK, _LONG_BLOCK = 128, 8192


def both_keys(table: Table, salts: Keys) -> Keys:
    """`row_keys` in single precision and exact, as (2, rows)."""
    keys = label_keys(table, salts)
    line = np.empty(_LONG_BLOCK if table.values.strides[0] == table.values.itemsize else _BLOCK)
    _compiled()(table.values, number_columns(table), salts, line, keys)
    return keys


@cache
def _compiled() -> Any:
    """Once, for any layout of the table."""
    values, salts = (
        types.Array(kind, axes, "A", readonly=True)
        for kind, axes in ((types.float64, 2), (types.uint64, 1))
    )
    return _add_keys.compile(
        (values, types.intp[::1], salts, types.float64[::1], types.uint64[:, ::1])
    )


@lean_kernel
def _add_keys(values: Floats, columns: Index, salts: Keys, line: Floats, keys: Keys) -> None:
    for first in range(0, len(values), len(line)):
        block, short, exact = values[first : first + len(line)], keys[0, first:], keys[1, first:]
        for at in columns:
            salt = salts[at]
            for r in range(len(block)):
                line[r] = block[r, at]
            for r in range(len(block)):
                number = np.nan if np.isnan(line[r]) else line[r] + 0.0  # Turns -0.0 into 0.0.
                single = np.float32(np.float32(number) + np.float32(0.0))
                short[r] += _mix(np.uint64(single.view(np.uint32)) + salt)
                exact[r] += _mix(np.float64(number).view(np.uint64) + salt)


@inlined
def _mix(key: Any) -> Any:
    key += GOLDEN
    key = (key ^ (key >> np.uint64(30))) * FACTORS[0]
    key = (key ^ (key >> np.uint64(27))) * FACTORS[1]
    return key ^ (key >> np.uint64(31))
