"""A table as plain text, Markdown, LaTeX and CSV, with its text escaped for each."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from cstar_experiments.records.frames import printable
from cstar_experiments.reports.items import Cell, Estimate, Figure, Link, Table

# The tables from which `_LATEX` gives the LaTeX for each special character.
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega"
)
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_SIGNS = "pm times cdot surd leq geq approx neq infty to"
_MATHS = {
    **dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", _GREEK.split(), strict=True)),
    **dict(zip("ΓΔΘΛΞΠΣΥΦΨΩ", _CAPITALS.split(), strict=True)),
    **dict(zip("±×·√≤≥≈≠∞→", _SIGNS.split(), strict=True)),
}
_LETTERS = dict(
    zip("ßæÆøØłŁœŒı", ["ss", "ae", "AE", "o", "O", "l", "L", "oe", "OE", "i"], strict=True)
)
_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_MARKS, "`'^~=u.\"rHvc", strict=True))
_LATEX = {
    **LATEX_ESCAPE_RULES,
    # After \\ or a rule, LaTeX would read [ as an option and * as a star; | prints as a dash.
    **{"[": "{[}", "*": "{*}", "|": r"\textbar{}"},
    **{sign: rf"$\{name}$" for sign, name in _MATHS.items()},
    **{letter: rf"{{\{name}}}" for letter, name in _LETTERS.items()},
    **{"ο": "o", "−": "$-$", "–": "--", "—": "---", "…": r"\dots{}", "°": r"$^\circ$"},
    **{"²": "$^2$", "³": "$^3$", "‘": "`", "’": "'", "“": "``", "”": "''"},
}


def as_text(table: Table) -> str:
    body = _tabulated(table, "simple", _one_line)
    return "\n".join([table.title, "", body, "", *table.notes]).rstrip()


def as_caption(figure: Figure) -> str:
    """What a terminal shows in place of a figure."""
    return "\n".join([f"Figure: {figure.title}", *figure.notes])


def as_markdown(table: Table) -> str:
    return section(table.title, _tabulated(table, "github", markdown_text), table.notes)


def section(title: str, body: str, notes: Sequence[str]) -> str:
    """A Markdown heading and notes around `body`, which is Markdown already."""
    lines = "\n".join(f"- {markdown_text(note)}" for note in notes)
    return "\n\n".join(filter(None, [f"### {markdown_text(title)}", body, lines]))


def markdown_text(text: str) -> str:
    """`text` on one line, escaped so that Markdown shows it literally."""
    # Between two letters, an underscore is not emphasis.
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def as_latex(table: Table) -> str:
    notes = r"\par ".join(map(latex_text, table.notes))
    return "\n".join(
        [
            r"\begin{table}\centering\small",
            rf"\caption{{{latex_text(table.title)}}}",
            _tabulated(table, "latex_raw", latex_text),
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
    """Column names for CSV. A repeated header is prefixed by the last unique one before it."""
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
    def shown(cell: Cell) -> str:
        text = "" if cell is None else escape(str(cell))
        return f"[{text}]({cell.target})" if style == "github" and isinstance(cell, Link) else text

    rows = [list(map(shown, row)) for row in table.rows]
    return tabulate(rows, list(map(escape, table.headers)), style, disable_numparse=True)


def _one_line(text: str) -> str:
    return " ".join(printable(str(text)).split())


def latex_text(text: str) -> str:
    r"""`text` as one line of ASCII that every LaTeX engine compiles, with no package.

    A character that the standard fonts lack is written as its code point.

    >>> print(latex_text("ε-café 猫"))
    $\varepsilon$-caf\'{e} (U+732B)
    """
    return "".join(map(_latex_character, unicodedata.normalize("NFC", _one_line(text))))


def _latex_character(character: str) -> str:
    if character in _LATEX or " " <= character <= "~":
        return _LATEX.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"(U+{ord(character):04X})"
