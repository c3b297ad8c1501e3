"""How a cell is read as a number, a category or empty, alike for files, frames and arrays."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from cstar_experiments.data.naming import listed
from cstar_experiments.data.scaling import LARGEST
from cstar_experiments.errors import InputError

#: These mark an empty cell in any column. They are pandas' own, so a file and its frame agree.
GAPS = frozenset(
    ("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "-NaN", "-nan", "null", "NULL", "None")
    + ("#N/A", "#NA", "#N/A N/A", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN")
)
#: These say that a value is not known. They may be an input's category, but never a class.
UNKNOWN = frozenset(("?", "\\N", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?"))
#: Among numbers, none of these can mean anything but an empty cell.
NO_NUMBER = GAPS | UNKNOWN | {"", "na", "NAN", "-", "–", "—", "."}
#: The version of these rules, which a run stores. In version 1, only a blank cell is empty in a
#: column of text, and 250.0 is always the category 250.
VERSION = 2
_NUMBER = r"[-+]?(\d+|[1-9]\d{{0,2}}([{0} '’]\d{{3}})+|(?=[{1}]\d))([{1}]\d*)?"
_EXPONENT = r"([eE][-+]?\d{1,4})?"
#: By decimal mark. Where a file has not shown its mark, 1,234 is not a number.
_NUMBERS = {
    decimal: re.compile(_NUMBER.format(thousands, decimal or ".") + _EXPONENT, re.ASCII)
    for decimal, thousands in {".": ",", ",": ".", "": ""}.items()
}


def written(cell: object) -> str:
    """A cell's text, with Unicode and spaces normalised. A frame's float 250.0 gives "250"."""
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).split())
    return text if isinstance(cell, str) else text.removesuffix(".0")


def tidy(cell: object) -> str:
    """As `written`, and without the zeros that a program may put after a whole number."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", written(cell))


def name_key(name: object) -> str:
    """A key for comparing column names, which ignores case, spaces, hyphens and underscores."""
    return re.sub(r"(?<=\w)-(?=\w)|[\s_]", "", tidy(name).casefold())


def plain_number(text: str, decimal: str) -> str | None:
    """The number in a cell, as a program would write it. None if it holds anything else.

    >>> plain_number("1.234,5", ","), plain_number("1,5", "."), plain_number("−2e3", ".")
    ('1234.5', None, '-2e3')
    """
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    if not _NUMBERS[decimal].fullmatch(text):
        return None
    return re.sub(rf"[^\d{decimal or '.'}eE+-]", "", text).replace(",", ".")


class Cells(NamedTuple):
    """A column as its distinct cells, so that each is parsed once."""

    #: Each row's position in `cells`, or −1 for a frame's NaN.
    codes: np.ndarray
    cells: np.ndarray
    #: The number in each of `cells`; NaN if it is empty or text.
    values: np.ndarray
    is_text: np.ndarray

    @property
    def by_row(self) -> np.ndarray:
        """Each row's number; NaN if it is empty or text."""
        return np.append(self.values, np.nan)[self.codes]

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.cells) + 1)[1:]


@dataclass
class Table:
    """A table's raw cells, which are parsed by column when they are asked for."""

    source: object
    #: A pandas frame, whose index is each row's line in its file. A text file gives only text.
    frame: Any
    decimal: str = ""
    #: `dataset.missing`: the marks of an empty cell, in place of `GAPS`.
    missing: Collection[str] | None = None
    version: int = VERSION
    remarks: Sequence[str] = ()
    #: The columns that were a frame's index.
    index: Collection[str] = ()
    _cells: dict[str, Cells] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.frame)

    def taken(self, rows: np.ndarray) -> "Table":
        """Returns a table of the rows that the mask `rows` selects."""
        return replace(self, frame=self.frame[rows])

    def find(self, name: str) -> str | None:
        """The column of that name, or else the only one whose name reads alike."""
        if name in self.frame.columns:
            return name
        alike = [other for other in self.frame.columns if name_key(other) == name_key(name)]
        return alike[0] if len(alike) == 1 else None

    def column(self, name: str) -> Any:
        """The pandas column that `find` matches, or an `InputError` that lists the columns."""
        if (found := self.find(name)) is None:
            raise InputError(
                f"{self.source} has no column '{name}'. It has {listed(self.frame.columns, 60)}."
            )
        return self.frame[found]

    def cells(self, name: str) -> Cells:
        """The column's distinct cells, parsed and cached."""
        if name not in self._cells:
            try:
                codes, cells = self.column(name).factorize()
            except (TypeError, NotImplementedError) as error:
                raise InputError(
                    f"{self.source}: column '{name}' holds lists or records, not numbers or text. "
                    "Leave it out with dataset.ignore."
                ) from error
            cells = np.asarray(cells)
            self._cells[name] = Cells(codes.astype(np.int32), cells, *self._parsed(cells))
        return self._cells[name]

    def numbers(self, name: str, advice: str = "") -> np.ndarray:
        """Returns the column as float64, with NaN for empty cells.

        Text or an overlarge number raises an `InputError`, whose message ends in `advice`.
        """
        found = self.cells(name)
        mark = "comma" if self.decimal == "," else "point"
        faults = {
            f"is not a finite number with a decimal {mark}": found.is_text | np.isinf(found.values),
            "is too large for a net": abs(found.values) > LARGEST,
        }
        for fault, cells in faults.items():
            if (wrong := np.append(cells, False)[found.codes]).any():
                raise self.refusal(name, wrong.argmax(), f"{fault}. Correct or empty it{advice}")
        return found.by_row

    def refusal(self, name: str, row: Any, fault: str) -> InputError:
        """Returns an error that quotes one cell and its line. `row` is a position in the table."""
        column = self.column(name)
        return InputError(
            f"{self.source}, row {column.index[row]}: '{str(column.iloc[row])[:60]}' in column "
            f"'{name}' {fault}."
        )

    def labels(self, name: str, gaps: Collection[str] = GAPS) -> tuple[np.ndarray, list[str]]:
        """Returns each row's code, −1 if it is empty, and the sorted texts that the codes index."""
        found = self.cells(name)
        texts = self._texts(found, gaps)
        places = {text: place for place, text in enumerate(sorted(set(texts) - {""}))}
        return np.array([places.get(text, -1) for text in texts] + [-1])[found.codes], list(places)

    def categories(
        self, name: str, exact: bool, rows: Any = slice(None), gaps: Collection[str] = GAPS
    ) -> dict[str, list[str]]:
        """Returns the categories in these rows, in natural order, each with its spellings.

        A category is named by its commonest spelling.

        Args:
            name: Of the column.
            exact: Whether every spelling is a category of its own.
            rows: Positions in the table.
            gaps: The marks of an empty cell, unless the table has its own.
        """
        codes, texts = self.labels(name, gaps)
        if not exact or len(set(map(tidy, texts))) == len(texts):
            texts = list(map(tidy, texts))
        counts = Counter[str]()
        for place, count in enumerate(np.bincount(codes[rows] + 1)[1:]):
            counts[texts[place]] += count
        first: dict[str, str] = {}
        found: dict[str, list[str]] = {}
        for text, count in (+counts).most_common():
            usual = first.setdefault(_spelling_key(text), text)
            # Where both are common, a and A are two categories, and not a typo.
            apart = exact or (len(text) == 1 and 4 * count >= counts[usual])
            found.setdefault(text if apart else usual, []).append(text)
        return {text: found[text] for text in sorted(found, key=_natural_order)}

    def positions(
        self, name: str, known: Sequence[str], gaps: Collection[str] = GAPS
    ) -> np.ndarray:
        """Returns each row's position in `known`: −1 for an empty cell, −2 for an unknown one.

        Text matches the category with the same spelling. Otherwise a cell matches the one category
        of equal value, as a frame's 7 matches "007".
        """
        found = self.cells(name)
        if self.version == 1:
            return _positions_in_version_1(found, known)
        exact, alike = _lookups(known, self._value_key)
        places = []
        for code, text in enumerate(self._texts(found, gaps)):
            equal = alike.get(self._value_key(text), [])
            is_spelt = isinstance(found.cells[code], str)
            if not text:
                places.append(-1)
            elif is_spelt and text in exact:
                places.append(exact[text])
            elif len(equal) == 1:
                places.append(equal[0])
            elif is_spelt or not equal:
                places.append(-2)
            else:
                fault = f"may be any of {listed(known[place] for place in equal)}. Give the file, "
                fault += "or read the column as text"
                raise self.refusal(name, (found.codes == code).argmax(), fault)
        # Where NA is a category, pandas has turned it into NaN.
        lost = [place for text, place in exact.items() if text in GAPS]
        return np.array([*places, lost[0] if len(lost) == 1 else -1])[found.codes]

    def _parsed(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        import pandas

        is_text = np.zeros(len(cells), bool)
        if cells.dtype.kind in "biuf":
            values = cells.astype(float)
        else:
            # pandas reads the digits, so that a file gives the very numbers of its frame.
            plain, values = cells.astype(object), np.full(len(cells), np.nan)
            if self.decimal != "," and cells.dtype.kind not in "Mm":
                values = pandas.to_numeric(plain, errors="coerce").astype(float)
            rest = np.flatnonzero(np.isnan(values))
            texts = [self._number_text(cell) for cell in cells[rest]]
            values[rest] = pandas.to_numeric(np.array(texts, object), errors="coerce")
            unread = rest[np.isnan(values[rest])]
            marks = NO_NUMBER.union(self.missing or ())
            is_text[unread] = [written(cell) not in marks for cell in cells[unread]]
        values[np.isin(values, self._numeric_marks())] = np.nan
        return values, is_text

    def _number_text(self, cell: object) -> str | None:
        return plain_number(str(cell), self.decimal if isinstance(cell, str) else ".")

    def _numeric_marks(self) -> list[float]:
        texts = (plain_number(mark, "") or self._number_text(mark) for mark in self.missing or ())
        return [float(text) for text in texts if text]

    def _texts(self, found: Cells, gaps: Collection[str]) -> list[str]:
        """Each different cell's text, which is empty for a mark."""
        if self.version == 1:
            return list(map(tidy, found.cells))
        marks, numbers = gaps if self.missing is None else self.missing, self._numeric_marks()

        def is_mark(cell: object) -> bool:
            is_number = numbers and float(self._number_text(cell) or "nan") in numbers
            return bool(is_number) or written(cell) in marks

        return ["" if is_mark(cell) else written(cell) for cell in found.cells]

    def _value_key(self, text: str) -> object:
        """Equal for the spellings of one value. A frame holds 7 where its file has 007."""
        number = plain_number(text, "") or plain_number(text, self.decimal)
        return Decimal(number) if number else _spelling_key(text)


def _lookups(
    known: Sequence[str], key: Callable[[str], object]
) -> tuple[dict[str, int], dict[object, list[int]]]:
    """The position of each category by its exact text, and the positions that share each `key`."""
    exact = {text: place for place, text in enumerate(known)}
    alike: dict[object, list[int]] = {}
    for text, place in exact.items():
        alike.setdefault(key(text), []).append(place)
    return exact, alike


def _positions_in_version_1(found: Cells, known: Sequence[str]) -> np.ndarray:
    """`Table.positions` for runs that were stored under version 1 of the rule."""

    def key(text: str) -> str:
        return text.lstrip("0") if text.isdecimal() else _spelling_key(text)

    exact, alike = _lookups(known, key)
    places = []
    for text in map(tidy, found.cells):
        equal = alike.get(key(text), [])
        nearest = equal[0] if len(equal) == 1 else -2
        places.append(exact.get(text, nearest) if text else -1)
    return np.array([*places, -1])[found.codes]


def _spelling_key(text: str) -> str:
    return text.casefold().removesuffix(".")


def _natural_order(text: str) -> tuple[float, str]:
    return float(plain_number(text, ".") or "inf"), text.casefold()
