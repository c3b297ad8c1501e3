"""Sorting records into tables, so that runs with different settings never share a cell."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cstar_experiments.records.data_labels import data_labels
from cstar_experiments.records.identity import digest
from cstar_experiments.records.record import Record
from cstar_experiments.settings import REGULARISERS

#: Runs that differ only in these, or in their device, belong to one cell.
WITHIN_CELL = ("seed", "method")
CALIBRATED = (
    "The initialisation is calibrated: it was fitted to the paper's accuracies, and is not known "
    "to be the authors'. Agreement shows that the numbers can be produced, not that the "
    "conclusions hold."
)
TUNED = (
    "Fair protocol: each net had the same search on validation data, then ran on fresh seeds, and "
    "is scored at its best validation checkpoint. cstar-report search lists the trials."
)
SEARCHED = (
    "Each net's learning rate was searched in the same way, and it then ran on fresh seeds. "
    "cstar-report search lists the trials."
)
UNTUNED = "Some runs have protocol=fair but had no search, so they enter no verdict."
#: Every title names these, unless they are the paper's.
LABELLED = ("scale", "protocol", "coupling")
#: The keys that only a wide hyperparameter search has.
WIDE = {f"search.{key}" for key in REGULARISERS}


@dataclass(frozen=True)
class Variant:
    """The runs that belong in one table or figure, as `variants` finds them.

    They differ only in their seed and in the settings that the report varies, its axes. A *cell* is
    the runs with one combination of values on the axes: one run for each seed. Settings have the
    dotted names of the command line, such as `lr` or `algebra.size`.
    """

    #: For each cell, its runs in the order of their seeds. No cell is empty.
    cells: Sequence[Sequence[Record]]
    #: The settings that all cells share.
    shared: Mapping[str, Any]
    #: The settings in which it differs from other variants of its scale and protocol, and the
    #: label of its data if that is needed. `title` shows them.
    distinct: Mapping[str, Any]

    @property
    def records(self) -> list[Record]:
        """The runs of all cells."""
        return [record for cell in self.cells for record in cell]

    def cell(self, axes: Mapping[str, Any]) -> Sequence[Record]:
        """The runs with these values on the axes, one for each seed; empty if there are none.

        `variant.cell({"algebra": "matrix", "submodels": 5})` is ready for `mean_of`. It raises
        `LookupError` if several cells match, so name every axis that varies.
        """
        found = [cell for cell in self.cells if axes.items() <= cell[0].settings.items()]
        if len(found) > 1:
            raise LookupError(f"{axes} does not single out a configuration.")
        return found[0] if found else []

    def values(self, key: str, expected: Iterable[Any] = ()) -> list[Any]:
        """The values of the setting `key`, to use as a table's rows or columns.

        The `expected` values come first, as given, whether or not they have been run. The others
        follow in sorted order. None stands for cells that lack the setting.
        """
        first = list(expected)
        found = {cell[0].settings.get(key) for cell in self.cells}
        return first + sorted(found - set(first), key=natural_order)

    def title(self, text: str) -> str:
        """`text`, followed in brackets by the settings that tell this variant from others.

        The scale, protocol and coupling are always named unless they are the paper's.
        """
        shown = {
            key: self.shared[key] for key in LABELLED if self.shared.get(key, "paper") != "paper"
        }
        return f"{text} ({as_overrides(label)})" if (label := shown | dict(self.distinct)) else text

    def notes(self, calibrated: str = CALIBRATED) -> list[str]:
        """Notes for a table or figure: the `caveats`, the shared settings and the time taken.

        `calibrated` is the caveat for runs with `init=calibrated`. An empty variant has no notes.
        """
        if not self.cells:
            return []
        records = self.records
        hidden = ("experiment", "curve_points", "revision", "data")
        shown = {k: v for k, v in self.shared.items() if v not in (None, ()) and k not in hidden}
        devices = sorted({record.provenance.get("device", "?") for record in records})
        minutes = sum(record.provenance.get("seconds", 0) for record in records) / 60
        runs = f"{len(records)} runs" if len(records) > 1 else "One run"
        return [
            *caveats(records, calibrated),
            f"Settings: {as_overrides(shown)}.",
            f"{runs} on {' and '.join(devices)}, {minutes:,.1f} minutes in all.",
        ]


def is_untuned(record: Record) -> bool:
    """Whether a run has `protocol=fair` but had no hyperparameter search."""
    return record.config.get("protocol") == "fair" and not record.searched and not record.trial


def records_of(experiment: str, records: Iterable[Record]) -> list[Record]:
    """The runs that an experiment's report reads. Trials of searches are left out."""
    own = [r for r in records if r.config["experiment"] == experiment and not r.trial]
    return [record for record in own if fits_its_report(record)]


def fits_its_report(record: Record) -> bool:
    """False for a regression, or for grouped rows, under one of the paper's experiments.

    Those experiments' tables have no columns for such runs, so `compare` reports them.
    """
    paper = ("table1", "table2", "table3", "controls", "sensitivity", "convolutional")
    return record.config["experiment"] not in paper or not {"target", "groups"} & {*record.details}


def variants(
    records: Sequence[Record],
    axes: Collection[str],
    usual: Callable[[Mapping[str, Any]], Mapping[str, Any]] = lambda settings: {},
) -> list[Variant]:
    """Groups runs into one `Variant` for each table, so that no mean mixes different settings.

    Runs share a variant if they agree in their data, in their task's revision, and in all settings
    but the `axes`, the seed, the `method` and whatever a hyperparameter search chose. If a cell has
    several runs of one seed, one is kept, by preference that with `method=auto`.

    Variants at the paper's scale and protocol come first, and then those with more runs. The list
    is never empty: with no records, it holds one variant without cells.

    Args:
        axes: The settings that vary within a table. One that ends in a dot, such as `algebra.`,
            stands for every key that starts with it.
        usual: For settings that follow from the axes by design, as Table 2's width follows from
            the algebra. It maps a run's settings to the values expected of that run. A run with
            other values goes into another variant. `revision` counts as a setting here.
    """
    prefixes = tuple(axis for axis in axes if axis.endswith("."))
    versions = _data_versions(records)
    groups: dict[Any, dict[Any, dict[int, Record]]] = defaultdict(lambda: defaultdict(dict))
    for record in sorted(records, key=lambda r: (r.settings.get("method") != "auto", r.folder)):
        left_out = (*WITHIN_CELL, *record.searched)
        settings = {k: v for k, v in record.settings.items() if k not in left_out}
        settings["revision"] = record.provenance.get("revision")
        place = {k: v for k, v in settings.items() if k in axes or k.startswith(prefixes)}
        expected = (usual(settings).items() & settings.items()) | place.items()
        shared = {k: v for k, v in settings.items() if (k, v) not in expected}
        shared["data"] = versions[record.folder]
        cell = groups[frozenset(shared.items())][frozenset(place.items())]
        cell.setdefault(record.settings["seed"], record)
    labels = {
        shared: frozenset(item for item in shared if item[0] in LABELLED) for shared in groups
    }
    siblings = defaultdict(list)
    for shared, label in labels.items():
        siblings[label].append(shared)
    distinct = {label: _distinguisher(own) for label, own in siblings.items()}
    found = [
        Variant(
            [[cell[seed] for seed in sorted(cell)] for cell in cells.values()],
            dict(sorted(shared)),
            distinct[labels[shared]](shared),
        )
        for shared, cells in groups.items()
    ]
    found.sort(key=lambda v: (-len(v.records), as_overrides(v.shared)))
    found.sort(key=lambda v: [v.shared.get(key) != "paper" for key in LABELLED])
    return found or [Variant([], {}, {})]


def _distinguisher(siblings: Sequence[frozenset]) -> Callable[[frozenset], dict[str, Any]]:
    """A function from the settings of one of these variants to those that its title names.

    It leaves out the settings that all of them share, but never a data label. If all wide searches
    tried the same values, titles omit those lists and mark the other searches with
    `search.wide=false`.
    """
    common = {item for item in frozenset.intersection(*siblings) if item[0] != "data"} | {
        ("data", "")
    }
    lists = {item for shared in siblings for item in shared if item[0] in WIDE}
    alike = lists if len(dict(lists)) == len(lists) else set()

    def named(shared: frozenset) -> dict[str, Any]:
        narrow = bool(alike) and not shared & alike and "search.seed" in dict(shared)
        return dict(sorted(shared - common - alike)) | ({"search.wide": False} if narrow else {})

    return named


def _data_versions(records: Sequence[Record]) -> dict[Any, str]:
    """For each run's folder, a label for its data, or "" if the `dataset` setting is enough.

    Of the versions of a named data set, one gets no label, so that it can share a table with other
    data sets.
    """
    labels, found = data_labels(records), defaultdict(list)
    for record in sorted(records, key=lambda r: (bool(r.notes), labels[r.folder])):
        found[record.settings.get("dataset")].append(labels[record.folder])
    bare = {own[0] for name, own in found.items() if name != "custom" or len(set(own)) == 1}
    return {folder: "" if label in bare else label for folder, label in labels.items()}


def caveats(records: Sequence[Record], calibrated: str = CALIBRATED) -> list[str]:
    """What a reader must know of these runs: initialisation, tuning, scale and their notes."""
    given = [r.settings.get("init") for r in records if "init" not in r.searched]
    protocols = {record.config.get("protocol") for record in records if record.searched}
    notes = []
    if "calibrated" in given:
        notes.append(calibrated)
    if "fair" in protocols:
        notes.append(TUNED)
    if protocols - {"fair"}:
        notes.append(SEARCHED)
    if any(map(is_untuned, records)):
        notes.append(UNTUNED)
    for scale in sorted({r.settings.get("scale", "paper") for r in records} - {"paper"}):
        notes.append(f"Reduced scale ({scale}): these numbers are not comparable with the paper's.")
    return notes + sorted({note for record in records for note in record.notes})


def as_overrides(settings: Mapping[str, Any]) -> str:
    """Settings as `key=value` overrides, leaving out the paths of our own classes."""
    own = {k: v for k, v in settings.items() if not str(v).startswith("cstar_experiments.")}
    return " ".join(f"{key}={setting_text(value)}" for key, value in own.items())


def setting_text(value: Any) -> str:
    """A setting's value as it is written on the command line. A long list is abbreviated."""
    if isinstance(value, tuple) and len(value) > 30:
        return f"[{len(value)} values, {digest(value)[:6]}]"
    if isinstance(value, tuple):
        return f"[{','.join(map(setting_text, value))}]"
    if value is None:
        return "null"
    return str(value).lower() if type(value) is bool else str(value)


def natural_order(value: Any) -> tuple[int, Any]:
    """A sort key that puts numbers first, by size, and then other values by their text."""
    return (0, value) if isinstance(value, int | float) else (1, setting_text(value))
