"""What people call the splits of a set, and how messages list names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")
#: For each split, its usual names, the best first.
SPLITS = {
    "train": ("train", "training", "trainset", "trn"),
    "test": ("test", "testing", "testset", "t10k", "tst"),
    "val": ("validation", "val", "valid", "validate", "valset", "dev", "eval", "evaluation"),
}
WORDS = {"train": "training", "test": "test", "val": "validation"}


def words(name: str) -> list[str]:
    """Splits a name into lower-case words, and drops its numbers.

    >>> words("k49-TrainImages_2")
    ['k', 'train', 'images']
    """
    return [word.lower() for word in re.findall(r"t10k|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_of(name: str) -> str | None:
    """Returns the split that a file's, folder's or array's name mentions, if it is just one."""
    found = [split for split, known in SPLITS.items() if set(known) & set(words(name))]
    return found[0] if len(found) == 1 else None


def with_test(splits: Mapping[str, T], remarks: list[str]) -> dict[str, T]:
    """Returns the splits in the order of `SPLITS`.

    Without a test split, the validation split becomes the test split, and `remarks` is told so.
    """
    if "val" in splits and "test" not in splits:
        remarks.append("the validation split is scored as the test split")
        return {"train": splits["train"], "test": splits["val"]}
    return {split: splits[split] for split in SPLITS if split in splits}


def listed(names: Iterable[object], most: int = 5) -> str:
    """Joins names for a message, each shortened to one line: "a, b and 3 more"."""
    each = [" ".join(str(name).split())[:60] for name in names]
    return ", ".join(each[:most]) + (f" and {len(each) - most:,} more" if each[most:] else "")


def number_of(count: int, noun: str) -> str:
    """A count with its noun: "1 row", "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Sequence[str], most: int) -> str:
    """Joins the first `most` names with commas, and ends in "…" if there are more."""
    return ", ".join([*names[:most], "…"] if len(names) > most else names)


def counted(count: int, noun: str) -> str:
    """As `number_of`, without commas between the thousands."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
