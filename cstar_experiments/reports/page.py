"""The index of all reports: the verdicts, their plot, and links."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from cstar_experiments.records.record import Record
from cstar_experiments.reports.formats import as_markdown, markdown_text, section
from cstar_experiments.reports.items import Figure, Table
from cstar_experiments.reports.writing import SHEETS

#: For the experiments that a row names: what the paper leaves open, and our choices.
CHOICES = {
    ("table1", "table2", "table3", "controls", "sensitivity"): (
        "Tables 1 to 3",
        "Weights of variance 4 / (inputs × d²), calibrated to the commutative MNIST and "
        "Fashion-MNIST cells of Table 1. Loss terms averaged over outputs and batch and summed "
        "over sub-models, calibrated to Table 2. Zero biases, added once; pixels in [0, 1]; slope "
        "0.01; as much data as stays balanced; all sub-models step together, with no partial batch",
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
        "Initialisation as in Table 1; 4 views × 32 rays a step; a rate that falls to a tenth; the "
        "penalty on the raw outputs",
    ),
}


def page(reports: Mapping[str, Sequence[Table | Figure]], records: Sequence[Record]) -> str:
    """`reports` holds each report's items, by name."""

    def order(name: str) -> tuple[bool, ...]:
        kinds = ("claims", r"table\d", r"figure[2-9]", "controls", "sensitivity", "(?!search).*")
        return tuple(not re.fullmatch(kind, name) for kind in kinds)

    parts = ["# Results", "Made from the run records by `cstar-report all`."]
    if "claims" in reports:
        parts.append("## The paper's claims")
        for item in reports["claims"][:2]:
            shown = section(item.title, f"![{item.title}](claims.png)", item.notes)
            parts.append(as_markdown(item) if isinstance(item, Table) else shown)
    lines = [_line(name, reports[name]) for name in sorted(sorted(reports), key=order)]
    parts += [
        "## Reports",
        "`cstar-report NAME` makes each, and a make target of that name also trains it. Where a "
        "title names a scale or a protocol, add it, as in `SCALE=laptop PROTOCOL=fair`. Each table "
        f"is also one file in `{SHEETS}/NAME`, and `NAME.tex` has them all.",
        "\n".join(
            ["| Name | Begins with | Tables | Figures |", "| --- | --- | --- | --- |", *lines]
        ),
    ]
    present = {record.config["experiment"] for record in records}
    if rows := [row for experiments, row in CHOICES.items() if present.intersection(experiments)]:
        table = Table("What the paper leaves open", ["Results", "Our choices"], rows)
        parts += ["## Choices", as_markdown(table)]
    return "\n\n".join(parts) + "\n"


def _line(name: str, items: Sequence[Table | Figure]) -> str:
    tables = sum(isinstance(item, Table) for item in items)
    link = f"[{markdown_text(name)}]({quote(name)}.md)"
    return f"| {link} | {markdown_text(items[0].title)} | {tables} | {len(items) - tables} |"
