"""Run records: what identifies a run, and reading what it stored. Needs no JAX."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cstar_experiments.errors import InputError

FORMAT = 1
RESULT = "result.json"
HISTORY = "history.jsonl"
STATUS = "status.json"
LOCK = "lock"
CHECKPOINTS = "checkpoints"

#: For each key added to a released task, the value that keeps the earlier behaviour. At that value
#: the key is left out of hashes and cell keys, so that earlier runs stay valid.
EARLIER_BEHAVIOUR: dict[str, Any] = {"keep_best": False, "min_steps": 0, "val_views": 0}


@dataclass(frozen=True)
class Record:
    """A finished run."""

    folder: Path
    config: dict[str, Any]
    metrics: dict[str, float]
    provenance: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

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

    def history(self) -> list[dict[str, Any]]:
        """The curve. A picture's value is its file, relative to `folder`."""
        path = self.folder / HISTORY
        try:
            return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the curve in {path}: {error}") from error


def flatten(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config under the keys that one types: `algebra`, `algebra.degree`, `lr`. Lists become
    tuples."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            for inner, item in flatten(value).items():
                flat[key if inner == "name" else f"{key}.{inner}"] = item
        else:
            flat[key] = _hashable(value)
    return {key: v for key, v in flat.items() if (key, v) not in EARLIER_BEHAVIOUR.items()}


def lower_is_better(metric: str) -> bool:
    return "loss" in metric or "error" in metric


def best_of(scores: Sequence[Mapping[str, Any]], metric: str) -> int:
    """The position of the first of the best `scores`."""
    sign = -1 if lower_is_better(metric) else 1
    values = [-math.inf if math.isnan(s[metric]) else sign * s[metric] for s in scores]
    return values.index(max(values))


def run_name(config: Mapping[str, Any], fingerprints: Mapping[str, str], revision: int) -> str:
    """The run's folder: its main settings, then a hash of all that decides its result."""
    flat = flatten(config)
    identity = json.dumps([flat, fingerprints, revision], sort_keys=True)
    words = [flat[key] for key in ("experiment", "dataset", "model", "algebra") if key in flat]
    if "submodels" in flat:
        words.append(f"d{flat['submodels']}")
    words = [re.sub(r"\W+", "_", str(word), flags=re.ASCII)[:32] for word in words]
    digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
    return "-".join([*words, f"seed{flat['seed']}", digest])


def read_record(folder: Path) -> Record:
    path = folder / RESULT
    try:
        stored = json.loads(path.read_bytes())
        version = stored["format"]
        if version == FORMAT:
            parts = [dict(stored[key]) for key in ("config", "metrics", "provenance")]
            config, metrics, provenance = parts
            if missing := {"experiment", "seed"} - config.keys():
                raise KeyError(*missing)
            extras = stored.get("details", {}), stored.get("notes", [])
            return Record(folder, config, metrics, provenance, *extras)
    except FileNotFoundError as error:
        raise InputError(f"{folder} is not a finished run: it has no {RESULT}.") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
    raise InputError(f"{path} has format {version}; this release reads {FORMAT}. Please upgrade.")


def has_diverged(folder: Path) -> bool:
    try:
        return json.loads((folder / STATUS).read_bytes())["diverged"]
    except (OSError, ValueError, KeyError):
        return False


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


def _hashable(value: Any) -> Any:
    value = list(value.items()) if isinstance(value, Mapping) else value
    return tuple(_hashable(item) for item in value) if isinstance(value, list | tuple) else value
