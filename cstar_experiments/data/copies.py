"""Telling when two rows are the same: within a data set, and from one run to the next.

A row is known by a 64-bit digest of its raw values, which runs store. So the digests must stay as
they are from release to release.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cstar_experiments.data.sampling import occurrences

#: A column is discrete if it has at most so many values, or so many rows for each value.
_FEW_VALUES, _ROWS_PER_VALUE = 20, 10
#: Repeats are by chance if independent columns would give this share of them. Where the rows hold
#: only a few combinations, the second share will do, since one column may follow from another.
_EXPLAINED, _BARELY_EXPLAINED = 0.6, 0.01
_TOO_FEW_TO_SPLIT = 8
_CHUNK_VALUES = 2**20


class RowDigests(NamedTuple):
    """Each row's digest: of its inputs, and of those with its group and its target."""

    inputs: np.ndarray
    whole: np.ndarray

    def take(self, rows: np.ndarray) -> "RowDigests":
        return RowDigests(self.inputs[rows], self.whole[rows])

    def among(self, others: "RowDigests", by_chance: bool) -> np.ndarray:
        """Whether each row is one of the `others`.

        Where rows repeat `by_chance`, each of the others accounts for one row, the earliest first.
        """
        if not by_chance:
            return np.isin(self.inputs, others.inputs)
        known = np.sort(others.whole)
        counts = np.searchsorted(known, self.whole, "right") - np.searchsorted(known, self.whole)
        return occurrences(self.whole) < counts


def joined(parts: Iterable[RowDigests]) -> RowDigests:
    return RowDigests(*map(np.concatenate, zip(*parts, strict=True)))


def mixed(bits: np.ndarray) -> np.ndarray:
    """Scrambles 64-bit numbers one to one, with the finaliser of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def text_digests(texts: Iterable[str]) -> np.ndarray:
    each = (hashlib.sha256(text.encode(errors="replace")).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(each), "<u8")


def number_bits(values: np.ndarray) -> np.ndarray:
    """The same for numbers that a net cannot tell apart, whatever type a file gave them."""
    return (values.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)


def array_digests(items: np.ndarray) -> np.ndarray:
    """One for each item along the first axis."""
    rows = items.reshape(len(items), -1)
    weights = mixed(np.arange(1, rows.shape[1] + 1, dtype=np.uint64)) | 1
    step = max(1, _CHUNK_VALUES // rows.shape[1])
    sums = [number_bits(rows[i : i + step]) @ weights for i in range(0, len(rows), step)]
    return mixed(np.concatenate(sums))


def copies(digests: RowDigests, columns: Iterable[np.ndarray]) -> np.ndarray | None:
    """A number for each row, which its copies share. None if the rows repeat only by chance.

    Equal measurements are copies. But among a few discrete inputs, such as sex and class, many
    people have equal rows, and a net has to be trained and scored on each combination.

    Args:
        digests: Of the rows.
        columns: Each input's values, in any form that keeps equal ones equal.
    """
    rows = len(digests.inputs)
    combinations, repeats = _pairs(digests.inputs)
    if not repeats:
        return digests.whole
    if combinations <= _TOO_FEW_TO_SPLIT:
        return None
    all_pairs = rows * (rows - 1) / 2
    expected = all_pairs
    for column in columns:
        values, equal = _pairs(column)
        expected *= equal / all_pairs
        if values > max(_FEW_VALUES, rows / _ROWS_PER_VALUE):
            return digests.whole
        if expected < _BARELY_EXPLAINED * repeats:
            return digests.whole
    if expected >= _EXPLAINED * repeats or combinations * _ROWS_PER_VALUE <= rows:
        return None
    # Some are copies and some are chance. Parting equal inputs by their target would train a net
    # on the opposite of what it is scored on.
    return digests.inputs


def _pairs(values: np.ndarray) -> tuple[int, float]:
    """The numbers of different values, and of pairs of equal ones."""
    counts = np.unique(values, return_counts=True)[1]
    return len(counts), float((counts * (counts - 1)).sum() / 2)
