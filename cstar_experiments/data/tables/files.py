"""From CSV, TSV and Parquet files, and from frames, to a `Table` of their data rows."""

import codecs
import csv
import gzip
import io
import math
import re
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from charset_normalizer import from_bytes

from cstar_experiments.data.naming import listed, number_of
from cstar_experiments.data.tables.cells import (
    VERSION,
    Table,
    name_key,
    plain_number,
    tidy,
    written,
)
from cstar_experiments.data.tables.headers import Header, find_header
from cstar_experiments.errors import InputError
from cstar_experiments.memory import require

MAX_ROWS, MAX_COLUMNS, MAX_CELLS, MAX_BYTES = 10_000_000, 10_000, 200_000_000, 2_000_000_000
TEXT_SUFFIXES, PARQUET_SUFFIXES = (".csv", ".tsv", ".tab"), (".parquet", ".pq")
#: These are tables only where the user names the file itself, or the file names a split.
PLAIN_SUFFIXES = (".txt", ".data", ".dat")
#: The header, the separator and the decimal mark are inferred from this many rows.
_SAMPLE_ROWS = 1000
#: The memory that pandas needs for a cell of text, measured on short numbers.
_BYTES_PER_CELL = 50

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


class Reading(NamedTuple):
    """What is known of a table beforehand."""

    #: Names of columns, by any of which the header is recognised.
    wanted: Collection[str] = ()
    #: Columns that hold no measurements, and are left out when the decimal mark is inferred.
    text: Collection[str] = ()
    #: Lists of column names for a file without a header. The list that fits its width is used.
    headers: Sequence[Sequence[str]] = ()
    decimal: str | None = None
    #: The training table's decimal mark, for one that leaves its own in doubt.
    usual_decimal: str = ""
    encoding: str | None = None
    missing: Collection[str] | None = None
    version: int = VERSION


def is_table(path: Path) -> bool:
    """Whether the suffix is that of a table, gzipped or not."""
    return path.name.lower().removesuffix(".gz").endswith(TEXT_SUFFIXES + PARQUET_SUFFIXES)


def may_be_table(path: Path) -> bool:
    """As `is_table`, but also true for plain text such as `.txt`."""
    return is_table(path) or path.name.lower().removesuffix(".gz").endswith(PLAIN_SUFFIXES)


def check_size(source: object, rows: int, columns: int, what: str = "columns") -> None:
    """Raises an `InputError` for a table beyond the limits on rows, columns or cells."""
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has {rows:,} rows and {columns:,} {what}. The limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} {what} and {MAX_CELLS:,} cells."
        )


def read_table(path: Path, reading: Reading) -> Table:
    """Reads a file's rows, without titles and blank lines. There is at least one.

    The separator, the header and the decimal mark are inferred, with the help of `reading`.
    """
    try:
        parquet = path.suffix.lower() in PARQUET_SUFFIXES
        table = _read_parquet(path, reading) if parquet else _read_delimited(path, reading)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, EOFError, csv.Error, zlib.error) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        if unclosed := re.search(r"inside string starting at row (\d+)", cause):
            cause = f"a quotation mark in row {int(unclosed[1]) + 1} is never closed"
        raise InputError(f"Cannot read the table {path}: {cause.rstrip('.')}.") from error
    if not len(table):
        raise InputError(f"{path} has no rows below its header.")
    return table


def from_frame(source: object, frame: Any, reading: Reading, first_row: int = 0) -> Table:
    """Wraps a pandas frame, whose named index becomes columns. Rows count from `first_row`."""
    index = [tidy(name) for name in frame.index.names if name is not None]
    frame = frame.reset_index(drop=not index, allow_duplicates=True)
    frame.columns = _distinct_names(source, list(map(tidy, frame.columns)))
    frame.index += first_row
    return replace(_with_decimal_mark(source, frame, reading), index=index)


def _read_parquet(path: Path, reading: Reading) -> Table:
    import pandas
    from pyarrow.parquet import read_metadata

    stored = read_metadata(path)
    check_size(path, stored.num_rows, stored.num_columns)
    return from_frame(path, pandas.read_parquet(path), reading, first_row=1)


def _read_delimited(path: Path, reading: Reading) -> Table:
    import pandas

    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if path.stat().st_size > MAX_BYTES or len(stored := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"{path} is too large. The limit for text is {MAX_BYTES:,} bytes.")
    lines = decoded(path, stored, reading.encoding).removesuffix("\n").split("\n")
    header = find_header(path, lines[:_SAMPLE_ROWS], reading.wanted, reading.headers)
    check_size(path, len(lines) - header.lines, len(header.names))
    names = _distinct_names(path, header.names)
    require(_BYTES_PER_CELL * len(lines) * len(names), f"The cells of {path}", "Save it as Parquet")
    # Blank lines stand for those above the rows, so that pandas' errors name the file's lines.
    # There is at least one, since pandas would cut a first row that is too long.
    frame = pandas.read_csv(
        io.BytesIO("\n".join([""] * max(header.lines, 1) + lines[header.lines :] + [""]).encode()),
        sep=r"\s+" if header.separator == " " else header.separator,
        names=names,
        index_col=False,
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    ).iloc[max(header.lines, 1) :]
    frame.index = _line_numbers(path, frame, header, len(lines))
    if len(names) > 1:  # In a single column, a blank line is an empty cell.
        frame = frame.loc[[bool(lines[number - 1].strip(" ")) for number in frame.index]]
    table = _with_decimal_mark(path, _within_header(path, frame, header), reading, header.separator)
    if header.titles:
        table.remarks = [f"ignored {number_of(header.titles, 'line')} above the header"]
    return table


def _line_numbers(path: Path, frame: Any, header: Header, lines: int) -> np.ndarray:
    """The line on which each row begins. Refuses a quoted cell that has swallowed rows."""
    breaks = np.zeros(len(frame), int)
    if header.lines + len(frame) < lines:
        breaks = np.sum([frame[name].str.count("\n") for name in frame], axis=0, dtype=int)
    numbers = header.lines + 1 + np.arange(len(frame)) + breaks.cumsum() - breaks
    for row in np.flatnonzero(breaks):
        cell = max(frame.iloc[row], key=lambda cell: cell.count("\n"))
        rows_within = max(1, len(list(filter(None, cell.split("\n")))) - 2)
        # Prose has a space after a comma, and rows have none, unless the header has too.
        mark = re.escape(header.separator) + ("" if header.is_spaced else "(?! )")
        if len(re.findall(mark, cell)) >= rows_within * (header.named - 1):
            raise InputError(
                f"{path}: the quotation mark in line {numbers[row]} is closed only in line "
                f"{numbers[row] + breaks[row]}, which makes one cell of the rows between. Remove "
                "both, or double them within a quoted cell."
            )
    return numbers


def _within_header(path: Path, frame: Any, header: Header) -> Any:
    """Without the empty columns that spreadsheets add. Refuses rows whose cells have shifted."""
    last, is_filled = frame.columns[-1], frame.iloc[:, -1].str.strip() != ""
    if header.separator == " " and not is_filled.all():
        raise InputError(
            f"{path}, row {is_filled.idxmin()}: spaces separate the cells, and this row has "
            "fewer than others. Mark empty cells with NA, and put quotes round those that hold "
            "a space."
        )
    if last == _unnamed(len(frame.columns) - 1) and is_filled.any():
        raise InputError(
            f"{path}, row {is_filled.idxmax()}: there are more cells than the header has names. "
            "Name the column, or put quotes round cells that hold the separator."
        )
    unnamed = [name for place, name in enumerate(frame.columns) if name == _unnamed(place)]
    return frame.drop(columns=[name for name in unnamed if (frame[name] == "").all()])


def _unnamed(place: int) -> str:
    """What pandas calls a column without a name."""
    return f"Unnamed: {place}"


def _distinct_names(source: object, names: Sequence[str]) -> list[str]:
    names = [name or _unnamed(place) for place, name in enumerate(names)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source} has several columns called {listed(twice)}. Its header must give each a "
            "name of its own."
        )
    return names


def _with_decimal_mark(source: object, frame: Any, reading: Reading, separator: str = ",") -> Table:
    """Wraps `frame` in a `Table`, with the decimal mark that most unambiguous numbers use."""
    table = Table(source, frame, "", reading.missing, reading.version)
    if reading.decimal:
        return replace(table, decimal={"point": ".", "comma": ","}[reading.decimal])
    votes, doubtful, text = Counter[str](), [], set(map(name_key, reading.text))
    for name, column in frame[:_SAMPLE_ROWS].items():
        cells = {cell for cell in column if isinstance(cell, str) and name_key(name) not in text}
        for cell in sorted(cell for cell in cells if "." in cell or "," in cell)[-100:]:
            point, comma = plain_number(cell, "."), plain_number(cell, ",")
            if (point is None) != (comma is None):
                votes["," if point is None else "."] += 1
            elif point != comma and ("," in cell or separator == ";"):
                doubtful.append(cell)
    if votes:
        return replace(table, decimal=max(".,", key=votes.__getitem__))
    if doubtful and not reading.usual_decimal:
        raise InputError(
            f"In {source}, '{doubtful[0]}' may have a decimal mark or a mark of thousands. Say "
            "which mark is the decimal one, with dataset.decimal=point or dataset.decimal=comma."
        )
    return replace(table, decimal=reading.usual_decimal if doubtful else "")


def without_footer(table: Table) -> Table:
    """Drops a spreadsheet's empty rows, and the footnotes and totals below its data."""
    frame = table.frame
    is_bare = np.ones(len(frame), bool)  # Nothing stands beyond its first cell.
    for name in frame.columns[1:]:
        is_bare[is_bare] = _is_blank(frame[name][is_bare])
    kept = ~(is_bare & _is_blank(frame.iloc[:, 0]))
    if len(frame.columns) > 2:
        at_foot = np.logical_and.accumulate(is_bare[::-1])[::-1]
        if notes := int((kept & at_foot).sum()):
            remark = f"ignored {number_of(notes, 'line')} below the rows"
            table, kept = replace(table, remarks=[*table.remarks, remark]), kept & ~at_foot
    if not kept.any():
        raise InputError(f"{table.source} has no rows below its header.")
    return without_totals(table if kept.all() else table.taken(kept))


def _is_blank(column: Any) -> np.ndarray:
    return (column.isna() | (column.astype(str).str.strip() == "")).to_numpy(bool)


def without_totals(table: Table, labelled_only: bool = False) -> Table:
    """Drops the last row if it holds the totals or means of the others.

    A word such as "sum" may be a category, so the numbers have to confirm it. With `labelled_only`,
    such a word is required too.
    """
    if len(table) < 4:
        return table
    last = table.frame.iloc[-1]
    labels = [name for name, cell in last.items() if _TOTAL.fullmatch(written(cell))]
    if labelled_only and not labels:
        return table
    # For each number in the last row: that, and the numbers above it.
    pairs, has_word_among_numbers = [], False
    for name in last.index:
        if not isinstance(last[name], str | float | int | np.number):
            continue
        values = table.cells(name).by_row
        above = values[:-1][np.isfinite(values[:-1])]
        if name in labels and 2 * len(above) > len(table):
            has_word_among_numbers = True
        if np.isfinite(values[-1]) and len(above) > 1:
            pairs.append((values[-1], above))
    new = [(number, above) for number, above in pairs if number not in above]
    sums = sum(np.isclose(above.sum(), number, rtol=1e-4) for number, above in new)
    means = sum(np.isclose(above.mean(), number, rtol=1e-3) for number, above in new)
    outliers = sum(number - above.max() > np.ptp(above) > 0 for number, above in new)
    if labels:
        is_total = has_word_among_numbers or sums > 0 or max(means, outliers) > len(pairs) / 2
    else:
        is_total = sums > max(1, len(pairs) / 2)
    if not is_total:
        return table
    remark = f"ignored the totals in row {last.name}"
    return replace(table, frame=table.frame.iloc[:-1], remarks=[*table.remarks, remark])


def decoded(source: object, stored: bytes, encoding: str | None = None) -> str:
    """Decodes a file's bytes as UTF-8, UTF-16 or else `encoding`, and normalises its line ends.

    `encoding` defaults to Windows-1252, which free detection confuses with similar code pages.
    """
    encodings = ["utf_8", "utf_16", codecs.lookup(encoding or "cp1252").name]
    # By plausibility alone, a short file in UTF-8 may pass for another encoding, or for none.
    matches = from_bytes(stored, threshold=math.inf, cp_isolation=encodings)
    match = min(matches, key=lambda one: not one.encoding.startswith("utf"), default=None)
    if match is None:
        raise InputError(
            f"{source} is not text in UTF-8, UTF-16 or {encodings[-1]}. Save it as CSV UTF-8, or "
            "name its encoding with dataset.encoding."
        )
    if "\0" in (text := str(match)):
        raise InputError(f"{source} holds NUL characters, so it is damaged, or is not text.")
    return re.sub(r"\r\r?\n|\r", "\n", text.removeprefix("\ufeff"))
