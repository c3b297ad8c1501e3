"""Which of the defaults for a user's table a run takes, given what else its command says."""

from importlib.resources import files
from typing import Any

from yaml import safe_load

from cstar_experiments.config.compose import Composed
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.nets.couplings import FedAvg
from cstar_experiments.records.record import read_record
from cstar_experiments.records.sources import is_outside
from cstar_experiments.records.weights import run_folder
from cstar_experiments.tasks.parts.models import coupling_class
from cstar_experiments.tasks.parts.table_defaults import table_defaults


def defaults_for(composed: Composed, examples: Examples) -> dict[str, Any]:
    """The values of `derived.table`. There are none for pictures, or for a user's task or model."""
    cfg = composed.config
    if not examples.inputs.are_real_rows or is_outside(composed.task_class):
        return {}
    if "_target_" in cfg.model or (cfg.get("init_from") and not _took_defaults(cfg.init_from)):
        return {}
    # The loss is a sum over the groups, except for one net on all of them.
    is_one_net = cfg.algebra_name == "real" or coupling_class(cfg) is FedAvg
    defaults = table_defaults(examples, 1 if is_one_net else len(examples.groups) or 1)
    if "val_size" in composed.typed:
        defaults["keep_best"] = bool(cfg.val_size) or "val" in examples.sizes
    if cfg.partition == "shuffled":
        del defaults["linear_base"]
    if cfg.get("train_size") or cfg.algebra_name == "real":
        defaults.pop("partition", None)
    return defaults


def default_coupling(composed: Composed) -> dict[str, Any] | None:
    """The node of `coupling_for_groups`, unless the command asks for something that it lacks."""
    cfg, name = composed.config, composed.config.get("coupling_for_groups")
    if not name or cfg.get("coupling") or cfg.algebra_name != "matrix":
        return None
    if composed.typed & {"method", "penalty"} or cfg.model.name != "cstar":
        return None
    file = files("cstar_experiments.conf") / "coupling" / f"{name}.yaml"
    return safe_load(file.read_text("utf-8")) | {"name": name}


def _took_defaults(run: Any) -> bool:
    """Whether the source of a warm start did. The net has to be like its net."""
    config = read_record(run_folder(str(run))).config
    return bool(config.get("linear_base")) or config.get("group_weights") == "rows"
