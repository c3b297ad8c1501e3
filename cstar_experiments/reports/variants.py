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
    "is scored at its best validation point. cstar-report search lists the trials."
)
SEARCHED = (
    "Each net's rate was searched in the same way, and it then ran on fresh seeds. cstar-report "
    "search lists the trials."
)
UNTUNED = "Some runs have protocol=fair but had no search, so they enter no verdict."
#: Every title names these, unless they are the paper's.
LABELLED = ("scale", "protocol", "coupling")
WIDE = {f"search.{key}" for key in REGULARISERS}


@dataclass(frozen=True)
class Variant:
    """Records that differ only in seed and along a report's axes: one table or figure."""

    #: For each cell, one record per seed.
    cells: Sequence[Sequence[Record]]
    #: The settings that all cells share.
    shared: Mapping[str, Any]
    #: Those that tell this variant from the others of its scale and protocol, and its data's label.
    distinct: Mapping[str, Any]

    @property
    def records(self) -> list[Record]:
        return [record for cell in self.cells for record in cell]

    def cell(self, axes: Mapping[str, Any]) -> Sequence[Record]:
        """The records of the one cell with these settings; none if it has not been run."""
        found = [cell for cell in self.cells if axes.items() <= cell[0].settings.items()]
        if len(found) > 1:
            raise LookupError(f"{axes} does not single out a cell.")
        return found[0] if found else []

    def values(self, key: str, expected: Iterable[Any] = ()) -> list[Any]:
        """The `expected` values of a setting, then the others that occur, in order."""
        first = list(expected)
        found = {cell[0].settings.get(key) for cell in self.cells}
        return first + sorted(found - set(first), key=natural_order)

    def title(self, text: str) -> str:
        shown = {
            key: self.shared[key] for key in LABELLED if self.shared.get(key, "paper") != "paper"
        }
        return f"{text} ({typed(label)})" if (label := shown | dict(self.distinct)) else text

    def notes(self, calibrated: str = CALIBRATED) -> list[str]:
        """The caveats that every table and figure carries, and then its settings."""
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
            f"Settings: {typed(shown)}.",
            f"{runs} on {' and '.join(devices)}, {minutes:,.1f} minutes in all.",
        ]


def is_untuned(record: Record) -> bool:
    return record.config.get("protocol") == "fair" and not record.searched and not record.trial


def records_of(experiment: str, records: Iterable[Record]) -> list[Record]:
    own = [r for r in records if r.config["experiment"] == experiment and not r.trial]
    return [record for record in own if fits_its_report(record)]


def fits_its_report(record: Record) -> bool:
    """The paper's tables have no place for a regression or for groups; `compare` has."""
    paper = ("table1", "table2", "table3", "controls", "sensitivity", "convolutional")
    return record.config["experiment"] not in paper or not {"target", "groups"} & {*record.details}


def variants(
    records: Sequence[Record],
    axes: Collection[str],
    usual: Callable[[Mapping[str, Any]], Mapping[str, Any]] = lambda settings: {},
) -> list[Variant]:
    """Splits `records` by everything but `axes`, the paper's own and the fullest first.

    An axis `algebra.` stands for every key that starts so. Some settings differ among cells by
    design, as Table 2's width does by net. `usual` takes a run's settings and gives the values
    that the design asks of it. A run that departs from them goes into a variant of its own.
    With no records there is one empty variant.
    """
    prefixes = tuple(axis for axis in axes if axis.endswith("."))
    versions = _data_versions(records)
    groups: dict[Any, dict[Any, dict[int, Record]]] = defaultdict(lambda: defaultdict(dict))
    for record in sorted(records, key=lambda r: (r.settings.get("method") != "auto", r.folder)):
        left_out = (*WITHIN_CELL, *record.searched)
        settings = {k: v for k, v in record.settings.items() if k not in left_out}
        place = {k: v for k, v in settings.items() if k in axes or k.startswith(prefixes)}
        expected = (usual(settings).items() & settings.items()) | place.items()
        shared = {k: v for k, v in settings.items() if (k, v) not in expected}
        shared |= {"revision": record.provenance.get("revision"), "data": versions[record.folder]}
        cell = groups[frozenset(shared.items())][frozenset(place.items())]
        cell.setdefault(record.settings["seed"], record)
    kinds = {shared: frozenset(item for item in shared if item[0] in LABELLED) for shared in groups}
    kin = defaultdict(list)
    for shared, kind in kinds.items():
        kin[kind].append(shared)
    naming = {kind: _naming(own) for kind, own in kin.items()}
    found = [
        Variant(
            [[cell[seed] for seed in sorted(cell)] for cell in cells.values()],
            dict(sorted(shared)),
            naming[kinds[shared]](shared),
        )
        for shared, cells in groups.items()
    ]
    found.sort(key=lambda v: (-len(v.records), typed(v.shared)))
    found.sort(key=lambda v: [v.shared.get(key) != "paper" for key in LABELLED])
    return found or [Variant([], {}, {})]


def _naming(kin: Sequence[frozenset]) -> Callable[[frozenset], dict[str, Any]]:
    """From the settings of one of these variants to those that its title names.

    It leaves out what all of them share, but never a data label. Where the wide searches tried the
    same values, a narrow one is named in place of their lists.
    """
    common = {item for item in frozenset.intersection(*kin) if item[0] != "data"} | {("data", "")}
    lists = {item for shared in kin for item in shared if item[0] in WIDE}
    alike = lists if len(dict(lists)) == len(lists) else set()

    def named(shared: frozenset) -> dict[str, Any]:
        narrow = bool(alike) and not shared & alike and "search.seed" in dict(shared)
        return dict(sorted(shared - common - alike)) | ({"search.wide": False} if narrow else {})

    return named


def _data_versions(records: Sequence[Record]) -> dict[Any, str]:
    """For each run's folder, its data's label where `dataset` does not tell. Of the versions of a
    named set, one goes without, so that it can share a table with other sets."""
    labels, found = data_labels(records), defaultdict(list)
    for record in sorted(records, key=lambda r: (bool(r.notes), labels[r.folder])):
        found[record.settings.get("dataset")].append(labels[record.folder])
    bare = {own[0] for name, own in found.items() if name != "custom" or len(set(own)) == 1}
    return {folder: "" if label in bare else label for folder, label in labels.items()}


def caveats(records: Sequence[Record], calibrated: str = CALIBRATED) -> list[str]:
    given = [r.settings.get("init") for r in records if "init" not in r.searched]
    notes = [calibrated] * ("calibrated" in given)
    protocols = {record.config.get("protocol") for record in records if record.searched}
    notes += [TUNED] * ("fair" in protocols) + [SEARCHED] * bool(protocols - {"fair"})
    notes += [UNTUNED] * any(map(is_untuned, records))
    for scale in sorted({r.settings.get("scale", "paper") for r in records} - {"paper"}):
        notes.append(f"Reduced scale ({scale}): these numbers are not comparable with the paper's.")
    return notes + sorted({note for record in records for note in record.notes})


def typed(settings: Mapping[str, Any]) -> str:
    """Without the names of our own classes, which nobody types."""
    own = {k: v for k, v in settings.items() if not str(v).startswith("cstar_experiments.")}
    return " ".join(f"{key}={shown(value)}" for key, value in own.items())


def shown(value: Any) -> str:
    """A setting's value as one types it."""
    if isinstance(value, tuple) and len(value) > 30:
        return f"[{len(value)} values, {digest(value)[:6]}]"
    if isinstance(value, tuple):
        return f"[{','.join(map(shown, value))}]"
    return {None: "null"}.get(value) or (str(value).lower() if type(value) is bool else str(value))


def natural_order(value: Any) -> tuple[int, Any]:
    return (0, value) if isinstance(value, int | float) else (1, shown(value))
