"""Writing reports to a folder: each one's files, and an index of them all."""

import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from cstar_experiments.records.record import Record
from cstar_experiments.reports.formats import as_csv, as_latex, as_markdown, markdown_text, section
from cstar_experiments.reports.items import Figure, Table

#: The folder that has a CSV file for each table.
SHEETS = "csv"
#: In a whole set of reports, those on one subject share a page.
PAGES = {
    "table3": ("table3", "figure1"),
    "table4": ("table4", "figure5", "figure9"),
    "table5": ("table5", "figure4", "figure8"),
    "pictures": ("figure2", "figure3", "figure6", "figure7"),
}
#: For the experiments that a row names: what the paper leaves open, and our choices.
CHOICES = {
    ("table1", "table2", "table3", "controls", "sensitivity"): (
        "Tables 1 to 3",
        "Weights of variance 4 / (inputs × d²), calibrated to the commutative MNIST and "
        "Fashion-MNIST cells of Table 1",
        "Loss terms averaged over outputs and batch and summed over sub-models, calibrated to "
        "Table 2",
        "Zero biases, added once; pixels in [0, 1]; slope 0.01; as much data as stays balanced; "
        "all sub-models step together, with no partial batch",
    ),
    ("table4", "set_sizes"): (
        "Table 4, Figures 5 and 9",
        "The feature CNN, trained on the training images; weights and biases from U(±1/√fan_in); "
        "the group net's loss and logits are means over the group; the equivariant DeepSet's layer",
    ),
    ("image2d", "figure7"): (
        "Figures 2, 3, 6 and 7",
        "Initialisation and loss reduction as in Table 1; a centre crop; one set of Gaussian "
        "frequencies; no output activation",
    ),
    ("table5",): (
        "Table 5, Figures 4 and 8",
        "Initialisation as in Table 1; 4 views × 32 rays a step; a learning rate that falls to a "
        "tenth; the penalty on the raw outputs",
    ),
}


def write(name: str, items: Sequence[Table | Figure], out: Path) -> list[Path]:
    """Writes one report to `out`. Returns the paths that it wrote.

    NAME.md, NAME.tex and NAME.csv each hold all the tables, and csv/NAME has a file for each table.
    The figures are NAME.png, NAME-2.png and so on.
    """
    out.mkdir(parents=True, exist_ok=True)
    sections, pictures = [], list[Path]()
    for item in items:
        if isinstance(item, Table):
            sections.append(as_markdown(item))
            continue
        suffix = item.content.suffix if isinstance(item.content, Path) else ".png"
        number = 1 + sum(path.suffix == suffix for path in pictures)
        pictures.append(out / f"{name}{f'-{number}' if number > 1 else ''}{suffix}")
        if isinstance(item.content, Path):
            shutil.copyfile(item.content, pictures[-1])
        else:
            item.content.savefig(pictures[-1], dpi=120)
        link = f"![{markdown_text(item.title)}]({pictures[-1].name})"
        sections.append(section(item.title, link, item.notes))
    texts = {out / f"{name}.md": "\n\n".join(sections) + "\n"}
    if tables := [item for item in items if isinstance(item, Table)]:
        texts[out / f"{name}.tex"] = "\n\n".join(map(as_latex, tables)) + "\n"
        texts[out / f"{name}.csv"] = as_csv(tables)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    return [*texts, *pictures, *_write_sheets(tables, out / SHEETS / name)]


def _sheet_names(tables: Sequence[Table]) -> list[str]:
    """A file name from each table's title. Repeated names are numbered from 2."""
    names, seen = [], Counter[str]()
    for table in tables:
        stem = "-".join(re.findall("[a-z0-9]+", table.title.lower()))[:100] or "table"
        seen[stem] += 1
        names.append(f"{stem}.csv" if seen[stem] == 1 else f"{stem}_{seen[stem]}.csv")
    return names


def _write_sheets(tables: Sequence[Table], folder: Path) -> list[Path]:
    for earlier in folder.glob("*.csv"):
        earlier.unlink()
    for name, table in zip(_sheet_names(tables), tables, strict=True):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(as_csv([table]), encoding="utf-8")
    return [folder] if tables else []


def write_all(
    reports: Mapping[str, Sequence[Table | Figure]], records: Sequence[Record], out: Path
) -> Path:
    """Writes each report's items under its name, and then an index, whose path is returned."""
    for name, items in reports.items():
        write(name, items, out)
    pages = {name: [name] for name in reports}
    for page, names in PAGES.items():
        if parts := [name for name in names if pages.pop(name, None)]:
            files = [out / f"{name}.md" for name in parts]
            text = "\n".join(file.read_text("utf-8") for file in files)
            for file in files:
                file.unlink()
            (out / f"{page}.md").write_text(text, encoding="utf-8")
            pages[page] = parts
    index = out / "README.md"
    index.write_text(_index(reports, pages, records), encoding="utf-8")
    return index


def _index(
    reports: Mapping[str, Sequence[Table | Figure]],
    pages: Mapping[str, Sequence[str]],
    records: Sequence[Record],
) -> str:
    """Markdown with the verdicts, a link to each page, and the choices behind the results."""

    def order(name: str) -> tuple[bool, ...]:
        kinds = ("claims", r"table\d", "pictures", "controls", "sensitivity", "(?!search).*")
        return tuple(not re.fullmatch(kind, name) for kind in kinds)

    parts = ["# Results", "Made from the run records by `cstar-report all`."]
    if "claims" in reports:
        parts.append("## The paper's claims")
        for item in reports["claims"][:2]:
            shown = section(item.title, f"![{item.title}](claims.png)", item.notes)
            parts.append(as_markdown(item) if isinstance(item, Table) else shown)
    lines = [_index_row(page, pages[page], reports) for page in sorted(sorted(pages), key=order)]
    parts += [
        "## Reports",
        "`cstar-report NAME` makes each, and a make target of that name also trains it. Where a "
        "title names a scale or a protocol, add it, as in `SCALE=laptop PROTOCOL=fair`. Each table "
        f"is also one file in `{SHEETS}/NAME`, and `NAME.tex` has them all.",
        "\n".join(["| Page | Begins with | Reports |", "| --- | --- | --- |", *lines]),
    ]
    present = {record.config["experiment"] for record in records}
    if rows := [row for experiments, row in CHOICES.items() if present.intersection(experiments)]:
        parts.append("## Our choices, where the paper leaves one open")
        parts += [section(results, "", choices) for results, *choices in rows]
    return "\n\n".join(parts) + "\n"


def _index_row(
    page: str, names: Sequence[str], reports: Mapping[str, Sequence[Table | Figure]]
) -> str:
    link, title = f"[{markdown_text(page)}]({quote(page)}.md)", reports[names[0]][0].title
    return f"| {link} | {markdown_text(title)} | {markdown_text(', '.join(names))} |"
