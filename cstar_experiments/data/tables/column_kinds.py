"""What a column holds: numbers, categories, or something that must not be an input."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from cstar_experiments.data.naming import words
from cstar_experiments.data.tables.cells import Table, written

Kind = Literal[
    "numbers", "text", "dates", "counters", "identifiers", "identifiers or free text", "no name"
]
#: With no more values than this, a column does not show whether they are meant to repeat.
_FEW_VALUES = 20
#: A number with a unit, a currency or brackets, or with the other decimal mark.
_DECORATED = re.compile(r"\W{0,3}\d[\d.,' ]*\D{0,6}")
_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{1,4}([ T].*)?")
#: Up to this many values, such as 1, 2 and 3+, may be categories although most are numbers.
_FEW_LEVELS = 12
#: Text in a smaller share of a column's cells is taken for typos among numbers.
_TYPO_SHARE = 0.05
#: A counter cannot be recognised in fewer rows than this.
_FEW_ROWS = 8
#: A counter starts again fewer times than this, as in files that were joined end to end.
_RESTARTS = 5
#: A subject's number repeats at most this often, on average.
_VISITS = 10
#: A pattern holds if this share of the values follows it.
_MOSTLY = 0.9
#: A sorted column with more values than this, and no gaps, is not an age.
_OLDEST_AGE = 120
#: Seconds since 1970 exceed the first. Under the second, a column named for dates is a duration.
_UNIX_TIME, _LEAST_DATE = 10**9, 1000
#: A mark for missing values lies further from the others than this many times their range.
_FAR = 3
_NUMBERED = re.compile(r"(\D*)([0-9]{1,15})")
_ID_WORDS = {"id", "uid", "uuid", "guid", "idx"}
_SUBJECT_WORDS = {"patient", "subject", "participant"}
_DATE_WORDS = {"date", "datum", "datetime", "timestamp", "dob", "birthdate", "birthday"}
#: 1970 to 2039, as a spreadsheet counts days.
_SERIALS = (25_569, 51_135)


def kind_of(table: Table, name: str) -> Kind:
    """Classifies a column by its contents, and by its name where they leave a doubt.

    Only `numbers` and `text` become inputs. The other kinds are quoted to the user as the reason.
    """
    if re.fullmatch(r"Unnamed: \d+", name):
        return "no name"
    kind = cell_kind(table, name)
    if kind == "text":
        codes, texts = table.labels(name)
        filled = np.count_nonzero(codes >= 0)
        if len(texts) > max(_FEW_VALUES, filled / 2):
            return "identifiers or free text"
        is_id = names_subjects(name) and max(_FEW_VALUES, filled / _FEW_VALUES) <= len(texts)
        if is_id:
            return "identifiers"
        return "counters" if _is_numbered(codes[codes >= 0], texts) else "text"
    if kind == "dates":
        return kind
    values = table.cells(name).by_row
    values = values[np.isfinite(values)]
    if len(values) and _DATE_WORDS & set(words(name)) and values.min() > _LEAST_DATE:
        return "dates"
    if len(values) and not (values % 1).any():
        distinct = len(np.unique(values))
        if names_subjects(name) and distinct >= min(_FEW_VALUES, len(values)):
            return "identifiers"
        is_index = name in table.index or words(name)[:1] == ["index"]
        if is_index and distinct == len(values):
            return "identifiers"
    return "counters" if is_counter(values) else "numbers"


def cell_kind(table: Table, name: str) -> Literal["numbers", "text", "dates"]:
    """Classifies a column by most of its cells.

    A column of `numbers` may still hold a little text, which `Table.numbers` reports.
    """
    if (dtype := table.column(name).dtype).kind in "Mmb":
        return "text" if dtype.kind == "b" else "dates"
    found = table.cells(name)
    if not found.is_text.any():
        is_flag = all(isinstance(cell, bool | np.bool_) for cell in found.cells)
        return "text" if is_flag and len(found.cells) else "numbers"
    texts, counts = list(map(written, found.cells[found.is_text])), found.counts[found.is_text]
    numbers = found.counts[~np.isnan(found.values)]
    filled = counts.sum() + numbers.sum()

    def share(pattern: re.Pattern) -> float:
        return counts[[bool(pattern.fullmatch(text)) for text in texts]].sum() / filled

    if share(_DATE) >= 0.5:
        return "dates"
    if counts.sum() < _TYPO_SHARE * filled:
        return "numbers"
    if len(texts) + len(numbers) <= _FEW_LEVELS:
        return "numbers" if counts.max() == 1 and numbers.sum() > counts.sum() else "text"
    # Codes such as 113803 and PC 17599 are text, but 12 kg and "unknown" stand among amounts.
    amounts = numbers.sum() / filled + share(_DECORATED)
    are_codes = len(texts) > _FEW_LEVELS and 1 - amounts >= _TYPO_SHARE
    return "numbers" if amounts >= 0.5 and not are_codes else "text"


def is_counter(values: np.ndarray) -> bool:
    """Whether these numbers count rows or subjects, and measure nothing.

    In a file that is, or once was, sorted by its target, such a column gives the answer away.

    >>> is_counter(np.arange(100) // 3), is_counter(np.arange(1000) % 24)
    (True, False)
    """
    rows = len(values)
    if rows < _FEW_ROWS or (values % 1).any():
        return False
    steps = np.diff(values)
    if steps[0] and np.ptp(steps) == 0:
        return True
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= _FEW_VALUES:
        return False
    is_sorted = bool(min((steps < 0).sum(), (steps > 0).sum()) < _RESTARTS)
    if len(levels) == rows:
        chance_repeats = rows**2 / (2 * np.ptp(levels))
        return bool(is_sorted or (steps > 0).mean() >= _MOSTLY or chance_repeats >= 10)
    if is_sorted and levels[0] > _UNIX_TIME:
        return True
    return rows <= _VISITS * len(levels) and _are_subject_numbers(levels, counts, is_sorted)


def _are_subject_numbers(levels: np.ndarray, counts: np.ndarray, is_sorted: bool) -> bool:
    """Whether values that repeat a few times each identify subjects, unlike a sorted age."""
    gaps, usual = np.diff(levels), np.median(counts)
    is_gapless = (gaps == gaps.min()).mean() >= _MOSTLY
    repeats_evenly = (counts == usual).mean() >= _MOSTLY and (is_gapless or usual > 1)
    if not is_sorted:
        return bool(repeats_evenly and counts.mean() <= _RESTARTS)
    is_no_age = levels[0] in (0, 1) or len(levels) > _OLDEST_AGE
    return bool(repeats_evenly or (is_gapless and is_no_age))


def _is_numbered(codes: np.ndarray, texts: Sequence[str]) -> bool:
    """Whether a column's texts are a counter behind one prefix, as C001 and C002 are."""
    parts = [found.groups() for text in texts if (found := _NUMBERED.fullmatch(text))]
    if len(parts) < len(texts) or len({prefix for prefix, _ in parts}) != 1:
        return False
    return is_counter(np.array([float(number) for _, number in parts])[codes])


def names_subjects(name: str) -> bool:
    """Whether a column's name says that it tells people or things apart, as `patient_id` does."""
    parts = words(name)
    if parts and parts[0] in _SUBJECT_WORDS and set(parts[1:]) <= {"no", "nr", "number", "code"}:
        return True
    return bool(parts) and (parts[-1] in _ID_WORDS or parts[0] == "id")


def may_be_date_serials(values: np.ndarray) -> bool:
    """Whether these may be dates, which a spreadsheet stores as counts of days."""
    return not (values % 1).any() and _SERIALS[0] <= values.min() < values.max() <= _SERIALS[1]


def likely_missing_mark(values: np.ndarray) -> float | None:
    """Returns a value that seems to mark missing data, such as −200 or 9999, or None.

    It repeats, lies far from all other values, and is negative or all nines.
    """
    lowest, highest = float(values.min()), float(values.max())
    marks = [lowest] if lowest < 0 else []
    if re.fullmatch(r"99+(\.9+)?", f"{highest:.12g}"):
        marks.append(highest)
    for mark in marks:
        rest = values[values != mark]
        if len(rest) > _FEW_VALUES and len(values) - len(rest) > 1:
            distance = abs(rest - mark).min()
            if distance > _FAR * np.ptp(rest) > 0:
                return mark
    return None


def is_sorted_by(targets: np.ndarray, are_classes: bool) -> bool:
    """Whether each class's rows stand together, or the values only rise or only fall."""
    if are_classes:
        return bool(np.count_nonzero(np.diff(targets)) < len(np.unique(targets)))
    return any(map(is_monotonic, targets.T))


def is_monotonic(column: np.ndarray) -> bool:
    """Whether a column of many values only rises or only falls, as a timestamp does."""
    steps = np.diff(column[~np.isnan(column)])
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) == 0 and max(rises, falls) >= _FEW_VALUES)
