"""The verdicts on the paper's claims: a word for each, a plot, and the differences."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median_low

import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator, StrMethodFormatter

from cstar_experiments.records.record import Record
from cstar_experiments.reports.claims.evidence import CLAIMS, STEPS, Claim, Evidence
from cstar_experiments.reports.items import Cell, Estimate, Figure, Link, Report, Table
from cstar_experiments.reports.plots import COLOURS, plain
from cstar_experiments.reports.variants import CALIBRATED, TUNED, is_untuned, records_of
from cstar_experiments.reports.verdicts import NO_VERDICT, RULE, STEPS_RULE, interval, verdict

PROTOCOLS = ("paper", "fair")
LEFT_OUT = (
    "The intervals cover the training seed alone. They leave out the sampling of the test set, "
    "which all seeds share, and the search's one seed. None is corrected for their number."
)
#: A cell's one word for the verdicts that have several.
WORDS = {"no difference": "level", NO_VERDICT: "unreplicated"}
CELLS = (
    "A cell gives the verdict that a claim's comparisons share, or 'mixed', and the middle one of "
    "their mean differences. A positive one favours the claim. 'Level' means no difference. "
    "Comparisons with too few seeds count only where there are no others."
)

#: For each protocol: its name, its colour, and its offset within a row.
STYLES = {
    "paper": ("Paper protocol, calibrated", COLOURS[0], -0.17),
    "fair": ("Fair protocol, tuned", COLOURS[1], 0.17),
}
#: Accuracies differ by 0.001 to 0.6, so their axis is logarithmic past this.
LINEAR = 0.01
#: In rows: the room for a panel's title and axis.
MARGIN = 2.6
FOREST_NOTE = (
    "Right of the line favours the claim. A bar is a 95 % interval over seeds. Axes of accuracy "
    f"are linear within ±{LINEAR} and logarithmic outside."
)


def claims(records: Sequence[Record]) -> Iterator[Table | Figure]:
    """The table of verdicts, a forest plot, and a table of differences for each claim.

    The claims are about the paper's net, so pooled nets and other couplings are left out.
    """
    records = [r for r in records if not is_untuned(r) and "coupling" not in r.settings]
    records = [r for r in records if r.settings.get("algebra") != "real"]
    found = {}
    for claim in CLAIMS:
        own = [record for name in claim.experiments for record in records_of(name, records)]
        found[claim] = [one for one in claim.evidence(own) if one.differences]
    if not any(found.values()):
        return
    rows = [_verdicts(claim, found[claim]) for claim in CLAIMS]
    notes = [
        CELLS,
        RULE,
        LEFT_OUT,
        f"Paper protocol: {CALIBRATED[0].lower()}{CALIBRATED[1:]}",
        TUNED,
    ]
    yield Table("Verdicts", ["Claim", "Paper protocol", "Fair protocol", "Limits"], rows, notes)
    found = {claim: evidence for claim, evidence in found.items() if evidence}
    yield _forest(found)
    headers = ["Protocol", "Where", "Difference", "95 % from", "95 % to", "Verdict", "Limits"]
    for claim, evidence in found.items():
        notes = [f"The difference is {claim.measure}: mean ± sd over n seeds."]
        if claim.unit == STEPS:
            notes.append(STEPS_RULE)
        yield Table(claim.text, headers, [_row(claim, one) for one in evidence], notes)


def _verdicts(claim: Claim, evidence: Sequence[Evidence]) -> list[Cell]:
    """The claim, a word and a number for each protocol, and the limits of what those rest on."""
    row: list[Cell] = [claim.text]
    limits: dict[str, None] = {}
    for protocol in PROTOCOLS:
        own = [one for one in evidence if one.protocol == protocol]
        own = [one for one in own if interval(one.differences)] or own
        if not own:
            row.append("not run")
            continue
        word, *others = {verdict(one.differences, claim.margin) for one in own}
        middle = median_low(fmean(one.differences) for one in own)
        word = "mixed" if others else WORDS.get(word, word)
        text = f"{word}: {middle:+z{claim.style}}{claim.unit}"
        row.append(Link(text, f"claims.md#{claim.text.lower().replace(' ', '-')}"))
        for one in own:
            limits |= dict.fromkeys(one.limits)
            if one.variant.shared["scale"] != "paper":
                limits["reduced scale"] = None
    return [*row, "; ".join(limits)]


def _row(claim: Claim, evidence: Evidence) -> list[Cell]:
    """An interval's end keeps its sign when it rounds to zero, since the verdict turns on it."""
    differences = evidence.differences
    ends = interval(differences)
    return [
        evidence.protocol,
        evidence.place,
        Estimate.over_seeds(differences, f"z{claim.style}"),
        *((Estimate(end, style=claim.style) for end in ends) if ends else (None, None)),
        verdict(differences, claim.margin),
        "; ".join(evidence.limits),
    ]


def _forest(found: Mapping[Claim, Sequence[Evidence]]) -> Figure:
    """Every measured difference with its interval, under both protocols, in one plot."""
    rows = {claim: [*dict.fromkeys(one.place for one in own)] for claim, own in found.items()}
    # The claims about Tables 1 to 3 stand on the left.
    tables = [claim for claim in rows if claim.experiments[0] in ("table1", "table2", "table3")]
    columns = [own for own in (tables, [claim for claim in rows if claim not in tables]) if own]
    tallest = max(sum(len(rows[claim]) + MARGIN for claim in own) for own in columns)
    figure = matplotlib.figure.Figure(
        (6.5 * len(columns), 0.22 * tallest + 1), layout="constrained"
    )
    for part, own in zip(
        figure.subfigures(1, len(columns), squeeze=False)[0], columns, strict=True
    ):
        heights = [len(rows[claim]) for claim in own]
        panels = part.subplots(len(own), 1, squeeze=False, height_ratios=heights)
        for axes, claim in zip(panels.flat, own, strict=True):
            _panel(axes, claim, rows[claim], found[claim])
    keys = [Line2D([], [], color=c, marker="o", label=name) for name, c, _ in STYLES.values()]
    keys.append(Line2D([], [], color="grey", marker="o", mfc="w", ls="", label="Too few seeds"))
    if any(one.empty for own in found.values() for one in own):
        keys.append(Line2D([], [], color="grey", marker="x", ls="", label="An empty render"))
    figure.legend(handles=keys, loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    return Figure("Every difference, with its interval", figure, [FOREST_NOTE])


def _panel(axes: Axes, claim: Claim, places: list[str], evidence: Sequence[Evidence]) -> None:
    axes.axvline(0, color="black", linewidth=0.8)
    for one in (one for one in evidence if one.protocol in STYLES):
        _, colour, offset = STYLES[one.protocol]
        row, ends = places.index(one.place) + offset, interval(one.differences)
        axes.plot(ends or [], [row, row] if ends else [], color=colour)
        marker, fill = "x" if one.empty else "o", colour if ends else "w"
        axes.plot(fmean(one.differences), row, marker, color=colour, mfc=fill, markersize=5)
    if claim.unit:
        axes.locator_params("x", nbins=5)
    else:
        axes.set_xscale("symlog", linthresh=LINEAR)
        axes.set_xlim(-1, 1)
        axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    stand_in = ", stand-in data" if any("stand-in data" in e.limits for e in evidence) else ""
    title = f"{claim.text} ({claim.unit.strip() or 'accuracy'}{stand_in})"
    axes.set_title(title, fontsize=9, fontweight="bold", loc="right")
    axes.set_yticks(range(len(places)), [f"  {plain(place[:70])}" for place in places])
    axes.set_ylim(len(places) - 0.5, -0.5)
    axes.tick_params(labelsize=8, left=False)
    axes.grid(axis="y", color="0.92")
    axes.spines[["top", "right", "left"]].set_visible(False)


REPORTS = {"claims": Report(None, claims)}
