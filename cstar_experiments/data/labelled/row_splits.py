"""The one place that decides which rows are trained on, validated on and tested on.

It runs before anything is fitted. Every split that it makes has the classes in proportion, keeps
copies of a row on one side, and scores no row that a warm start's source has seen.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cstar_experiments.data.copies import RowDigests, copy_groups
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.naming import WORDS, listed, number_of
from cstar_experiments.data.sampling import interleaved, sample
from cstar_experiments.errors import InputError
from cstar_experiments.settings import count_of

#: A count or a share of the training rows, or a function from their number to a count.
ValSize = float | Callable[[int], int]
#: In data without a test split, one row in this many is held out as one.
ROWS_PER_TEST_ROW = 5
#: A warm start is refused if it leaves a split less than this share of its rows.
_LEAST_SHARE = 0.25
#: With this many training rows per combination of inputs, a net cannot memorise any one row.
_TOO_COMMON_TO_MEMORISE = 20


class SeenRows(NamedTuple):
    """The rows that a run and its sources trained on, and those that chose among their weights."""

    trained: RowDigests
    validated: RowDigests

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(*(RowDigests(*arrays[name]) for name in cls._fields))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.stack(digests) for name, digests in self._asdict().items()}


@dataclass(frozen=True)
class RowSplit:
    """The positions of each split's rows among those of `Examples`."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    remarks: tuple[str, ...] = ()
    #: Says how many scored rows are also training rows, if the user's own splits overlap.
    overlap: str = ""


def split_rows(
    examples: Examples, val_size: ValSize, seen: SeenRows | None = None, benchmark: bool = False
) -> RowSplit:
    """Holds out a test split unless the data has one, and then `val_size` of the rest likewise.

    Args:
        examples: The data.
        val_size: What to hold out for validation.
        seen: For a warm start, the rows of its source.
        benchmark: Whether the set is a built-in one. Those are taken as published, so that scores
            compare with others', and are not searched for copies.
    """
    if examples.leaky_columns:
        leaky = listed(examples.leaky_columns)
        raise InputError(
            f"{examples.source} is sorted by its target, and by column {leaky} "
            "too, which alone would give every answer. If it is a time or a serial number, leave "
            "it out; if it is a measurement, name it in dataset.keep."
        )
    bundles = None if benchmark else copy_groups(examples.digests, examples.inputs.columns())
    by_chance, remarks = bundles is None, []
    pool = examples.rows("train")
    repeated = 0 if bundles is None else len(pool) - len(np.unique(bundles[pool]))
    if repeated and (val_size or "test" not in examples.sizes):
        remarks.append(f"{number_of(repeated, 'repeated row')} kept in the split of the original")
    if examples.subjects is not None:
        bundles = _linked_bundles(examples.subjects, bundles)

    def split_avoiding(barred: dict[str, np.ndarray]) -> RowSplit:
        def choose(split: str, rows: np.ndarray, count: int) -> np.ndarray:
            return _choose_scored_rows(examples, split, rows, count, bundles, barred.get(split))

        return divide_rows(examples, val_size, choose)

    found = split_avoiding({})
    if seen and (barred := _barred_rows(examples, found, seen, by_chance)):
        found = _drop_barred_rows(examples, split_avoiding(barred), barred, remarks)
        remarks.append("no row that init_from's run has seen is scored")
    overlap = "" if benchmark else _describe_overlap(examples, found, by_chance)
    return RowSplit(found.train, found.val, found.test, tuple(remarks), overlap)


def training_split(examples: Examples, val_size: float) -> RowSplit:
    """For a net that is not tested. One training row fills the place of the test split."""
    rows = examples.rows("train")
    val = rows[:0]
    if val_size:
        bundles = copy_groups(examples.digests, examples.inputs.columns())
        count = min(count_of(val_size, len(rows)), len(rows) - 1)
        val = _choose_scored_rows(examples, "val", rows, count, bundles, None)
    train = np.setdiff1d(rows, val, assume_unique=True)
    return RowSplit(train, val, train[:1])


def divide_rows(
    examples: Examples, val_size: ValSize, choose: Callable[[str, np.ndarray, int], np.ndarray]
) -> RowSplit:
    """Keeps the user's splits, and holds out those that are missing: test, then validation.

    `choose(split, rows, count)` returns about `count` of the `rows`, to be held out as `split`.
    """
    train, val, test = map(examples.rows, ("train", "val", "test"))
    if not len(test):
        if len(train) < 3:
            raise InputError(
                f"{examples.source} has too few labelled examples to split: {len(train)}."
            )
        test = choose("test", train, max(1, len(train) // ROWS_PER_TEST_ROW))
        train = np.setdiff1d(train, test, assume_unique=True)
    if val_size and not len(val):
        count = val_size(len(train)) if callable(val_size) else count_of(val_size, len(train))
        if count >= len(train):
            raise InputError(
                f"val_size takes {count}, but {examples.source} has only {len(train)} examples to "
                "train on."
            )
        val = choose("val", train, count)
        train = np.setdiff1d(train, val, assume_unique=True)
    return RowSplit(train, val, test)


def _choose_scored_rows(
    examples: Examples,
    split: str,
    rows: np.ndarray,
    count: int,
    bundles: np.ndarray | None,
    barred: np.ndarray | None,
) -> np.ndarray:
    """Holds out about `count` of the `rows`. Every class and group keeps a row to train on."""
    strata = examples.strata.take(rows)
    order = interleaved(strata)
    allowed = np.ones(len(rows), bool)
    if barred is not None:
        allowed = ~barred[rows]
        count = _unseen_count(split, strata.classes, allowed, count)
    # The row that a class or group keeps is one that is barred anyway, or else its last in `order`.
    keepers = order[::-1][np.argsort(allowed[order[::-1]], kind="stable")]
    for labels in strata:
        allowed[keepers[np.unique(labels[keepers], return_index=True)[1]]] = False
    chosen = sample(strata, count, order, None if bundles is None else bundles[rows], allowed)
    if not len(chosen):
        raise InputError(
            f"{examples.source} has too few different examples to hold out a {WORDS[split]} split, "
            "and still train on every class and group."
        )
    return rows[chosen]


def _unseen_count(split: str, classes: np.ndarray, unseen: np.ndarray, wanted: int) -> int:
    """The largest sample, up to `wanted`, that unseen rows can give in proportion."""
    labels, sizes = np.unique(classes, return_counts=True)
    room = np.bincount(classes, unseen)[labels]
    count = min(wanted, int(unseen.sum()), int(((room + 1) * len(classes) / sizes).min()))
    if count < _LEAST_SHARE * wanted:
        raise _too_many_seen(split)
    return count


def _barred_rows(
    examples: Examples, split: RowSplit, seen: SeenRows, by_chance: bool
) -> dict[str, np.ndarray]:
    """For `val` and `test`, a mask of the rows that the source of a warm start has seen.

    The result is empty if `split` scores none of them, and so can stay as it is.
    """
    combinations = len(np.unique(seen.trained.inputs))
    if by_chance and len(seen.trained.inputs) >= _TOO_COMMON_TO_MEMORISE * combinations:
        return {}
    # Of rows that are equal by chance, those that we train on count as the seen ones.
    order = np.concatenate([split.train, split.val, split.test])
    trained, validated = np.zeros((2, len(order)), bool)
    trained[order] = examples.digests.take(order).among(seen.trained, by_chance)
    rest = order[~trained[order]]
    validated[rest] = examples.digests.take(rest).among(seen.validated, by_chance)
    barred = {"val": trained, "test": trained | validated}
    return barred if barred["val"][split.val].any() or barred["test"][split.test].any() else {}


def _drop_barred_rows(
    examples: Examples, split: RowSplit, barred: dict[str, np.ndarray], remarks: list[str]
) -> RowSplit:
    """Removes the barred rows from a test or validation split that the user supplied."""
    scored = {"val": split.val, "test": split.test}
    for name in sorted(scored.keys() & examples.sizes.keys()):
        rows = scored[name]
        scored[name] = rows[~barred[name][rows]]
        if len(scored[name]) < _LEAST_SHARE * len(rows):
            raise _too_many_seen(name)
        if lost := len(rows) - len(scored[name]):
            remarks.append(f"ignored {number_of(lost, f'{WORDS[name]} row')}")
    return RowSplit(split.train, scored["val"], scored["test"])


def _too_many_seen(split: str) -> InputError:
    remedy = "Add new rows, or give the data a test split of its own"
    if split == "val":
        remedy = "Train that run with this val_size too, or leave val_size out"
    return InputError(
        f"The run that init_from names has seen too many of the rows that the {WORDS[split]} "
        f"split would score. {remedy}."
    )


def _linked_bundles(subjects: np.ndarray, bundles: np.ndarray | None) -> np.ndarray:
    """A number for each row, shared by all that a chain of subjects and copies connects."""
    if bundles is None:
        return subjects
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    _, firsts, places = np.unique(bundles, return_index=True, return_inverse=True)
    links = subjects, subjects[firsts[places]]
    graph = coo_array((np.ones(len(subjects)), links), shape=(subjects.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][subjects]


def _describe_overlap(examples: Examples, split: RowSplit, by_chance: bool) -> str:
    whole, counts = examples.digests.whole, []
    offered = whole[examples.rows("train")]  # With any that `val_size` holds out
    for name, rows in (("test", split.test), ("val", split.val)):
        seen = offered if name == "test" else whole[split.train]
        if name in examples.sizes and (count := np.isin(whole[rows], seen).sum()):
            counts.append(f"{count:,} of {number_of(len(rows), f'{WORDS[name]} row')}")
    if not counts:
        return ""
    chance = ", as rows of a few discrete inputs can be by chance" if by_chance else ""
    return f"{' and '.join(counts)} are also training rows{chance}"
