"""Finding the header and the separator of a table in a text file."""

import csv
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cstar_experiments.data.naming import listed
from cstar_experiments.data.tables.cells import name_key, plain_number, tidy
from cstar_experiments.errors import InputError

#: The header is within this many lines of the top.
_TITLE_LINES = 50


class Header(NamedTuple):
    #: A space stands for any run of them.
    separator: str
    #: One for each cell of the widest row. Some may be empty.
    names: Sequence[str]
    #: The lines above the first row, and how many of them are titles.
    lines: int
    titles: int
    #: Whether a space follows each separator.
    is_spaced: bool

    @property
    def named(self) -> int:
        return _extent(self.names)


def find_header(
    source: object, head: Sequence[str], wanted: Collection[str], given: Sequence[Sequence[str]]
) -> Header:
    """Picks the separator and the line with the most `wanted` names, and then the most cells.

    Args:
        source: The file, for messages.
        head: Its first lines.
        wanted: Names that the header may have.
        given: For a file that may have no header, the lists of names that its rows may follow.
    """
    if not "".join(head).strip():
        raise InputError(f"{source} is empty.")
    keys, ranks = set(map(name_key, wanted)), {}
    by_separator = {mark: _rows(head, mark) for mark in ",\t;| "}
    for separator, rows in by_separator.items():
        for place, row in enumerate(rows[:_TITLE_LINES]):
            cells = [cell for cell in row if cell.strip()]
            words = [cell for cell in cells if not re.fullmatch(r"[-+?\d.,;|\seE]+|NA", cell)]
            counts_up = cells == list(map(str, range(len(cells)))) and len(cells) > 1
            matches = len(keys & {name_key(cell.removeprefix("# ")) for cell in cells})
            has_separator = len(row) > 1 and separator != " "
            if (words or counts_up) and (separator != " " or _is_spaced_header(rows[place:])):
                ranks[separator, place] = (
                    matches,
                    has_separator,
                    _extent(row) if matches else len(words),
                )
    best = max(ranks, key=ranks.__getitem__, default=None)
    if given and not (best and 2 * ranks[best][0] > len(keys)):
        return _without_header(source, head, by_separator, given)
    if best is None or _is_data(by_separator[best[0]][best[1] :], keys):
        naming = f" that names {listed(wanted, 3)}" if wanted else ""
        raise InputError(
            f"{source} has no header{naming}. Add a first line of names, or list them as "
            "dataset.columns=[a,b,c]."
        )
    separator, place = best
    names = list(map(tidy, by_separator[separator][place]))
    names[0] = names[0].removeprefix("# ")  # As numpy.savetxt writes a header.
    below = [row for row in by_separator[separator][place + 1 :] if row]
    if separator == " " and names[0] == "#" and all(len(row) < len(names) for row in below):
        del names[0]
    # R's write.table leaves out the name of the rows' numbers.
    if below and all(_extent(row) == len(names) + 1 for row in below) and below[0][0] == "1":
        names.insert(0, "")
    return _header(head, separator, by_separator[separator], names, place, place + 1)


def _is_spaced_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first of the `rows` is a header whose cells are separated by spaces.

    Titles have spaces too. So there must be no other separator, and the next row must have as many
    cells, or one more for its number.
    """
    first, *below = rows
    following = next(filter(None, below), ())
    has_separator = any(mark in cell for cell in (*first, *following) for mark in ";|")
    has_commas = any("," in cell for cell in first)
    names = len(first) - 1 if first[0] == "#" else len(first)
    return not has_separator and not has_commas and len(following) in (names, names + 1)


def _without_header(
    source: object,
    head: Sequence[str],
    by_separator: dict[str, list[list[str]]],
    given: Sequence[Sequence[str]],
) -> Header:
    """The rows begin with the first line that has a cell for each name."""
    for names in given:
        for separator in "\t;|, ":
            rows = by_separator[separator]
            fitting = [place for place, row in enumerate(rows) if len(row) == len(names)]
            if fitting and 2 * len(fitting) > sum(map(bool, rows)):
                return _header(head, separator, rows, list(names), fitting[0], fitting[0])
    raise InputError(
        f"{source} has no header with the names in dataset.columns, and its rows do not have "
        f"{len(given[0])} cells, one for each."
    )


def _header(
    head: Sequence[str],
    separator: str,
    rows: list[list[str]],
    names: list[str],
    place: int,
    first_row: int,
) -> Header:
    width = max(map(len, rows[first_row:]), default=0)
    titles = sum(bool(_extent(row)) for row in rows[:place])
    is_spaced = separator == " " or f"{separator} " in head[place]
    return Header(separator, names + [""] * (width - len(names)), first_row, titles, is_spaced)


def _rows(head: Sequence[str], separator: str) -> list[list[str]]:
    """Splits each line into cells. A row that spans several lines is padded with empty rows."""
    lines = (" ".join(line.split()) if separator == " " else line for line in head)
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    try:
        for row in reader:
            rows += [row] + [[]] * (reader.line_num - len(rows) - 1)
    except csv.Error:  # A long line is one overlong cell, under the wrong separator.
        pass
    return rows


def _extent(row: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    return max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)


def _is_data(rows: Sequence[Sequence[str]], keys: Collection[str]) -> bool:
    """Whether the first of the `rows` is data, and not a header.

    Numbers alone do not show that, since columns may be named by years. The line must also have no
    wanted name, or just one that recurs below it as a value.
    """
    first, *below = rows
    numbers = [cell for cell in first if plain_number(cell, ".") or plain_number(cell, ",")]
    if not numbers or numbers[:2] == ["0", "1"]:  # As pandas names the columns of an array.
        return False
    named = [place for place, cell in enumerate(first) if name_key(cell) in keys]
    values = (row for row in below if row != first)
    if len(named) > 1:
        return False
    return not named or any(row[named[0] :][:1] == first[named[0] :][:1] for row in values)
