"""The sub-model task under other readings of what the paper leaves open."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import jax
from flax import linen as nn
from jax import Array
from pydantic import Field

from cstar_experiments.errors import InputError
from cstar_experiments.layers.initialisers import uniform
from cstar_experiments.nets.submodel_methods import Layer
from cstar_experiments.nets.submodel_mlp import SubmodelMLP
from cstar_experiments.settings import DENSE, NonNegative, Positive, added
from cstar_experiments.tasks.parts.labelled import Description
from cstar_experiments.tasks.parts.submodel_scorer import submodel_parts
from cstar_experiments.tasks.parts.submodel_task import SubmodelTask
from cstar_experiments.tasks.parts.submodels import (
    ClassificationSettings,
    SubmodelModel,
    submodel_net,
)
from cstar_experiments.tasks.parts.subsets import net_count
from cstar_experiments.training.task import Params


@dataclass(frozen=True, kw_only=True)
class SensitivitySettings(ClassificationSettings):
    init: Literal["calibrated"]
    #: A weight's variance is gain / (inputs · submodels^power), which is calibrated at 4 and 2.
    gain: Positive
    power: Annotated[NonNegative, Field(le=8)]
    bias: Literal["once", "per_input"]
    #: `equinox` is that library's default, U(±1/√inputs) for weights and biases.
    draw: Literal["scaled", "equinox"] = added("scaled")

    def __post_init__(self) -> None:
        if self.draw == "equinox":  # A grid's gains and powers then make one run.
            vars(self).update(gain=1 / 3, power=0.0)

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        unscaled = config.get("draw") == "equinox"
        return super().idle(config) | ({"gain", "power"} if unscaled else set())


class _BiasPerInput(SubmodelMLP):
    """Adds each bias once for every input of its layer, as the paper's Listing 1 does."""

    @nn.nowrap
    def _layer(self, count: int, size: int, depth: int) -> Layer:
        kernel, bias = super()._layer(count, size, depth)
        return Layer(kernel, self.units[depth] * bias)


def _net(s: SensitivitySettings, description: Description) -> SubmodelMLP:
    if s.coupling != DENSE:
        raise InputError("experiment=sensitivity varies the weights of coupling=dense alone.")
    if s.model.build or s.model.name == "skips":
        raise InputError("experiment=sensitivity varies the weights of model=cstar alone.")
    net = submodel_net(s, description)
    if s.bias == "once":
        return net
    arguments = net.algebra, net.units, net.method, net.initialisation, net.activation
    return _BiasPerInput(*arguments, dropout=net.dropout)


def _model(s: SensitivitySettings, description: Description, net: Any) -> SubmodelModel:
    factor = (s.gain / 4 * net_count(s, len(description.labels)) ** (2 - s.power)) ** 0.5

    def redraw(calibrated: Params, key: Array) -> Params:
        """The weights at the variance of `gain` and `power`, with the biases of `draw`."""
        params = {name: factor * value for name, value in calibrated["params"].items()}
        for number, name in enumerate(sorted(params)):
            if s.draw == "equinox" and name.endswith("_bias"):
                bound = params[name.replace("_bias", "_kernel")].shape[-1] ** -0.5
                own = jax.random.fold_in(key, number)
                params[name] = uniform(own, params[name].shape, bound=bound)
        return {"params": params}

    return SubmodelModel(s, description, net, redraw=redraw)


class Sensitivity(SubmodelTask):
    settings_type = SensitivitySettings
    make_net = _net
    make_model = _model
    make_parts = submodel_parts
    takes_tables = True
