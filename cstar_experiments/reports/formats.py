"""A table as plain text, Markdown, LaTeX and CSV. Whatever text it holds stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import Any

from tabulate import tabulate

from cstar_experiments.records.frames import printable
from cstar_experiments.reports.items import Estimate, Table
from cstar_experiments.reports.latex import latex_text


def as_text(table: Table) -> str:
    body = _tabulated(table, "simple", _one_line)
    return "\n".join([table.title, "", body, "", *table.notes]).rstrip()


def as_markdown(table: Table) -> str:
    return section(table.title, _tabulated(table, "github", markdown_text), table.notes)


def section(title: str, body: str, notes: Sequence[str]) -> str:
    """A Markdown heading and notes around `body`, which is Markdown already."""
    lines = "\n".join(f"- {markdown_text(note)}" for note in notes)
    return f"### {markdown_text(title)}\n\n{body}\n\n{lines}".rstrip()


def markdown_text(text: str) -> str:
    # Between two letters, an underscore is not emphasis.
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def as_latex(table: Table) -> str:
    notes = r"\par ".join(map(_latex_text, table.notes))
    return "\n".join(
        [
            r"\begin{table}\centering\small",
            rf"\caption{{{_latex_text(table.title)}}}",
            _tabulated(table, "latex_raw", _latex_text),
            rf"\par\smallskip{{\footnotesize\raggedright {notes}\par}}",
            r"\end{table}",
        ]
    )


def as_csv(tables: Sequence[Table]) -> str:
    """All tables in one sheet: the first column names the table, and the last holds its notes."""
    rows = []
    for table in tables:
        for row in table.rows:
            fields: dict[str, Any] = {"table": table.title}
            for header, cell in zip(_unique(table.headers), row, strict=True):
                fields[header] = cell
                if isinstance(cell, Estimate):
                    parts = {"": cell.value, " sd": cell.spread, " n": cell.count}
                    fields |= {header + suffix: part for suffix, part in parts.items()}
            rows.append(fields | {"notes": " ".join(table.notes)})
    names = list(dict.fromkeys(name for row in rows for name in row if name != "notes"))
    filled = {name for row in rows for name, value in row.items() if value is not None}
    names = [n for n in names if n in filled or not n.endswith((" sd", " n"))] + ["notes"]
    sheet = io.StringIO()
    lines: list[Sequence[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
    csv.writer(sheet, lineterminator="\n").writerows(map(_csv_field, line) for line in lines)
    return sheet.getvalue()


def _unique(headers: Sequence[str]) -> list[str]:
    """A repeated header, such as Paper, takes on the last one before it that is not."""
    names, owner = [], ""
    headers = list(map(str, headers))  # A setting's value may be a number.
    for header in headers:
        repeated = headers.count(header) > 1
        owner = owner if repeated else header
        names.append(f"{owner} {header.lower()}" if repeated else header)
    return names


def _csv_field(value: Any) -> Any:
    if isinstance(value, str) and re.match(r"\s*[=+\-@]", value):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return f"{value:.8g}" if isinstance(value, float) else printable(value)


def _tabulated(table: Table, style: str, escape: Callable[[str], str]) -> str:
    rows = [["" if cell is None else escape(str(cell)) for cell in row] for row in table.rows]
    return tabulate(rows, list(map(escape, table.headers)), style, disable_numparse=True)


def _latex_text(text: str) -> str:
    return latex_text(_one_line(text))


def _one_line(text: str) -> str:
    return " ".join(printable(str(text)).split())
