"""The classes that a config names: building them, and what a record keeps of them."""

import re
from collections.abc import Mapping
from functools import cache, partial
from importlib.resources import files
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from cstar_experiments.config.keys import plain
from cstar_experiments.errors import InputError
from cstar_experiments.records.identity import digest
from cstar_experiments.records.sources import imported, is_outside, source_digest, targets_in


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


def algebra_record(cfg: DictConfig, algebra: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Its name and arguments, but for those that only repeat one of the `settings`."""
    raw: Any = OmegaConf.to_container(cfg.algebra)
    node = settings["algebra"]
    repeats = [f"${{{name}}}" for name in settings]
    own = {key: value for key, value in node.items() if raw[key] not in repeats}
    record = with_source("algebra", plain(own) | {"name": cfg.algebra_name}, node)
    usual = packaged_algebra(cfg.algebra_name) or node
    if usual["_target_"] == node["_target_"] and "source" not in record:
        del record["_target_"]
    table = getattr(algebra, "fingerprint", None)
    return record | ({"table": table} if table else {})


@cache
def packaged_algebra(name: str) -> dict[str, Any] | None:
    """What the package's file of that name holds under `algebra`, unresolved."""
    file = files("cstar_experiments.conf") / "algebra" / f"{name}.yaml"
    if not file.is_file():
        return None
    stored: Any = OmegaConf.to_container(OmegaConf.create(file.read_text("utf-8")))
    return stored["algebra"]
