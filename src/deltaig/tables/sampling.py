"""Samples chosen by a seeded hash of parsed values, whatever the order, format or batching."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from deltaig.arrays import Floats, Index
from deltaig.tables.table import Table

Keys: TypeAlias = NDArray[np.uint64]

_BUCKET_BITS = 17
_LAST_PLACE = 2**31 - 1
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
FACTORS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def mix(keys: Keys) -> Keys:
    """Scramble bits, with the constants of Vigna's SplitMix64."""
    mixed = keys + GOLDEN
    for shift, factor in zip((30, 27), FACTORS, strict=True):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= factor
    mixed ^= mixed >> np.uint64(31)
    return mixed


def text_keys(texts: Sequence[Any]) -> Keys:
    encoded = (str(text).encode(errors="surrogatepass") for text in texts)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in encoded)
    return np.frombuffer(digests, dtype="<u8")


def row_keys(table: Table, salts: Keys, exact: bool = False) -> Keys:
    """A hash of each row, given a salt that identifies each column.

    Unless `exact`, numbers count in single precision, as files keep more digits or fewer.
    """
    plain = number_columns(table)
    bits = number_bits(table.values[:, plain], exact) + salts[plain]
    return mix(bits).sum(axis=1) + label_keys(table, salts)[int(exact)]


def number_columns(table: Table) -> Index:
    return np.flatnonzero([column.levels is None for column in table.columns])


def label_keys(table: Table, salts: Keys) -> Keys:
    """The part of `row_keys` that comes from columns with levels: (2, rows), the exact one last."""
    keys = np.zeros((2, len(table)), dtype=np.uint64)
    for at, column in enumerate(table.columns):
        if column.levels is not None:
            labels, codes = table.distinct(at)
            keys += mix(_label_bits([*labels, None]) + salts[at]).take(codes, axis=1)
    return keys


def number_bits(values: Floats, exact: bool = False) -> Keys:
    """The same bits for equal numbers, and for every NaN."""
    with np.errstate(over="ignore"):
        numbers = values.astype(np.float64 if exact else np.float32)
    np.add(numbers, 0.0, out=numbers)  # Turns -0.0 into 0.0.
    numbers[np.isnan(numbers)] = np.nan
    return numbers.view(np.uint64 if exact else np.uint32).astype(np.uint64, copy=False)


def present_labels(table: Table, position: int) -> tuple[Index, list[Any]]:
    """The distinct values in a column, and each row's position among them; -1 for a gap."""
    labels, codes = table.distinct(position)
    kept = [at for at, label in enumerate(labels) if label is not None]
    renumbered = np.full(len(labels) + 1, -1)
    renumbered[kept] = np.arange(len(kept))
    return renumbered[codes], [labels[at] for at in kept]


def uniforms(keys: Keys) -> Floats:
    """A number strictly between 0 and 1 for each key."""
    return ((mix(keys) >> np.uint64(12)) + 0.5) * 2.0**-52


@dataclass(frozen=True, eq=False)
class Buckets:
    """How many keys lie in each range of hashes, and the place in it of the first of them."""

    counts: Index
    firsts: Index

    @classmethod
    def of(cls, keys: Keys) -> "Buckets":
        buckets, firsts = _buckets(keys), np.full(1 << _BUCKET_BITS, _LAST_PLACE, dtype=np.int32)
        np.minimum.at(firsts, buckets, _place_in_bucket(keys))
        return cls(np.bincount(buckets, minlength=len(firsts)), firsts)

    def __add__(self, other: "Buckets") -> "Buckets":
        return Buckets(self.counts + other.counts, np.minimum(self.firsts, other.firsts))


@dataclass(frozen=True, eq=False)
class Quotas:
    """How many rows a sample takes from each range of hashes.

    Taking the smallest hashes would take all the copies of a row or none. With quotas in
    proportion to the counts, a row that fills a third of the table fills a third of the sample.

    reach: the last place in each range that the sample could take a row from.
    """

    limits: Index
    reach: Index
    size: int

    @classmethod
    def of(cls, buckets: Buckets, size: int) -> "Quotas":
        reached = np.cumsum(buckets.counts)
        size = min(size, int(reached[-1]))
        taken = (reached * size + reached[-1] // 2) // reached[-1]
        limits = np.diff(taken, prepend=0).astype(np.int32)
        reach = np.where(limits > 1, _LAST_PLACE, np.where(limits, buckets.firsts, -1))
        return cls(limits, reach, size)

    def candidates(self, keys: Keys) -> Index:
        """The rows that could be in the sample."""
        return np.flatnonzero(_place_in_bucket(keys) <= self.reach.take(_buckets(keys)))

    def choose(self, keys: Keys, ties: Keys) -> Index:
        """The rows that stay. Choosing from parts, and then from those choices, gives the same."""
        order = np.lexsort((ties, keys))
        buckets = _buckets(keys[order])
        return order[_places(buckets) < self.limits[buckets]]


def shuffled(keys: Keys, ties: Keys) -> Index:
    """An order of rows in which any first part is a fair sample: copies of a row are scattered."""
    order = np.lexsort((ties, keys))
    copies = _places(keys[order]).astype(np.uint64)
    return order[np.argsort(mix(keys[order] + copies * GOLDEN), kind="stable")]


def coarse(values: Floats) -> Floats:
    """Rounded to about eleven digits, so that what is equal but for rounding is a tie."""
    bits = np.ascontiguousarray(values).view(np.int64)
    return ((bits + (1 << 15)) & ~((1 << 16) - 1)).view(np.float64)


def _label_bits(labels: list[Any]) -> Keys:
    """A numeric label counts as its number, so it is the same in a category and a plain column."""
    labels = [np.nan if label is None else label for label in labels]
    is_number = np.array([isinstance(label, Real | np.bool_) for label in labels])
    numbers = np.array([float(x) for x, number in zip(labels, is_number, strict=True) if number])
    bits = np.tile(text_keys(labels), (2, 1))
    bits[:, is_number] = number_bits(numbers), number_bits(numbers, exact=True)
    return bits


def _buckets(keys: Keys) -> Index:
    return (keys >> np.uint64(64 - _BUCKET_BITS)).view(np.int64)


def _place_in_bucket(keys: Keys) -> Index:
    return (keys >> np.uint64(64 - _BUCKET_BITS - 31)).astype(np.int32) & _LAST_PLACE


def _places(ordered: np.ndarray) -> Index:
    """Each item's place among its equals, in a sorted array."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
