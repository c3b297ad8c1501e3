"""A table, or one for each split, as labelled examples."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cstar_experiments.data.labelled.array_inputs import array_inputs
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.targets import as_classes
from cstar_experiments.data.naming import WORDS, listed, number_of, split_of, with_test
from cstar_experiments.data.tables.cells import VERSION, Table
from cstar_experiments.data.tables.column_kinds import (
    cell_kind,
    is_monotonic,
    is_sorted_by,
    kind_of,
    names_subjects,
)
from cstar_experiments.data.tables.columns import Columns
from cstar_experiments.data.tables.files import (
    PARQUET_SUFFIXES,
    Reading,
    from_frame,
    read_table,
    without_footer,
)
from cstar_experiments.data.tables.inputs import TableInputs, checked_categories
from cstar_experiments.data.tables.targets import read_targets
from cstar_experiments.errors import InputError

MAX_GROUPS = 1000
#: Rows of one subject stay on one side of a split if there are at least this many subjects.
_FEW_SUBJECTS = 20


def read_tables(place: Path, files: Sequence[Path], keys: LabelledDataset) -> Examples:
    """Reads one table, or one for each split, as `Examples`.

    Rows without a target or a group are dropped, and so are columns such as identifiers and dates.
    The remarks list both.
    """
    remarks: list[str] = []
    tables = _labelled_tables(place, files, keys, remarks)
    keys = _with_exact_names(keys, tables["train"])
    assert keys.target
    exact = set(keys.categorical or ())
    targets, classes, label_type = read_targets(tables, keys, remarks)
    groups = _group_names(tables["train"], keys.group, keys.group in exact, remarks)
    owners = {}
    for split, table in tables.items():
        owners[split] = table.positions(keys.group, groups, ()) if keys.group else np.zeros(1, int)
        lacking = {f"without {keys.target}": np.isnan(targets[split])}
        if keys.group:
            lacking[f"without {keys.group}"] = owners[split] == -1
            if split != "train":
                strangers = ~np.isin(owners[split], owners["train"])
                lacking["of groups that have no training rows"] = strangers
        if not (kept := _kept_rows(table, split, lacking, remarks)).all():
            tables[split], targets[split] = table.taken(kept), targets[split][kept]
            owners[split] = owners[split][kept] if keys.group else owners[split]

    layout = _input_columns(tables["train"], keys, remarks)
    for table in list(tables.values())[1:]:
        if extra := [name for name in table.frame.columns if not tables["train"].find(name)]:
            remarks.append(f"ignored {listed(extra)} (not among the training columns)")
    if classes:
        positions = {split: y.astype(int) for split, y in targets.items()}
        targets, classes = as_classes(place, positions, classes)
    joined = np.concatenate(list(targets.values()))
    examples = Examples(
        source=place,
        sizes={split: len(table) for split, table in tables.items()},
        inputs=TableInputs(list(tables.values()), layout, exact, keys.keep or ()),
        targets=joined if classes else joined[:, None],
        classes=classes,
        label_type=label_type,
    )
    if keys.group:
        trained, numbers = np.unique(np.concatenate(list(owners.values())), return_inverse=True)
        examples = replace(examples, groups=[groups[one] for one in trained], owners=numbers)
    used = {*layout.names, keys.target, keys.group}
    examples = replace(examples, subjects=_subjects(examples, tables["train"], used, remarks))
    examples = replace(
        examples, leaky_columns=_leaky_columns(examples, tables["train"], layout, keys)
    )
    if keys.shape:
        examples = _as_pictures(examples, tables, layout, keys)
    elif keys.channels:
        raise InputError(f"dataset.channels has no effect on {place} without dataset.shape.")
    return examples.with_remarks(*remarks)


def frame_examples(frame: Any, targets: np.ndarray, classes: int, group: str | None) -> Examples:
    """A frame of inputs as `Examples`. Every column but the `group` is used.

    `targets` is each row's class, from 0 to `classes`; or, if that is 0, rows × values.
    """
    text = [name for name in frame.columns if frame[name].dtype.name == "category"]
    table = from_frame("X", frame, Reading(text=[*filter(None, [group]), *text]))
    group = group and table.column(group).name
    names = tuple(name for name in table.frame.columns if name != group)
    text = [table.column(name).name for name in text]
    keys = LabelledDataset(name="custom", group=group, keep=names, categorical=tuple(text))
    examples = Examples(
        source="X",
        sizes={"train": len(table)},
        inputs=TableInputs([table], _input_columns(table, keys, []), text),
        targets=targets,
        classes=[str(number) for number in range(classes)],
    )
    if not group:
        return examples
    groups = _group_names(table, group, False, [])
    if ((owners := table.positions(group, groups, ())) < 0).any():
        raise table.refusal(group, (owners < 0).argmax(), "names no group")
    return replace(examples, groups=groups, owners=owners)


def _labelled_tables(
    place: Path, files: Sequence[Path], keys: LabelledDataset, remarks: list[str]
) -> dict[str, Table]:
    """Reads each split's file. A test or validation file without labels is skipped."""
    named = {split: [file for file in files if split_of(file.name) == split] for split in WORDS}
    if len(files) == 1:
        named = {"train": list(files)}
    if not named["train"] or any(len(each) > 1 for each in named.values()):
        raise InputError(
            f"{place} holds {listed(file.name for file in files)}. Point dataset.path at one of "
            "them, or keep one with train in its name and one with test."
        )
    if unused := [file.name for file in files if [file] not in named.values()]:
        remarks.append(f"ignored {listed(unused)}")
    if all(file.suffix.lower() in PARQUET_SUFFIXES for file in files):
        for key in ("columns", "encoding"):
            if getattr(keys, key):
                raise InputError(f"dataset.{key} is for text, and {place} is Parquet.")
    text = [*filter(None, [keys.group]), *(keys.categorical or ()), *(keys.ignore or ())]
    reading = Reading(
        wanted=keys.columns or [*filter(None, [keys.target]), *text],
        text=text,
        headers=_headers(keys),
        decimal=keys.decimal,
        encoding=keys.encoding,
        missing=keys.missing,
    )
    file = named.pop("train")[0]
    first = without_footer(read_table(file, reading._replace(headers=reading.headers[:1])))
    if keys.target is None:
        raise InputError(
            f"Name the column of {first.source} to predict with dataset.target. It has "
            f"{listed(first.frame.columns, 60)}."
        )
    tables, target = {"train": first}, first.column(keys.target).name
    reading = reading._replace(wanted=list(first.frame.columns), usual_decimal=first.decimal)
    for split, (file,) in ((split, each) for split, each in named.items() if each):
        table = without_footer(read_table(file, reading))
        if table.find(target) and table.labels(target)[1] not in ([], ["?"]):
            tables[split] = table
        else:
            remarks.append(f"ignored {file.name}, which has no {target}")
    remarks += dict.fromkeys(remark for table in tables.values() for remark in table.remarks)
    if any(table.decimal == "," for table in tables.values()):
        remarks.append("decimal commas")
    return with_test(tables, remarks)


def _headers(keys: LabelledDataset) -> list[list[str]]:
    """The names for a file without a header: with the target, and without it."""
    if not keys.columns:
        return []
    return [list(keys.columns), [name for name in keys.columns if name != keys.target]]


def _with_exact_names(keys: LabelledDataset, table: Table) -> LabelledDataset:
    """With each column named as the table names it. No column may have two roles."""
    target, group = (name and table.column(name).name for name in (keys.target, keys.group))
    if group == target:
        raise InputError(f"dataset.group and dataset.target are both '{target}'.")
    ignore, categorical, keep = (
        tuple(table.column(name).name for name in names or ())
        for names in (keys.ignore, keys.categorical, keys.keep)
    )
    if clash := [name for name in keep if name in (target, group, *ignore)]:
        raise InputError(
            f"dataset.keep makes '{clash[0]}' of {table.source} an input, but it is also the "
            "target, the group or in dataset.ignore."
        )
    return replace(
        keys, target=target, group=group, ignore=ignore, categorical=categorical, keep=keep
    )


def _group_names(table: Table, name: str | None, exact: bool, remarks: list[str]) -> list[str]:
    """The groups' names. Only a blank is empty here, since NA may be North America."""
    if name is None:
        return []
    found = table.categories(name, exact, gaps=())
    if len(found) > MAX_GROUPS:
        raise InputError(
            f"{table.source}: column '{name}' has {len(found):,} different values, and the limit "
            f"for dataset.group is {MAX_GROUPS}."
        )
    return checked_categories(table, name, found, remarks)


def _kept_rows(
    table: Table, split: str, lacking: Mapping[str, np.ndarray], remarks: list[str]
) -> np.ndarray:
    """A mask of the rows in none of the masks in `lacking`, whose keys are the reasons."""
    kept = np.ones(len(table), bool)
    for why, rows in lacking.items():
        if count := int((rows & kept).sum()):
            noun = "row" if split == "train" else f"{WORDS[split]} row"
            remarks.append(f"ignored {number_of(count, noun)} {why}")
        if not (kept := kept & ~rows).any():
            raise InputError(f"{table.source} has only rows {why}.")
    return kept


def _input_columns(table: Table, keys: LabelledDataset, remarks: list[str]) -> Columns:
    """The columns that may be inputs. What the others hold is said in `remarks`."""
    left_out = {keys.target, keys.group, *(keys.ignore or ())}
    offered = [name for name in table.frame.columns if name not in left_out]
    by_kind: dict[str, list[str]] = {}
    for name in offered:
        if name in (keys.categorical or ()):
            kind = "text"
        elif name in (keys.keep or ()):
            kind = "numbers" if cell_kind(table, name) == "numbers" else "text"
        else:
            kind = kind_of(table, name)
        by_kind.setdefault(kind, []).append(name)
    text = by_kind.pop("text", [])
    used = {*text, *by_kind.pop("numbers", [])}
    remarks += [f"ignored {listed(names)} ({kind})" for kind, names in by_kind.items()]
    if by_kind.keys() & {"counters", "identifiers"}:
        remarks.append("dataset.keep makes an input of such a column")
    if not used:
        raise InputError(f"{table.source} has no column to predict from. {'; '.join(remarks)}")
    return Columns(
        names=[name for name in offered if name in used],
        categories=dict.fromkeys(text, ()),
        group=keys.group,
        decimal=table.decimal,
        encoding=keys.encoding,
        missing=keys.missing,
        headers=_headers(keys),
        offered=offered,
        version=VERSION,
    )


def _subjects(
    examples: Examples, table: Table, used: Collection[str | None], remarks: list[str]
) -> np.ndarray | None:
    """A number for each row, by the repeated identifier with the most values, if there is one.

    A net that has trained on one visit of a patient knows much of the next, so they stay together.
    """
    found = {}
    for name in table.frame.columns:
        if name not in used and (names_subjects(name) or _is_run_counter(table, name)):
            found[name] = table.labels(name)
    repeated = [
        name
        for name, (codes, texts) in found.items()
        if _FEW_SUBJECTS <= len(texts) < np.count_nonzero(codes >= 0)
    ]
    if not repeated:
        return None
    name = max(repeated, key=lambda name: len(found[name][1]))
    remarks.append(f"rows of one {name} stay together in any split that is made here")
    codes, own = found[name][0], np.arange(len(examples.targets))
    # Each site may number its patients from 1. A row without a number is a subject of its own.
    named = len(own) * (1 + examples.strata.groups[: len(table)]) + codes
    own[: len(table)] = np.where(codes < 0, own[: len(table)], named)
    return np.unique(own, return_inverse=True)[1]


def _is_run_counter(table: Table, name: str) -> bool:
    """Whether it is a counter whose equal values stand together, unlike one that starts again."""
    try:
        found = table.cells(name)
    except InputError:  # It holds lists, and is in dataset.ignore.
        return False
    runs = 1 + np.count_nonzero(np.diff(found.codes))
    return runs == len(found.cells) < len(table) and kind_of(table, name) == "counters"


def _leaky_columns(
    examples: Examples, table: Table, layout: Columns, keys: LabelledDataset
) -> list[str]:
    """The inputs that are monotonic in a table sorted by its target.

    A table's only input is exempt, since it is meant to give the answer.
    """
    targets = examples.targets[: len(table)]
    if len(layout.names) == 1 or not is_sorted_by(targets, bool(examples.classes)):
        return []
    trusted = {*layout.categories, *(keys.keep or ())}
    return [n for n in layout.names if n not in trusted and is_monotonic(table.numbers(n))]


def _as_pictures(
    examples: Examples, tables: Mapping[str, Table], layout: Columns, keys: LabelledDataset
) -> Examples:
    """Reads each row as the pixels of an image of `dataset.shape`."""
    if layout.categories:
        raise InputError(
            f"With dataset.shape, every column of {examples.source} is a pixel, but "
            f"{listed(layout.categories)} holds text. Leave it out with dataset.ignore."
        )
    pixels = {split: layout.encode(table, None)[0] for split, table in tables.items()}
    return replace(examples, inputs=array_inputs(examples.source, pixels, keys, layout))
