"""Numbers as people spell them: the decimal mark, thousands marks and words for a gap."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaig.arrays import Floats, Mask
from deltaig.tables.files.formats.sheet import mask

# What R, pandas, SQL exports and spreadsheets write for a missing value, in lower case.
GAP_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none", "\\n")
_SPACERS = " '’\u00a0\u202f"
OTHER_MARK = {".": ",", ",": "."}


def blanked(text: pa.Array, mask: pa.Array) -> pa.Array:
    """The text, with null where masked. `if_else` garbles sliced text in some Arrow versions."""
    return text.filter(pc.if_else(mask, None, True), null_selection_behavior="emit_null")


def without_gaps(text: pa.Array) -> pa.Array:
    """The cells trimmed, with null for every gap."""
    trimmed = pc.utf8_trim_whitespace(text)
    return blanked(trimmed, pc.is_in(pc.ascii_lower(trimmed), pa.array(GAP_WORDS)))


def cast(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The cells as `kind`, rounded correctly, if every one is written as Python would write it."""
    try:
        # A cast that fails is slow, so a few cells go first.
        text[:32].cast(kind)
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def is_number(text: pa.Array, decimal: str) -> Mask:
    """Which trimmed cells are numbers under this decimal mark."""
    mark = f"[{decimal}]"
    plain = rf"(\d+{mark}?\d*|{mark}\d+)(e[-+]?\d+)?|inf(inity)?"
    grouped = rf"[1-9]\d{{0,2}}([{OTHER_MARK[decimal]}{_SPACERS}]\d{{3}})+({mark}\d*)?"
    return mask(pc.match_substring_regex(text, f"^[-+−]?({plain}|{grouped})$", ignore_case=True))


def is_boolean(text: pa.Array) -> Mask:
    return mask(pc.is_in(pc.ascii_lower(text), pa.array(["true", "false"])))


def parse(text: pa.Array, decimal: str) -> tuple[Floats, Mask]:
    """The cells as floats, with NaN for a gap, and where they are neither number nor gap."""
    numbers = cast(text, pa.float64()) if decimal == "." else None
    words = np.zeros(len(text), dtype=bool)
    if numbers is None:
        text = without_gaps(text)
        readable = is_number(text, decimal)
        words = mask(text.is_valid()) & ~readable
        bare = blanked(text, pc.invert(readable))
        bare = pc.replace_substring_regex(bare, f"[{OTHER_MARK[decimal]}{_SPACERS}]", "")
        numbers = pc.replace_substring(pc.replace_substring(bare, ",", "."), "−", "-")
    return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False), words
