"""The sub-model task under other readings of what the paper leaves open."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import jax
from flax import linen as nn
from pydantic import Field

from cstar_experiments.errors import InputError
from cstar_experiments.layers.initialisers import uniform
from cstar_experiments.nets.submodel_methods import Layer
from cstar_experiments.nets.submodel_mlp import SubmodelMLP
from cstar_experiments.settings import NonNegative, Positive, added, stock_value
from cstar_experiments.tasks.classification import Classification, ClassificationSettings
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
        if stock_value(self, "draw") == "equinox":  # A grid's gains and powers then make one run.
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


class Sensitivity(Classification):
    settings_type = SensitivitySettings
    revision = 1
    settings: SensitivitySettings

    def network(self) -> Any:
        if self._coupling:
            raise InputError("experiment=sensitivity varies the weights of coupling=dense alone.")
        if self.settings.model.name == "skips":
            return self._own_network()
        net = super().network()
        if self.settings.bias == "once":
            return net
        return _BiasPerInput(
            net.algebra,
            net.units,
            net.method,
            net.initialisation,
            net.activation,
            dropout=net.dropout,
        )

    def _own_network(self) -> Any:
        raise InputError("experiment=sensitivity varies the weights of model=cstar alone.")

    def init(self, key: Any) -> Params:
        s = self.settings
        equinox = stock_value(s, "draw") == "equinox"
        factor = (s.gain / 4 * self.nets ** (2 - s.power)) ** 0.5
        params = {name: factor * value for name, value in super().init(key)["params"].items()}
        for number, name in enumerate(sorted(params) if equinox else ()):
            if name.endswith("_bias"):
                bound = params[name.replace("_bias", "_kernel")].shape[-1] ** -0.5
                own = jax.random.fold_in(key, number)
                params[name] = uniform(own, params[name].shape, bound=bound)
        return {"params": params}
