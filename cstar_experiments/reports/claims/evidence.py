"""The paper's claims, and the measured differences that bear on each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple

from cstar_experiments.records.record import Record
from cstar_experiments.reports.experiments.classification import (
    accuracies,
    table1_variants,
    table2_width,
    table3_variants,
)
from cstar_experiments.reports.experiments.digit_sums import FIGURE_SETS, MODELS, table4_variants
from cstar_experiments.reports.experiments.representations import split_controls
from cstar_experiments.reports.items import paired
from cstar_experiments.reports.pivot import DATASETS
from cstar_experiments.reports.variants import Variant, variants
from cstar_experiments.reports.verdicts import ACCURACY, DECIBELS, FEWEST_SEEDS, steps_saved

#: The paper's claim about little data rests on training sets up to this many.
FEW_SETS = 5000
PAPER_WIDTH = 128
#: Parameter counts within this factor are equal. Those of the paper's Table 2 differ by 1.03.
ALIKE = 1.1
#: The unit of the claims about speed.
STEPS = " steps"

Measure = Callable[[Record, Record], float]


class Evidence(NamedTuple):
    """One comparison of two nets that bears on a claim. `where` names its data set and size."""

    variant: Variant
    where: str
    #: One for each seed. A positive one favours the claim.
    differences: list[float]
    #: Whether a render in one of its runs is all background.
    empty: bool = False

    @property
    def protocol(self) -> str:
        return self.variant.shared["protocol"]

    @property
    def place(self) -> str:
        """`where`, followed by its variant's distinct settings and any reduced scale."""
        shared = {"scale": self.variant.shared["scale"]}
        own = {k: v for k, v in self.variant.distinct.items() if (k, v) != ("lr", 1e-3)}
        return replace(self.variant, shared=shared, distinct=own).title(self.where)

    @property
    def limits(self) -> list[str]:
        """Reasons to doubt this comparison."""
        notes = [note.lower() for record in self.variant.records for note in record.notes]
        limits = []
        if any("stand-in" in note for note in notes):
            limits.append("stand-in data")
        if self.empty:
            limits.append("an empty render decides it")
        return limits


class Claim(NamedTuple):
    """A claim of the paper, and the function that finds its evidence in its experiments' runs."""

    text: str
    experiments: tuple[str, ...]
    #: What the differences are, in words.
    measure: str
    evidence: Callable[[Sequence[Record]], Iterator[Evidence]]
    #: Differences within this count as none.
    margin: float = ACCURACY
    style: str = ".3f"
    unit: str = ""


def _lead(metric: str, ours: Record, theirs: Record) -> float:
    return ours.metrics[metric] - theirs.metrics[metric]


def _pairs(
    variant: Variant, place: dict[str, Any], rival: str = "diagonal"
) -> list[tuple[Record, Record]]:
    """The noncommutative net and its rival, seed by seed."""
    return paired(*(variant.cell(place | {"algebra": net}) for net in ("matrix", rival)))


def _datasets(variant: Variant) -> Iterator[tuple[str, str]]:
    return ((name, DATASETS.get(name, name)) for name in variant.values("dataset", DATASETS))


def _table1_gaps(
    records: Sequence[Record], equal: Callable[[Record, Record], bool]
) -> Iterator[tuple[Variant, str, dict[int, Any]]]:
    """The noncommutative net's lead over each commutative net for which `equal` holds.

    For each data set and pair of widths, it yields the variant, a label, and `gaps[d][seed]`.
    """
    for variant in table1_variants([r for r in records if r.config["experiment"] == "table1"]):
        widths = variant.values("width")
        for (dataset, name), ours, theirs in product(_datasets(variant), widths, widths):
            gaps = {}
            for d in variant.values("submodels"):
                cells = (
                    variant.cell({"dataset": dataset, "submodels": d, "algebra": net, "width": n})
                    for net, n in (("matrix", ours), ("diagonal", theirs))
                )
                if (pairs := paired(*cells)) and equal(*pairs[0]):
                    gaps[d] = {a.config["seed"]: _lead("average", a, b) for a, b in pairs}
            if ours == theirs == PAPER_WIDTH or "width" in variant.distinct:
                yield variant, name, gaps
            elif ours == theirs:
                yield variant, f"{name}, width {ours}", gaps
            else:
                yield variant, f"{name}, width {ours} against {theirs}", gaps


def _equal_width(ours: Record, theirs: Record) -> bool:
    return ours.settings["width"] == theirs.settings["width"]


def _equal_parameters(ours: Record, theirs: Record) -> bool:
    return 1 / ALIKE <= ours.metrics["parameters"] / theirs.metrics["parameters"] <= ALIKE


def _in_table1(equal: Callable, records: Sequence[Record]) -> Iterator[Evidence]:
    for variant, name, gaps in _table1_gaps(records, equal):
        for d, by_seed in gaps.items():
            yield Evidence(variant, f"{name}, d = {d}", list(by_seed.values()))


def _growth(records: Sequence[Record]) -> Iterator[Evidence]:
    """The growth of the lead from the least d to the largest, and to the largest with a verdict."""
    for variant, name, gaps in _table1_gaps(records, _equal_width):
        if len(gaps) > 1:
            least, *larger = sorted(gaps)
            few = gaps[least]
            growth = {d: [gaps[d][s] - few[s] for s in gaps[d] if s in few] for d in larger}
            judged = [d for d in larger if len(growth[d]) >= FEWEST_SEEDS]
            for d in sorted({*judged[-1:], larger[-1]}):
                yield Evidence(variant, f"{name}, d = {d} against {least}", growth[d])


def _equal_sizes(records: Sequence[Record]) -> Iterator[Evidence]:
    own = [record for record in records if record.config["experiment"] == "table2"]
    for variant in variants(own, ("dataset", "algebra"), table2_width):
        for dataset, name in _datasets(variant):
            pairs = _pairs(variant, {"dataset": dataset})
            yield Evidence(variant, name, [_lead("average", *pair) for pair in pairs])
    for one in _in_table1(_equal_parameters, records):
        yield one._replace(where=f"Table 1's {one.where}")


def _related_tasks(records: Sequence[Record]) -> Iterator[Evidence]:
    for variant in table3_variants(records):
        pairs = _pairs(variant, {}, "block_diagonal")
        for dataset in variant.shared.get("dataset.parts", ()):
            gaps = [fmean(accuracies(a, dataset)) - fmean(accuracies(b, dataset)) for a, b in pairs]
            yield Evidence(variant, DATASETS.get(dataset, dataset), gaps)


def _signals(measure: Measure, records: Sequence[Record]) -> Iterator[Evidence]:
    pair = [
        r for r in split_controls(records)[0] if r.settings["algebra"] in ("matrix", "diagonal")
    ]
    for variant in variants(pair, ("dataset", "algebra")):
        for dataset in variant.values("dataset"):
            pairs = _pairs(variant, {"dataset": dataset})
            fitted = [one for runs in pairs for run in runs for one in run.details["submodels"]]
            empty = any(one.get("empty") for one in fitted)
            where = f"{dataset}, {variant.shared['steps']:,} steps"
            named = {key: value for key, value in variant.distinct.items() if key != "steps"}
            if "density" in variant.shared:
                named["density"] = variant.shared["density"]
            gaps = [measure(*pair) for pair in pairs]
            yield Evidence(replace(variant, distinct=named), where, gaps, empty)


def _sets(measure: Measure, few: bool, records: Sequence[Record]) -> Iterator[Evidence]:
    """The group net against each DeepSet: at all sizes up to `FEW_SETS` if `few`, and otherwise
    at the largest size up to Figure 5's."""
    for variant in table4_variants(records):
        sizes = [n for n in variant.values("train_size") if n <= (FEW_SETS if few else FIGURE_SETS)]
        rivals = [model for model in MODELS if model != "cstar"]
        if variant.shared.get("protocol") == "paper":
            rivals.remove("deepset_mlp")
        for size in sizes if few else sizes[-1:]:
            for rival in rivals:
                cells = (variant.cell({"train_size": size, "model": m}) for m in ("cstar", rival))
                gaps = [measure(*pair) for pair in paired(*cells)]
                yield Evidence(variant, f"{size:,} sets, against {MODELS[rival]}", gaps)


_AVERAGE = "the noncommutative net's average accuracy minus the commutative one's"
_PSNR = "the noncommutative net's PSNR minus the commutative one's, in dB"
_FEWER = "the commutative net's steps minus the noncommutative one's"
_BETTER = partial(_signals, partial(_lead, "psnr"))
_FASTER = partial(_signals, partial(steps_saved, "psnr"))
_IN_STEPS: Any = 0, ",.0f", STEPS
_IN_DECIBELS: Any = DECIBELS, ".2f", " dB"
CLAIMS = (
    Claim(
        "Interaction helps at equal width",
        ("table1",),
        f"{_AVERAGE}, in Table 1",
        partial(_in_table1, _equal_width),
    ),
    Claim("It helps more as d grows", ("table1",), f"the growth of {_AVERAGE}", _growth),
    Claim(
        "It helps at equal parameter counts",
        ("table2", "table1"),
        f"{_AVERAGE}, in Table 2 unless a row gives d",
        _equal_sizes,
    ),
    Claim(
        "Related tasks help each other",
        ("table3",),
        "the full net's average accuracy minus the block-diagonal one's, in Table 3",
        _related_tasks,
    ),
    Claim("Images are learned better", ("image2d",), _PSNR, _BETTER, *_IN_DECIBELS),
    Claim("Images are learned faster", ("image2d",), _FEWER, _FASTER, *_IN_STEPS),
    Claim("Chairs are learned better", ("table5",), _PSNR, _BETTER, *_IN_DECIBELS),
    Claim("Chairs are learned faster", ("table5",), _FEWER, _FASTER, *_IN_STEPS),
    Claim(
        "The group net learns from less data",
        ("table4",),
        "the group net's accuracy minus the DeepSet's",
        partial(_sets, partial(_lead, "accuracy"), True),
    ),
    Claim(
        "The group net converges sooner",
        ("table4",),
        "the DeepSet's steps minus the group net's",
        partial(_sets, partial(steps_saved, "accuracy"), False),
        *_IN_STEPS,
    ),
)
