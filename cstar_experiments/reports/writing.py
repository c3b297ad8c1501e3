"""A report's files."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from cstar_experiments.reports import formats
from cstar_experiments.reports.items import Figure, Table

SHEETS = "csv"


def write(name: str, items: Sequence[Table | Figure], out: Path) -> tuple[str, list[Path]]:
    """Writes NAME.md, .tex and .csv, each with all tables; NAME.png, NAME-2.png and so on; and
    for each table a file in csv/NAME.

    Returns the Markdown and the files.
    """
    out.mkdir(parents=True, exist_ok=True)
    sections, pictures = [], list[Path]()
    for item in items:
        if isinstance(item, Table):
            sections.append(formats.as_markdown(item))
            continue
        suffix = item.content.suffix if isinstance(item.content, Path) else ".png"
        number = 1 + sum(path.suffix == suffix for path in pictures)
        pictures.append(out / f"{name}{f'-{number}' if number > 1 else ''}{suffix}")
        if isinstance(item.content, Path):
            shutil.copyfile(item.content, pictures[-1])
        else:
            item.content.savefig(pictures[-1], dpi=120)
        link = f"![{formats.markdown_text(item.title)}]({pictures[-1].name})"
        sections.append(formats.section(item.title, link, item.notes))
    markdown = "\n\n".join(sections) + "\n"
    texts = {out / f"{name}.md": markdown}
    if tables := [item for item in items if isinstance(item, Table)]:
        texts[out / f"{name}.tex"] = "\n\n".join(map(formats.as_latex, tables)) + "\n"
        texts[out / f"{name}.csv"] = formats.as_csv(tables)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    return markdown, [*texts, *pictures, *_write_sheets(tables, out / SHEETS / name)]


def sheet_names(tables: Sequence[Table]) -> list[str]:
    """After their titles."""
    stems = ["-".join(re.findall("[a-z0-9]+", t.title.lower()))[:100] or "table" for t in tables]
    counts = [stems[:at].count(stem) for at, stem in enumerate(stems)]
    return [f"{stem}{f'_{n + 1}' * bool(n)}.csv" for stem, n in zip(stems, counts, strict=True)]


def _write_sheets(tables: Sequence[Table], folder: Path) -> list[Path]:
    for earlier in folder.glob("*.csv"):
        earlier.unlink()
    for name, table in zip(sheet_names(tables), tables, strict=True):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(formats.as_csv([table]), encoding="utf-8")
    return [folder] * bool(tables)
