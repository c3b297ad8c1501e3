"""The data of runs that earlier releases stored without a `rows.npz`.

Those releases split rows without looking for copies, and did not record which rows a run had seen.
To score such a run, or to start from its weights, its split is made again here.

Three other places serve earlier runs, since they are part of a class: version 1 of the rule that
reads a cell (`tables/cells.py`), an `Inputs` without a `divisor`, and `Splits.is_revised`.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from cstar_experiments.data.labelled.encoded import LabelledSet, encoded, resized_set
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.row_splits import RowSplit, SeenRows, ValSize, divide_rows
from cstar_experiments.data.labelled.sources import Source, read_source
from cstar_experiments.data.labelled.stored_runs import StoredRun
from cstar_experiments.data.labelled.targets import Target
from cstar_experiments.data.sampling import interleaved
from cstar_experiments.data.scaling import Scaling
from cstar_experiments.errors import InputError


def replayed_set(source: Source, name: str, run: StoredRun, val_size: ValSize) -> LabelledSet:
    """Returns the set called `name`, split and encoded exactly as `run` had it."""
    inputs = run.inputs
    if inputs and inputs.columns:
        source = source._replace(keys=replace(source.keys, missing=()))
    examples = replace(run.aligned(read_source(source), name), label_type="str")
    if inputs and inputs.resolution:
        # The record has the shape after resizing, so the encoding is fitted again.
        inputs = None
    split = _unchecked_split(examples, val_size)
    scaling = Scaling(source.keys.scaling, own_model=False, outputs=examples.outputs)
    data = encoded(examples, split, scaling, inputs, Target.from_record(run.details))
    return resized_set(data, source.keys.resolution, source.path)


def recovered_rows(source: Source, name: str, run: StoredRun, val_size: ValSize) -> SeenRows | None:
    """Returns the rows that `run` has seen, if replaying it on this data gives its fingerprint.

    Returns None if it trained on another built-in set, which shares no row with this data. In any
    other case its rows are unknown, and the warm start is refused.
    """
    stored_val_size = run.config.get("val_size", 0)
    if not (stored_val_size and callable(val_size)):
        val_size = stored_val_size
    with suppress(InputError):
        data = replayed_set(source, name, run, val_size)
        if any(found.startswith(data.fingerprint) for found in run.fingerprints.values()):
            return data.seen()
    if run.is_built_in and name not in run.fingerprints:
        return None
    raise InputError(
        "The run that init_from names had other data, and has not stored which rows it trained "
        "on, so some of them might be scored here. Train it again with force=true."
    )


def _unchecked_split(examples: Examples, val_size: ValSize) -> RowSplit:
    """Holds out the first rows of a stratified shuffle, even if that parts a row from its copy."""

    def choose(split: str, rows: np.ndarray, count: int) -> np.ndarray:
        return rows[interleaved(examples.strata.take(rows))[:count]]

    return divide_rows(examples, val_size, choose)
