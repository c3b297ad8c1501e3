"""Reading what runs have stored."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cstar_experiments.errors import InputError
from cstar_experiments.records.identity import flatten
from cstar_experiments.records.layout import check_layout
from cstar_experiments.records.metrics import Metric, undeclared
from cstar_experiments.records.upgrade import upgraded_provenance

FORMAT = 1
RESULT = "result.json"
HISTORY = "history.jsonl"
STATUS = "status.json"
#: Ends the name of a file that holds all the trials of one search, with a run on each line.
TRIALS = ".trials.jsonl"
LOCK = "lock"
CHECKPOINTS = "checkpoints"
#: Where the run's data was. It names paths, so it is no part of the record.
PATHS = "paths.json"


class Damaged(InputError):
    """A record or a curve that is not what a run wrote."""


@dataclass(frozen=True)
class Record:
    """A finished run."""

    folder: Path
    config: dict[str, Any]
    metrics: dict[str, float]
    provenance: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: The curve of a run from a file of trials, whose `folder` is only a name.
    curve: list[dict[str, Any]] | None = None

    @cached_property
    def settings(self) -> dict[str, Any]:
        return flatten(self.config)

    @property
    def trial(self) -> bool:
        """Whether it is part of a search. Such a run enters no table of results."""
        return "trial" in self.config

    @property
    def searched(self) -> list[str]:
        """The settings that a search chose for it."""
        return [key for key in self.config.get("search", ()) if key != "seed"]

    @property
    def objective(self) -> str | None:
        """The metric by which its settings may be chosen, if it has one."""
        held = [name for name in self.metrics if self.metric(name).split == "val"]
        return next(iter(self.provenance.get("validation", held)), None)

    def metric(self, name: str) -> Metric:
        declared = self.provenance.get("declared", {})
        return Metric(**declared[name]) if name in declared else undeclared(name)

    def history(self) -> list[dict[str, Any]]:
        """The curve. A picture's value is its file, relative to `folder`."""
        if self.curve is not None:
            return self.curve
        path = self.folder / HISTORY
        try:
            lines = filter(bytes.strip, path.read_bytes().splitlines())
            if points := [dict(json.loads(line)) for line in lines]:
                return points
        except OSError as error:
            raise InputError(f"Cannot read the learning curve in {path}: {error}") from error
        except (ValueError, TypeError, RecursionError) as error:
            raise Damaged(f"{path} is damaged ({error}).") from error
        raise Damaged(f"{path} is empty.")


def read_record(folder: Path) -> Record:
    """The record in a run's folder, in today's form. Raises `InputError` if there is none."""
    path = folder / RESULT
    try:
        return _parsed(path, path.read_bytes())
    except FileNotFoundError as error:
        raise InputError(f"{folder} is not a finished run: it has no {RESULT}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _parsed(path: Path, text: bytes) -> Record:
    """From a `RESULT`, or from a line of a file of trials, which adds the run's name and curve."""
    try:
        stored = json.loads(text)
        version = stored["format"]
        if type(version) is not int:
            raise ValueError("its format is no number")
        if version == FORMAT:
            check_layout(stored)
            parts = stored["config"], stored["metrics"], upgraded_provenance(stored)
            record = Record(path.parent, *parts, stored.get("details", {}), stored.get("notes", []))
            if path.name == RESULT:
                return record
            curve = list(map(dict, stored["history"]))
            return replace(record, folder=path.parent / stored["name"], curve=curve)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Damaged(f"{path} is damaged ({type(error).__name__}: {error}).") from error
    raise InputError(f"{path} has format {version}; this release reads {FORMAT}. Please upgrade.")


def whole_record(folder: Path) -> Record:
    """The record, if its curve is sound too. A copy of a record need not have one."""
    record = read_record(folder)
    if (folder / HISTORY).exists():
        record.history()
    return record


def is_finished(folder: Path) -> bool:
    """Whether the run has a whole record. One that this release cannot read, such as a later
    release's, is an error, so that it is not replaced unasked."""
    try:
        whole_record(folder)
    except Damaged:
        return False
    except InputError as error:
        if (folder / RESULT).exists():
            raise InputError(f"{error} Pass force=true to replace it.") from error
        return False
    return True


def is_whole(folder: Path) -> bool:
    with suppress(InputError):
        return bool(whole_record(folder))
    return False


def set_aside_if_damaged(folder: Path) -> None:
    """Moves a damaged run's files into a subfolder, so that it can be trained again."""
    try:
        whole_record(folder)
    except Damaged as error:
        aside = Path(tempfile.mkdtemp(prefix="damaged-", dir=folder))
        # In this order, a kill halfway leaves a run that is damaged or unfinished.
        for name in ("weights.npz", "rows.npz", "pictures", "wandb", STATUS, RESULT, HISTORY):
            if (folder / name).exists():
                (folder / name).rename(aside / name)
        print(f"Warning: {error} Its run is set aside in {aside}.", file=sys.stderr)
    except InputError:
        pass


def finished_runs(runs_dir: Path) -> list[Record]:
    """The records at any depth under `runs_dir`, and those of files of trials in its top two
    levels. A damaged one is left out, with a warning."""
    readers = [
        partial(whole_record, folder)
        for folder in run_folders(runs_dir)
        if (folder / RESULT).exists()
    ]
    for path in sorted(runs_dir.glob(f"*{TRIALS}")) + sorted(runs_dir.glob(f"*/*{TRIALS}")):
        readers += [partial(_parsed, path, line) for line in path.read_bytes().splitlines()]
    records = []
    for read in readers:
        try:
            records.append(read())
        except InputError as error:
            print(f"Warning: left out a run. {error}", file=sys.stderr)
    return records


def read_status(folder: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    try:
        return dict(json.loads((folder / STATUS).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def has_diverged(folder: Path) -> bool:
    return read_status(folder).get("diverged") is True


def run_folders(runs_dir: Path) -> Iterator[Path]:
    """Every run at any depth under `runs_dir`, finished or not."""
    if not runs_dir.is_dir():
        raise InputError(f"There is no folder {runs_dir}. Give the runs' folder with --runs.")
    for folder, subfolders, files in os.walk(runs_dir):
        subfolders.sort()
        if RESULT in files or STATUS in files:
            subfolders.clear()
            yield Path(folder)


def is_running(folder: Path) -> bool:
    """Whether a process holds the run's lock. The system frees it if that process dies."""
    if not (folder / STATUS).exists():
        return False
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except OSError as error:
        return isinstance(error, Timeout)
