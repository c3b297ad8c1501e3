"""Sub-models that share weights, beside separate nets and the usual ways to share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean, median
from typing import Any

import numpy as np

from cstar_experiments.records.identity import flatten
from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import (
    Cell,
    Estimate,
    Figure,
    Report,
    Table,
    mean_of,
    parameters_of,
)
from cstar_experiments.reports.own_tables import NET_NAMES, is_on_table, own_tables
from cstar_experiments.reports.pivot import label
from cstar_experiments.reports.plots import (
    COLOURS,
    error_bars,
    image_grid,
    panel_grid,
    panels,
    plain,
    runs_with_images,
    truth_and_predictions,
)
from cstar_experiments.reports.variants import Variant, as_overrides, variants
from cstar_experiments.reports.verdicts import ACCURACY, DECIBELS, RULE, lead
from cstar_experiments.settings import ADAM

#: Each arm's runs.
Arms = Mapping[str, Sequence[Record]]
#: The arms for each value of `DATA`.
Settings = Mapping[tuple, Arms]

DATA = ("partition", "dataset", "shift", "submodels")
SHIFTS = ("none", "turns", "angles", "labels")
HEADERS = ("Data set", "Shift", "Sub-models")
ARM_SPREAD = "The mean ± the standard deviation over n seeds."
LEAD = "Each entry is a difference ± the half-width of its 95 % interval."
TIME = "The median time of a run, with its scoring, on whatever else the machine was doing"
#: The most sub-models that a figure shows side by side.
MOST_COLUMNS = 10

#: The label of each arm, which is one of the nets compared.
ARMS = NET_NAMES
HUBS, MIXTURE, SEPARATE = ARMS["hub"], ARMS["mixture"], ARMS["diagonal"]
#: The settings that differ from arm to arm.
ARM_AXES = ("algebra", "algebra.", "coupling", "coupling.", "optimizer", "optimizer.", "keep_best")
_USUAL = flatten({"optimizer": ADAM, "coupling": {"rank": 4}, "algebra": {"field": "real"}})
_FEDAVG = flatten(
    {
        "optimizer": {"name": "sgd", "_target_": "optax.sgd", "momentum": None, "nesterov": False},
        "coupling": {"local_steps": 3, "fine_tuning": 0},
    }
)
_USUAL_BY_ARM: dict[str, dict[str, Any]] = {
    "fedavg": _FEDAVG,
    "fedavg_tuned": _FEDAVG | {"coupling.fine_tuning": 3, "keep_best": False},
}


def sharing(records: Sequence[Record]) -> Iterator[Table | Figure]:
    yield from own_tables(records)
    for variant in _variants(records):
        found = _settings(variant)
        for partition in dict.fromkeys(place[0] for place in found if place[0] != "shuffled"):
            own = {place[1:]: arms for place, arms in found.items() if place[0] == partition}
            suffix = "" if partition == "disjoint" else f", {label('partition', partition).lower()}"
            items: list[Any] = [*_tables(own, variant.notes()), *_curves(own), *_shares(own)]
            for item in items:
                yield item._replace(title=variant.title(item.title + suffix))
        if rows := list(_control(found)):
            headers = [*HEADERS, "Net", "True labels", "Shuffled labels", "Lead with true labels"]
            note = (
                "The first sub-model's test accuracy, by the labels that all others train on, and "
                f"its lead over a separate net. {ARM_SPREAD} {LEAD}"
            )
            title = variant.title("Control: partners with shuffled labels")
            yield Table(title, [*headers, "Lead with shuffled labels"], rows, [note])


def sharing_settings(records: Sequence[Record]) -> Settings:
    """The first variant's runs by partition, data set, shift and sub-models, then by arm."""
    return _settings(_variants(records)[0])


def _variants(records: Sequence[Record]) -> list[Variant]:
    records = [record for record in records if not is_on_table(record)]
    return variants(records, (*DATA, "dataset.parts", *ARM_AXES), _usual_search)


def _usual_search(settings: Mapping[str, Any]) -> dict[str, Any]:
    sgd = settings.get("optimizer") == "sgd"
    return {"search.lr": (0.1, 0.3, 1.0) if sgd else (3e-3, 1e-2, 3e-2)}


def _settings(variant: Variant) -> Settings:
    def order(place: tuple) -> tuple:
        partition, dataset, shift, submodels = place
        return partition, dataset, SHIFTS.index(shift), -submodels

    found: dict[tuple, dict[str, Sequence[Record]]] = defaultdict(dict)
    for cell in variant.cells:
        settings = dict(cell[0].settings)
        if parts := settings.get("dataset.parts"):
            settings["dataset"] = " + ".join(str(label("dataset", part)) for part in parts)
        settings["dataset"] = label("dataset", settings["dataset"])
        found[tuple(settings[key] for key in DATA)][arm_of(cell[0])] = cell
    return {place: found[place] for place in sorted(found, key=order)}


def _tables(settings: Settings, notes: Sequence[str]) -> Iterator[Table]:
    arms = in_order(arm for own in settings.values() for arm in own)
    for metric, title in (("average", "Mean"), ("worst_tenth", "Worst tenth's")):
        rows: list[list[Cell]] = [
            [*place, *(mean_of(own[arm], metric) if arm in own else None for arm in arms)]
            for place, own in settings.items()
        ]
        below = [ARM_SPREAD, *notes] if metric == "average" else [ARM_SPREAD]
        yield Table(f"{title} test accuracy of the sub-models", [*HEADERS, *arms], rows, below)
    if HUBS in arms and (rivals := [arm for arm in arms if arm != HUBS]):
        rows = [
            [
                *place,
                *(lead(own.get(HUBS, ()), own.get(r, ()), "average", ACCURACY) for r in rivals),
            ]
            for place, own in settings.items()
        ]
        yield Table(
            "Verdicts: hubs are more accurate than", [*HEADERS, *rivals], rows, [LEAD, RULE]
        )
    yield _costs(settings, arms)


def _costs(settings: Settings, arms: Sequence[str]) -> Table:
    rows: list[list[Cell]] = []
    for arm in arms:
        place, own = max(
            ((p, s[arm]) for p, s in settings.items() if arm in s), key=lambda c: c[0][2]
        )
        alike = [r for p, s in settings.items() if p[::2] == place[::2] for r in s.get(arm, ())]
        rows.append([arm, place[0], place[2], parameters_of(own), _seconds(alike)])
    note = (
        f"{TIME}; make bench compares steps. Fine-tuned FedAvg keeps a copy of its parameters for "
        "each sub-model."
    )
    headers = ["Net", "Data set", "Sub-models", "Parameters", "Seconds"]
    return Table("Size and time", headers, rows, [note])


def _seconds(runs: Sequence[Record]) -> Estimate:
    return Estimate(median(run.provenance["seconds"] for run in runs), style=",.0f")


def _curves(settings: Settings) -> Iterator[Figure]:
    for dataset, shift in dict.fromkeys(place[:2] for place in settings):
        sizes = {p[2]: arms for p, arms in sorted(settings.items()) if p[:2] == (dataset, shift)}
        if len(sizes) < 2:
            continue
        title = f"Accuracy against the number of sub-models: {dataset}, shift={shift}"
        figure, ((axes,),) = panels(title, size=(7, 4))
        for number, arm in enumerate(in_order(arm for own in sizes.values() for arm in own)[::-1]):
            scores = {d: mean_of(own[arm], "average") for d, own in sizes.items() if arm in own}
            means, spreads = error_bars(scores.values())
            style = {"color": COLOURS[number % len(COLOURS)], "ls": "-" if number < 4 else "--"}
            axes.errorbar(list(scores), means, spreads, label=plain(arm), marker="o", ms=4, **style)
        axes.set(xscale="log", xlabel="Sub-models", ylabel="Mean test accuracy")
        axes.set_xticks(list(sizes), list(map(str, sizes)))
        axes.minorticks_off()
        figure.legend(loc="outside right center", frameon=False)
        yield Figure(title, figure, ["Bars are one standard deviation over seeds."])


def _shares(settings: Settings) -> Iterator[Figure]:
    largest = {place[:2]: arms for place, arms in sorted(settings.items())}
    for arm in (HUBS, MIXTURE):
        runs = {place: own[arm][0] for place, own in largest.items() if arm in own}
        if not runs:
            continue
        title = f"{arm}: each sub-model's learned coefficients"
        figure, axes = panel_grid(title, len(runs), size=(3.6, 3.2))
        for panel, ((dataset, shift), run) in zip(axes.flat, runs.items(), strict=False):
            image = _draw_shares(
                panel, np.array(run.details["shares"]), shift in ("turns", "labels")
            )
            panel.set_title(plain(f"{dataset}\nshift={shift}"), fontsize=8)
        figure.colorbar(image, ax=axes, shrink=0.5, label="Share of the shared layer")
        note = (
            "For the first seed. A row is a sub-model, whose shares sum to 1 in each layer. Under "
            "shift=turns and shift=labels, rows are sorted by their group j mod 4, which the net "
            "is not told."
        )
        yield Figure(title, figure, [note])


def _draw_shares(panel: Any, shares: np.ndarray, grouped: bool) -> Any:
    depth, size, rank = shares.shape
    groups = np.arange(size) % 4 if grouped else np.zeros(size, int)
    rows = np.hstack(list(shares))[np.argsort(groups, kind="stable")]
    image = panel.imshow(rows, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    names = [f"Layer {number + 1}" for number in range(depth)]
    panel.set_xticks((np.arange(depth) + 0.5) * rank - 0.5, names, fontsize=8)
    panel.vlines(np.arange(1, depth) * rank - 0.5, -0.5, size - 0.5, "white")
    panel.set_ylabel("Group" if grouped else "Sub-model", fontsize=8)
    if grouped:
        counts = np.bincount(groups)
        panel.set_yticks(counts.cumsum() - counts / 2 - 0.5, range(len(counts)))
    return image


def _control(settings: Settings) -> Iterator[list[Cell]]:
    for (partition, *place), shuffled in settings.items():
        if partition != "shuffled":
            continue
        both = [
            {arm: list(map(_first_submodels_only, runs)) for arm, runs in own.items()}
            for own in (settings.get(("disjoint", *place), {}), shuffled)
        ]
        for arm in in_order(shuffled):
            scores = [mean_of(own.get(arm, ()), "average") for own in both]
            leads = [lead(o.get(arm, ()), o.get(SEPARATE, ()), "average", ACCURACY) for o in both]
            yield [*place, arm, *scores, *(leads if arm != SEPARATE else (None, None))]


def _first_submodels_only(record: Record) -> Record:
    """A record whose average is over the first sub-model of each data set.

    Those are the sub-models that keep their true labels in the control.
    """
    firsts = {one["dataset"]: one["accuracy"] for one in record.details["submodels"][::-1]}
    return Record(record.folder, record.config, {"average": fmean(firsts.values())}, {})


def shared_pictures(records: Sequence[Record]) -> Iterator[Table | Figure]:
    if not records:
        return
    for variant in variants(records, (*ARM_AXES, "width")):
        cells = {(arm_of(cell[0]), cell[0].settings["width"]): cell for cell in variant.cells}
        order = in_order(arm for arm, _ in cells)
        cells = dict(sorted(cells.items(), key=lambda one: (order.index(one[0][0]), one[0][1])))
        first = next(iter(cells.values()))
        rows: list[list[Cell]] = [
            [
                *net,
                parameters_of(cell),
                f"{cell[0].settings['lr']:g}",
                mean_of(cell, "psnr", ".2f"),
                None if cell is first else lead(cell, first, "psnr", DECIBELS, ".2f"),
                _seconds(cell),
            ]
            for net, cell in cells.items()
        ]
        headers = ["Net", "Width", "Parameters", "lr", "PSNR in dB", "Lead over the first row"]
        title = variant.title("Images fitted together")
        notes = [f"{ARM_SPREAD} {LEAD}", RULE, f"{TIME}.", *variant.notes()]
        yield Table(title, [*headers, "Seconds"], rows, notes)
        if runs := runs_with_images(
            {f"{arm}, {width}": cell for (arm, width), cell in cells.items()}
        ):
            drawn = truth_and_predictions(runs)
            strips = {net: list(views[0, :MOST_COLUMNS]) for net, views in drawn.items()}
            names = [str(number) for number in range(len(strips["Ground truth"]))]
            yield Figure(
                title, image_grid(title, strips, names), ["The first seed and sub-models."]
            )


def arm_of(record: Record) -> str:
    """The label of a run's arm, followed by any settings that are unusual for that arm."""
    settings = flatten(record.config, implied=True)
    algebra, coupling = settings.pop("algebra"), settings.pop("coupling", "dense")
    name = algebra if coupling == "dense" else coupling
    usual = (
        _USUAL
        | {"keep_best": record.config["experiment"] == "sharing"}
        | _USUAL_BY_ARM.get(name, {})
    )
    own = {
        key: value
        for key, value in settings.items()
        if key.split(".")[0] in ARM_AXES and usual.get(key, ...) != value
    }
    if algebra not in (name, "matrix"):
        own["algebra"] = algebra
    return ARMS.get(name, name) + (f" ({text})" if (text := as_overrides(own)) else "")


def in_order(arms: Iterable[str]) -> list[str]:
    """The distinct labels, in the order of `ARMS`."""
    places = {name: place for place, name in enumerate(ARMS.values())}
    return sorted(set(arms), key=lambda arm: (places.get(arm.split(" (")[0], len(places)), arm))


REPORTS = {
    "sharing": Report("sharing", sharing),
    "shared-pictures": Report("shared_pictures", shared_pictures),
}
