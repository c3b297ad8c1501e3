"""Calling any Flax module for training or for scoring."""

import inspect
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
from jax import Array

#: The usual arguments by which a module is told that it is training, with that value.
_TRAINING = {"train": True, "training": True, "deterministic": False, "use_running_average": False}


def mode(net: nn.Module, training: bool) -> dict[str, Any]:
    """The keyword arguments that put `net` in training or evaluation mode, if it has any."""
    taken = inspect.signature(net.__call__).parameters
    return {name: value == training for name, value in _TRAINING.items() if name in taken}


def evaluated(net: nn.Module, variables: Mapping[str, Any], *inputs: Any) -> Any:
    """The outputs of `net` in evaluation mode."""
    return net.apply(variables, *inputs, **mode(net, False))


def in_training(
    net: nn.Module, variables: Mapping[str, Any], key: Array, *inputs: Any
) -> tuple[Any, dict[str, Any]]:
    """The outputs with dropout, and the new values of every collection but `params`."""
    state = [collection for collection in variables if collection != "params"]
    rngs = {"dropout": key}
    outputs, updated = net.apply(variables, *inputs, rngs=rngs, mutable=state, **mode(net, True))
    return outputs, dict(updated)
