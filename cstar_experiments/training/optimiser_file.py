"""From an optimiser's YAML file to an Optax transformation with the run's rate and weight decay."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import optax
from jax import Array

from cstar_experiments.errors import InputError
from cstar_experiments.records.sources import imported
from cstar_experiments.training.optax_adapters import adapted

#: A mapping with a `_target_`, whose other entries are that function's arguments.
Node = Mapping[str, Any]

#: The transformations that have another name for `learning_rate`.
RATE_NAMES = {"polyak_sgd": "max_learning_rate"}
#: The same for `weight_decay`. Mechanic's argument of that name steadies its choice of a rate, and
#: shrinks no weight.
DECAY_NAMES = {"adafactor": "weight_decay_rate", "mechanize": None}
#: SAM's step uphill. Its `learning_rate` is the radius of that step, which the file gives.
UPHILL = "adv_optimizer"
LINE_SEARCHES = {"scale_by_zoom_linesearch", "scale_by_backtracking_linesearch"}
#: These take their input for the finished step, with its rate and its sign.
NEED_FINISHED_STEP = {*LINE_SEARCHES, "keep_params_nonnegative", "lookahead", "mechanize", "sam"}


class OptimiserFile:
    """Raises `InputError` if the file contradicts `lr` or `weight_decay`."""

    def __init__(self, config: Node, lr: float, weight_decay: float) -> None:
        self._config = {key: value for key, value in config.items() if key != "name"}
        self._weight_decay = weight_decay
        if "_target_" not in self._config:
            raise InputError("The optimizer's file needs a _target_, such as optax.lion.")
        self._functions: dict[str, Callable] = {}
        nodes = list(_nodes(self._config))
        #: The names of Optax's own functions that the file calls.
        self.parts = {self._optax_name(node) for node in nodes}
        #: Whether some part is given the rate, and so returns the finished step.
        self.takes_rate = any(map(self._rate_name, nodes))
        self.takes_decay = any(map(self._decay_name, nodes))
        self._check_rate(nodes, lr)
        if weight_decay:
            self._check_decay(nodes)

    def build(self, rate: Array | float) -> optax.GradientTransformationExtraArgs:
        built = self._built(self._config, rate)
        if not (hasattr(built, "init") and hasattr(built, "update")):
            raise InputError(
                f"{self._config['_target_']} returns a {type(built).__name__}, and not an Optax "
                "transformation."
            )
        return optax.with_extra_args_support(built)

    def _built(self, node: Any, rate: Array | float | None) -> Any:
        """With no `rate`, the functions get the file's arguments alone."""
        if isinstance(node, list):
            return [self._built(item, rate) for item in node]
        if not isinstance(node, Mapping):
            return node
        given = {
            key: self._built(value, None if key == UPHILL else rate)
            for key, value in node.items()
            if key != "_target_"
        }
        if "_target_" not in node:
            return given
        if rate is not None:
            if name := self._rate_name(node):
                given[name] = rate
            if name := self._decay_name(node):
                given.setdefault(name, self._weight_decay)
        later, arguments = given.pop("_partial_", False), given.pop("_args_", ())
        call = partial(self._function(node), *arguments, **given)
        return call if later else adapted(self._optax_name(node), call(), given)

    def _check_rate(self, nodes: list[Node], lr: float) -> None:
        for node in nodes:
            if (name := self._rate_name(node)) and node.get(name, lr) != lr:
                raise InputError(f"Leave {name} out of the optimizer's file: lr sets it.")
        if not self.takes_rate and (needy := sorted(self.parts & NEED_FINISHED_STEP)):
            raise InputError(
                f"{needy[0]} works on the finished step, but nothing in the optimizer's file takes "
                "the learning rate. Use it with an optimiser that does, such as optax.sgd."
            )

    def _check_decay(self, nodes: list[Node]) -> None:
        """A part whose decay the file sets to zero leaves the decay to the other parts."""
        decays = [decay for node in nodes if (decay := self._decay_of(node))]
        if self.takes_decay and (not decays or any(d != self._weight_decay for d in decays)):
            raise InputError("Both weight_decay and the optimizer's file set the decay.")
        for chain in (node for node in nodes if self._optax_name(node) == "chain"):
            links = [link for link in chain.get("_args_", ()) if link in nodes]
            decaying = [link["_target_"] for link in links if self._decay_of(link)]
            if len(decaying) > 1:
                raise InputError(
                    f"weight_decay would be applied by both {decaying[0]} and {decaying[1]}. In "
                    "the optimizer's file, set it to 0 for one of them."
                )

    def _decay_of(self, node: Node) -> Any:
        name = self._decay_name(node)
        return node.get(name, self._weight_decay) if name else None

    def _rate_name(self, node: Node) -> str | None:
        return self._if_taken(node, RATE_NAMES.get(self._optax_name(node), "learning_rate"))

    def _decay_name(self, node: Node) -> str | None:
        return self._if_taken(node, DECAY_NAMES.get(self._optax_name(node), "weight_decay"))

    def _if_taken(self, node: Node, name: str | None) -> str | None:
        return name if name in inspect.signature(self._function(node)).parameters else None

    def _optax_name(self, node: Node) -> str:
        """Empty for a function from elsewhere."""
        function = self._function(node)
        return function.__name__ if function.__module__.startswith("optax.") else ""

    def _function(self, node: Node) -> Callable:
        target = str(node["_target_"])
        if target not in self._functions:
            self._functions[target] = imported("optimizer", target)
        if not callable(self._functions[target]):
            raise InputError(f"optimizer is {target}, which is not a function.")
        return self._functions[target]


def _nodes(config: Any) -> Iterator[Node]:
    """The nodes that may be given the run's rate and decay, at any depth."""
    if isinstance(config, list):
        for item in config:
            yield from _nodes(item)
    elif isinstance(config, Mapping):
        if "_target_" in config:
            yield config
        yield from _nodes([value for key, value in config.items() if key != UPHILL])
