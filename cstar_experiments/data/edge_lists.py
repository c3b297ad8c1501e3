"""A graph on the sub-models, from a user's list of edges."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cstar_experiments.data.tables.cells import name_key, tidy
from cstar_experiments.data.tables.files import decoded
from cstar_experiments.errors import InputError

MAX_BYTES = 20_000_000
#: Headers as graph tools write them.
_HEADERS = ("source target", "from to", "src dst", "node1 node2", "u v", "i j", "a b")
#: numpy.savetxt writes 3 as 3.0…0e+00.
_NUMBER = re.compile(r"[0-9]{1,9}(\.[0-9]*)?([eE]\+?0?[0-9])?")
#: Matches a comment, but not a spreadsheet's error such as #N/A, or a name such as Ward #3.
_COMMENT = re.compile(r"^\s*#(?!N/A|[A-Z/0]+[!?]).*|\s#\s.*|^sep=.$")
#: An edge's two ends, and where it was read, for error messages.
Row = tuple[Sequence[Any], str]


def read_edges(path: Path, groups: Sequence[str]) -> list[list[int]]:
    """Reads a file with one edge per line, and returns the edges as `numbered_edges` does.

    Empty lines, comments after # and a header are skipped.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than an edge list may be: {MAX_BYTES:,} bytes.")
        lines = decoded(path, path.read_bytes()).splitlines()
        rows = [(_cells(line), f"{path}, line {n}") for n, line in enumerate(lines, 1)]
    except (OSError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read the edge list {path}: {cause}.") from error
    rows = [row for row in rows if row[0]]
    if rows and _is_header(rows[0][0], groups):
        del rows[0]
    if not rows:
        raise InputError(f"{path} lists no edge.")
    return numbered_edges(rows, groups)


def numbered_edges(rows: Iterable[Row], groups: Sequence[str]) -> list[list[int]]:
    """Returns the edges as sorted pairs of sub-models' numbers, without repeats or loops.

    So one graph has one hash, however it was listed. If there are `groups`, the ends in `rows` are
    groups' names, and otherwise numbers from 0.
    """
    loosely = [name_key(name) for name in groups]
    numbers = {key: loosely.index(key) for key in loosely if loosely.count(key) == 1}
    numbers |= {name: number for number, name in enumerate(groups)}

    def submodel(end: str, place: str) -> int:
        if groups and (number := numbers.get(end, numbers.get(name_key(end)))) is not None:
            return number
        if not groups and _NUMBER.fullmatch(end) and float(end).is_integer():
            return int(float(end))
        wanted = "a group with training rows" if groups else "a sub-model's number, counted from 0"
        raise InputError(f"{place}: '{end[:40]}' is not {wanted}.")

    edges = set()
    for ends, place in rows:
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise InputError(f"{place}: an edge is two sub-models, with no weight or other column.")
        edges.add(tuple(sorted(submodel(tidy(end), place) for end in ends)))
    return [list(edge) for edge in sorted(edges) if edge[0] != edge[1]]


def _cells(line: str) -> list[str]:
    """Splits a line into cells, and drops the `{}` that NetworkX writes for no attributes."""
    line = _COMMENT.sub("", line).strip().removesuffix("{}")
    separator = next((mark for mark in "\t;," if mark in line), " ")
    cells = next(csv.reader([line if separator != " " else tidy(line)], delimiter=separator), [])
    return [text for cell in cells if (text := tidy(cell).strip('"'))]


def _is_header(cells: Sequence[str], groups: Sequence[str]) -> bool:
    """Whether the first line is a header.

    If the ends are numbers, any words are a header. If they are names, only the usual headers
    count, since another word may be a misspelt group.
    """
    keys = list(map(name_key, cells))
    if groups:
        usual = any(set(keys) == set(header.split()) for header in _HEADERS)
        return usual and not set(map(name_key, groups)) & set(keys)
    return all(re.match(r"[^\W\d]", key) for key in keys)
