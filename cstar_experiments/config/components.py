"""The classes that a config names: building them, and what a record keeps of them."""

import inspect
import re
from collections.abc import Mapping
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from yaml import safe_load

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.config.values import hints, plain, validated
from cstar_experiments.errors import InputError
from cstar_experiments.records.identity import digest
from cstar_experiments.records.sources import imported, is_outside, source_digest, targets_in
from cstar_experiments.settings import Model
from cstar_experiments.training.task import Task


def built(key: str, node: Mapping[str, Any], raw: Mapping[str, Any] | None = None) -> Any:
    """What a resolved `node` describes. An error names the key that its `raw` form refers to."""
    for part in targets_in(node):
        imported(key, part["_target_"])
    try:
        return instantiate(node, _convert_="all")
    except InstantiationException as error:
        cause: BaseException = error
        while isinstance(cause, InstantiationException) and cause.__cause__:
            cause = cause.__cause__
        first, _, rest = str(cause).partition(" ")
        if source := re.fullmatch(r"\${(\w+)}", str((raw or {}).get(first))):
            first = source[1]
        raise InputError(f"{first} {rest}") from error


def model_builder(node: Mapping[str, Any]) -> partial:
    """A user's model, with the arguments of its file."""
    left_out = ("name", "source")
    return built(
        "model", {k: v for k, v in node.items() if k not in left_out} | {"_partial_": True}
    )


def with_source(key: str, record: Mapping[str, Any], node: Any) -> dict[str, Any]:
    """`record`, with a digest of the code from outside the package that `node` names, if any."""
    things = [imported(key, part["_target_"]) for part in targets_in(node)]
    sources = [source_digest(thing) for thing in things if is_outside(thing)]
    return {**record, "source": digest(sources)} if sources else dict(record)


def algebra_record(name: str, raw: Any, nodes: Mapping[str, Any], algebra: Any) -> dict[str, Any]:
    """An algebra's name and arguments, as a record's config holds them.

    It leaves out an argument that only repeats another of the `nodes`, as its `raw` form shows, and
    the class if the name says which.
    """
    node = nodes["algebra"]
    repeats = [f"${{{key}}}" for key in nodes]
    own = {key: value for key, value in node.items() if raw[key] not in repeats}
    record = with_source("algebra", plain(own) | {"name": name}, node)
    if _packaged_class(name) == node["_target_"]:
        del record["_target_"]
    if table := getattr(algebra, "fingerprint", None):
        record["table"] = table
    return record


@cache
def _packaged_class(algebra: str) -> str | None:
    file = files("cstar_experiments.conf") / "algebra" / f"{algebra}.yaml"
    return safe_load(file.read_text("utf-8"))["algebra"]["_target_"] if file.is_file() else None


def settings_from(kind: type[Task], nodes: Mapping[str, Any], raw_algebra: Any = None) -> Any:
    """A task's settings, from plain values in which an algebra or a model is still a `_target_`."""
    values = dict(nodes)
    if "algebra" in values:
        values["algebra"] = built("algebra", values["algebra"], raw_algebra)
    hint = hints(kind.settings_type).get("model")
    if inspect.isclass(hint) and issubclass(hint, Model) and "_target_" in values.get("model", ()):
        values["model"] = values["model"] | {"build": model_builder(values["model"])}
    return validated(kind.settings_type, values)


def make_task(kind: type[Task], settings: Any, data_dir: Path) -> Task:
    try:
        return kind(settings, data_dir)
    except AlgebraError as error:
        raise InputError(str(error)) from error


def task_class(path: Any) -> type[Task]:
    kind = imported("task", str(path))
    if not (inspect.isclass(kind) and issubclass(kind, Task) and hasattr(kind, "settings_type")):
        raise InputError(f"task is {path}, which is not a subclass of Task with a settings_type.")
    if inspect.isabstract(kind):
        raise InputError(
            f"task is {path}, which lacks {', '.join(sorted(kind.__abstractmethods__))}."
        )
    return kind
