"""Pivot tables of a variant's cells, and the labels of their rows and columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import Cell
from cstar_experiments.reports.variants import Variant, as_overrides, setting_text

DATASETS = {"mnist": "MNIST", "kmnist": "Kuzushiji-MNIST", "fashion_mnist": "Fashion-MNIST"}
#: For a setting, what tables call its values. Their order is that of rows and columns.
LABELS: dict[str, Mapping[Any, str]] = {
    "dataset": DATASETS,
    "algebra": {
        "diagonal": "Commutative",
        "matrix": "Noncommutative",
        "block_diagonal": "Block-diagonal",
        "real": "Pooled MLP",
    },
    "model": {
        "deepset_invariant": "Invariant DeepSet",
        "deepset_equivariant": "Equivariant DeepSet",
        "cstar": "Group net",
        "deepset_mlp": "DeepSet + MLP",
    },
    "partition": {
        "disjoint": "Subsets of their own",
        "shared": "The same subset",
        "shuffled": "Shuffled labels",
        "dirichlet": "Skewed subsets",
    },
    "bias": {"once": "Once", "per_input": "Per input"},
}

#: The settings that single out a row, such as {"dataset": "mnist", "submodels": 5}.
Place = Mapping[str, Any]
#: A row's runs, by the value of the setting that varies across the columns.
Columns = Mapping[Any, Sequence[Record]]


def label(key: str, value: Any) -> Any:
    """What tables call this value of the setting `key`: its entry in `LABELS`, or itself."""
    if isinstance(value, float):
        return f"{value:g}"
    return value if type(value) is int else LABELS.get(key, {}).get(value, setting_text(value))


def net_label(record: Record) -> str:
    """The label of a run's algebra, followed by the algebra's own settings."""
    settings = record.settings
    blocks = f" {setting_text(settings['algebra.blocks'])}" if "algebra.blocks" in settings else ""
    usual = ("algebra.blocks", "algebra.field")
    own = {k: v for k, v in settings.items() if k.startswith("algebra.") and k not in usual}
    return (
        label("algebra", settings["algebra"]) + blocks + (f" ({as_overrides(own)})" if own else "")
    )


def present(variant: Variant, key: str) -> list[Any]:
    """The values of `key` that have runs, in the order of their labels."""
    return sorted(variant.values(key), key=variant.values(key, LABELS.get(key, ())).index)


def places(**values: Iterable[Any]) -> list[Place]:
    """Every combination of the given values of each setting. The last varies fastest."""
    return [dict(zip(values, each, strict=True)) for each in product(*values.values())]


def row_labels(place: Place) -> list[Any]:
    return [label(key, value) for key, value in place.items()]


def pivot(
    variant: Variant,
    rows: Iterable[Place],
    across: str,
    columns: Iterable[Any],
    entries: Callable[[Place, Columns], Iterable[Cell]],
) -> list[list[Cell]]:
    """A table's rows: for each of `rows`, its labels and then what `entries` returns.

    `entries` is given the row's settings and, for each value in `columns` of the setting `across`,
    the runs of that cell. A cell that has not been run is empty.
    """
    values = list(columns)
    return [
        [
            *row_labels(place),
            *entries(place, {value: variant.cell({**place, across: value}) for value in values}),
        ]
        for place in rows
    ]
