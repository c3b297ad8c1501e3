"""`cstar-predict -o out.csv`: one row of answers for each row or item of the input."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cstar_experiments.data.naming import listed
from cstar_experiments.data.tables.cells import Table, plain_number, written
from cstar_experiments.errors import InputError
from cstar_experiments.inference.answers import class_names, read_inputs
from cstar_experiments.inference.loading import Trained
from cstar_experiments.records.files import writing
from cstar_experiments.records.frames import printable
from cstar_experiments.tasks.parts.labelled import LabelledModel
from cstar_experiments.tasks.parts.scores import log_probabilities


def write_predictions(
    trained: Trained, places: Sequence[Path], output: Path, keys: Sequence[str] = (), **options: Any
) -> int:
    """Writes the CSV, with the input's columns `keys` first. Returns the number of its rows."""
    model, output = trained.model, output.expanduser()
    if output.suffix.lower() != ".csv":
        raise InputError(f"--output is {output}, but answers are written to a .csv.")
    if any(output.resolve() == place.resolve() for place in places):
        raise InputError(f"{output} is the input. Choose another --output.")
    if not isinstance(model, LabelledModel) or len(model.description.labels) > 1:
        raise InputError("Only a net on one labelled data set writes a CSV. Leave out --output.")
    x, columns = read_inputs(trained, places)[0], model.description.inputs.columns
    table = columns.table(x) if columns and isinstance(x, Path) else None
    if keys and table is None:
        raise InputError("--keys names columns, and the input is no table.")
    copied = _key_columns(table, keys) if table is not None else {}
    scores = trained.scores(x if table is None else table, **options)
    answers = _answer_columns(trained, scores)
    if clash := copied.keys() & answers.keys():
        raise InputError(f"The output has {listed(clash)} already. Rename that key column.")
    if not keys:
        are_files = isinstance(x, list) and len(x) == len(scores)
        copied = {"picture": x} if are_files else {"row": range(len(scores))}
    sheet, cells = io.StringIO(), copied | answers
    lines = [list(cells), *zip(*cells.values(), strict=True)]
    csv.writer(sheet, lineterminator="\n").writerows(map(_field, line) for line in lines)
    with writing(output, trained.record.folder) as file:
        file.write(sheet.getvalue().encode())
    return len(scores)


def _key_columns(table: Table, keys: Sequence[str]) -> dict[str, Any]:
    """The cells as the file has them."""
    columns = [table.column(key) for key in keys]
    return {
        one.name: list(map(written, one.astype(object).where(one.notna(), ""))) for one in columns
    }


def _answer_columns(trained: Trained, scores: np.ndarray) -> dict[str, Any]:
    if not trained.classes:
        if scores.shape[1] == 1:
            return {"prediction": scores[:, 0].tolist()}
        return {f"prediction_{number}": own.tolist() for number, own in enumerate(scores.T)}
    names = class_names(trained, next(iter(trained.record.details["classes"])), trained.classes)
    shares = np.exp(log_probabilities(scores, trained.record.config.get("loss", "squared")))
    each = {f"probability_{name}": own.tolist() for name, own in zip(names, shares.T, strict=True)}
    return {"prediction": [names[best] for best in scores.argmax(1)]} | each


def _field(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless a quote precedes it."""
    if isinstance(cell, float):
        return f"{cell:.9g}"
    is_formula = isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell)
    return printable(f"'{cell}" if is_formula and not plain_number(cell, ".") else cell)
