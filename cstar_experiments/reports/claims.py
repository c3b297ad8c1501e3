"""The verdicts on the paper's claims: a sentence for each, a plot, and the differences."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from cstar_experiments.records.record import Record
from cstar_experiments.reports.evidence import CLAIMS, Claim, Evidence
from cstar_experiments.reports.forest import forest
from cstar_experiments.reports.items import Cell, Estimate, Figure, Report, Table
from cstar_experiments.reports.paper import DATASETS
from cstar_experiments.reports.sooner import DEFINITION
from cstar_experiments.reports.variants import CALIBRATED, TUNED, is_untuned, records_of
from cstar_experiments.reports.verdicts import NO_VERDICT, RULE, interval, verdict

PROTOCOLS = ("paper", "fair")
LEFT_OUT = (
    "The intervals cover the training seed alone. They leave out the sampling of the test set, "
    "which all seeds share, and the search's one seed. None is corrected for their number."
)
#: How a sentence introduces the comparisons with each verdict.
WORDS = {
    "holds": "holds",
    "reversed": "is reversed",
    "no difference": "shows no difference",
    "unclear": "is unclear",
    NO_VERDICT: "has too few seeds",
}
#: A sentence gives up to so many differences with one verdict, and else their range.
MOST_SIZES = 3
#: It names up to so many places, and else counts the comparisons.
MOST_PLACES = 6
SUBMODELS = re.compile(r"(?<=, d = )(\d+)(?!\d| against)")


def claims(records: Sequence[Record]) -> Iterator[Table | Figure]:
    """The claims are about the paper's net, so no other coupling is evidence."""
    records = [r for r in records if not is_untuned(r) and "coupling" not in r.settings]
    found = {}
    for claim in CLAIMS:
        own = [record for name in claim.experiments for record in records_of(name, records)]
        found[claim] = [one for one in claim.evidence(own) if one.differences]
    if not any(found.values()):
        return
    rows = [[c.text, *(_sentence(c, found[c], protocol) for protocol in PROTOCOLS)] for c in CLAIMS]
    notes = [
        "The figures are mean differences. A positive one favours the claim.",
        RULE,
        LEFT_OUT,
        f"Paper protocol: {CALIBRATED[0].lower()}{CALIBRATED[1:]}",
        TUNED,
    ]
    yield Table("Verdicts", ["Claim", "Paper protocol", "Fair protocol"], rows, notes)
    found = {claim: evidence for claim, evidence in found.items() if evidence}
    yield forest(found)
    headers = ["Protocol", "Where", "Difference", "95 % from", "95 % to", "Verdict", "Limits"]
    for claim, evidence in found.items():
        notes = [f"The difference is {claim.measure}: mean ± sd over n seeds."]
        notes += [DEFINITION] * (not claim.margin)
        yield Table(claim.text, headers, [_row(claim, one) for one in evidence], notes)


def _sentence(claim: Claim, evidence: Sequence[Evidence], protocol: str) -> str:
    if not (own := [one for one in evidence if one.protocol == protocol]):
        return "Not run."
    groups = defaultdict(list)
    for one in own:
        groups[verdict(one.differences, claim.margin)].append(one)
    clauses = [f"{words} {_where(claim, groups[v])}" for v, words in WORDS.items() if groups[v]]
    stand_in = any("stand-in data" in one.limits for one in own)
    return f"{'On stand-in data, it' if stand_in else 'It'} {'; it '.join(clauses)}."


def _where(claim: Claim, group: Sequence[Evidence]) -> str:
    def size(one: Evidence) -> str:
        empty = ", which an empty render decides" * one.empty
        return f"{fmean(one.differences):+z{claim.style}}{claim.unit}{empty}"

    if len(group) <= MOST_SIZES:
        return "for " + " and ".join(f"{one.place} ({size(one)})" for one in group)
    least, *_, most = sorted(group, key=lambda one: fmean(one.differences))
    if len(places := _places(group)) <= MOST_PLACES:
        return f"for {' and '.join(places)}, by {size(least)} to {size(most)}"
    reduced = sum(one.variant.shared["scale"] != "paper" for one in group)
    scale = f", {reduced} of them at reduced scale" * bool(reduced)
    return f"in {len(group)} comparisons{scale} ({size(least)} to {size(most)})"


def _places(group: Sequence[Evidence]) -> list[str]:
    """Those that differ only in d are named together, and so are the paper's three data sets."""
    counts = defaultdict(list)
    for one in group:
        before, d, after = [*SUBMODELS.split(one.place, maxsplit=1), "", ""][:3]
        counts[before, after].append(d)
    places = [before + ", ".join(ds) + after for (before, after), ds in counts.items()]
    for rest in [place.removeprefix("MNIST") for place in places]:
        if (three := {name + rest for name in DATASETS.values()}) <= set(places):
            named = (f"all three data sets{rest}" if one in three else one for one in places)
            places = list(dict.fromkeys(named))
    return places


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


REPORTS = {"claims": Report(None, claims)}
