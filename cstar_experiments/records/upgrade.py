"""Records of earlier releases, brought to today's form as they are read.

No other module asks which release wrote a record. The stored file stays as it is.
"""

from collections.abc import Mapping
from typing import Any

#: `provenance.layer_defaults`, before and after the correction of the layers' defaults over groups.
FORMER_LAYER_DEFAULTS, LAYER_DEFAULTS = 1, 2

#: The first release did not name a run's task. The first of these keys in its config does.
_TASKS_BY_KEY = {
    "gain": "sensitivity.Sensitivity",
    "partition": "classification.Classification",
    "set_size": "digit_sums.DigitSums",
    "parameters": "packed_images.PackedImages",
    "frequency_scale": "pictures.PictureFitting",
    "rays": "scenes.SceneFitting",
    "z": "turned_digits.TurnedDigits",
    "inputs": "universality.Universality",
    "epochs": "function_maps.FunctionMaps",
}
#: All keys of that release's tasks. A config with any other is that of a user's task.
_FIRST_KEYS = """
    activation algebra alpha batch_size bias cnn_steps constant_bias curve_points dataset density
    depth epochs experiment features frequencies frequency_scale gain init inputs interval keep_best
    lr lr_decay method min_steps model parameters partition penalty power precision protocol rays
    resolution samples scale search seed set_size slope steps submodels test_size top_frequency
    train_size trial turntable_frames val_size val_views width z
"""
#: Nor did it name an algebra's class. These are called as the algebra is, in CamelCase.
_NAMESAKES = """
    bicomplex block_diagonal cayley_dickson circulant clifford complex coquaternion cyclic_group
    diagonal dihedral_group direct_product dual hyperbolic klein_four octonion parametrised
    quaternion real symmetric_group tessarine
"""
_ALGEBRAS = {name: name.title().replace("_", "") for name in _NAMESAKES.split()} | {
    "matrix": "Matrices",
    "functions": "functions.Functions",
    "integral_operators": "operators.IntegralOperators",
    "multiplication_operators": "operators.MultiplicationOperators",
}


def upgraded_provenance(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored record's provenance, with the entries that a run writes today.

    `task` and `algebra` stay absent where the record does not determine them.
    """
    config, provenance = stored["config"], dict(stored["provenance"])
    provenance.setdefault("layer_defaults", FORMER_LAYER_DEFAULTS)
    provenance.setdefault("names", provenance.pop("marks", {}).get("names", {}))
    if "task" not in provenance:
        if task := _first_task(config):
            provenance["task"] = f"cstar_experiments.tasks.{task}"
        if algebra := _first_algebra(config, stored.get("details", {})):
            provenance.setdefault("algebra", algebra)
    return provenance


def _first_task(config: Mapping[str, Any]) -> str | None:
    if config.keys() - _FIRST_KEYS.split():
        return None
    if "partition" in config and config.get("model") == {"name": "cstar_conv"}:
        return "convolutional.ConvolutionalClassification"
    return next((task for key, task in _TASKS_BY_KEY.items() if key in config), None)


def _first_algebra(config: Mapping[str, Any], details: Mapping[str, Any]) -> dict[str, Any] | None:
    """The algebra's class and arguments, as a config's node."""
    stored, net = config.get("algebra"), details.get("net")
    if not isinstance(stored, dict):
        return None
    name = str(stored.get("name"))
    arguments = {key: value for key, value in stored.items() if key != "name"}
    if isinstance(net, dict) and name not in ("real", "diagonal"):
        # The blocks of a net with sub-models say it all, even for an algebra file of a user's.
        name, arguments = "block_diagonal", {"blocks": net.get("blocks")}
    elif name in ("diagonal", "circulant", "matrix"):
        arguments.setdefault("size", config.get("submodels"))
    if name not in _ALGEBRAS:
        return None
    return {"_target_": f"cstar_experiments.algebras.{_ALGEBRAS[name]}", **arguments}
