"""Telling when two rows are the same: within a data set, and from one run to the next.

A row is known by a 64-bit digest of its raw values, which runs store. So the digests must stay as
they are from release to release.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cstar_experiments.data.sampling import occurrences

#: A column is discrete if it has at most this many values, or at least this many rows per value.
_FEW_VALUES, _ROWS_PER_VALUE = 20, 10
#: Repeats are by chance if independent columns would give this share of them. Where the rows hold
#: only a few combinations, the second share will do, since one column may follow from another.
_EXPLAINED, _BARELY_EXPLAINED = 0.6, 0.01
_TOO_FEW_TO_SPLIT = 8
_CHUNK_VALUES = 2**20


class RowDigests(NamedTuple):
    """Two digests for each row: of its `inputs`, and of the `whole` row with group and target."""

    inputs: np.ndarray
    whole: np.ndarray

    def take(self, rows: np.ndarray) -> "RowDigests":
        return RowDigests(self.inputs[rows], self.whole[rows])

    def among(self, others: "RowDigests", by_chance: bool) -> np.ndarray:
        """Returns a mask of the rows that also occur in `others`.

        Normally, equal inputs are a match. If rows repeat `by_chance`, whole rows are matched one
        to one, the earliest first: two equal rows in `others` match at most two here.
        """
        if not by_chance:
            return np.isin(self.inputs, others.inputs)
        known = np.sort(others.whole)
        counts = np.searchsorted(known, self.whole, "right") - np.searchsorted(known, self.whole)
        return occurrences(self.whole) < counts


def joined(parts: Iterable[RowDigests]) -> RowDigests:
    """Concatenates the digests of several lists of rows."""
    return RowDigests(*map(np.concatenate, zip(*parts, strict=True)))


def scrambled(bits: np.ndarray) -> np.ndarray:
    """Scrambles 64-bit numbers one to one, with the finaliser of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def text_digests(texts: Iterable[str]) -> np.ndarray:
    """Returns a uint64 digest of each text, which is the same on every machine."""
    each = (hashlib.sha256(text.encode(errors="replace")).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(each), "<u8")


def number_bits(values: np.ndarray) -> np.ndarray:
    """Returns the bits of each value as a float32, so that 1 and 1.0, or 0 and −0, are equal."""
    return (values.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)


def array_digests(items: np.ndarray) -> np.ndarray:
    """Returns a uint64 digest of each item along the first axis, whatever its dtype."""
    rows = items.reshape(len(items), -1)
    weights = scrambled(np.arange(1, rows.shape[1] + 1, dtype=np.uint64)) | 1
    step = max(1, _CHUNK_VALUES // rows.shape[1])
    sums = [number_bits(rows[i : i + step]) @ weights for i in range(0, len(rows), step)]
    return scrambled(np.concatenate(sums))


def copy_groups(digests: RowDigests, columns: Iterable[np.ndarray]) -> np.ndarray | None:
    """Returns a number for each row, which its copies share; or None if rows repeat by chance.

    Equal measurements are copies. But among a few discrete inputs, such as sex and class, many
    people have equal rows, and a net has to be trained and scored on each combination.

    Args:
        digests: Of the rows.
        columns: Each input's values, in any form that keeps equal ones equal.
    """
    rows = len(digests.inputs)
    combinations, repeats = _count_equal(digests.inputs)
    if not repeats:
        return digests.whole
    if combinations <= _TOO_FEW_TO_SPLIT:
        return None
    all_pairs = rows * (rows - 1) / 2
    expected = all_pairs
    for column in columns:
        values, equal = _count_equal(column)
        expected *= equal / all_pairs
        if values > max(_FEW_VALUES, rows / _ROWS_PER_VALUE):
            return digests.whole
        if expected < _BARELY_EXPLAINED * repeats:
            return digests.whole
    if expected >= _EXPLAINED * repeats or combinations * _ROWS_PER_VALUE <= rows:
        return None
    # Some are copies and some are chance. Equal inputs stay together even if their targets differ:
    # otherwise a net would be trained on one answer and scored on the other.
    return digests.inputs


def _count_equal(values: np.ndarray) -> tuple[int, float]:
    """The numbers of different values, and of pairs of equal ones."""
    counts = np.unique(values, return_counts=True)[1]
    return len(counts), float((counts * (counts - 1)).sum() / 2)
