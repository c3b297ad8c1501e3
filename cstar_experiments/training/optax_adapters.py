"""The Optax transformations that need more of a training loop than `init` and `update`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from optax import GradientTransformation
from optax.contrib import SAMState, ScheduleFreeState, schedule_free_eval_params

from cstar_experiments.errors import InputError
from cstar_experiments.training.task import Params

#: The transformations that act on matrices, with their argument that says which axes form one.
MATRIX_AXES = {
    "muon": "muon_weight_dimension_numbers",
    "scale_by_muon": "weight_dimension_numbers",
    "galore": "weight_dimension_numbers",
    "scale_by_galore": "weight_dimension_numbers",
}
#: The numbers of axes of a scalar, a vector, a matrix and the kernel of Flax's 2-D convolution.
USUAL_RANKS = (0, 1, 2, 4)


class Lookahead(NamedTuple):
    """The loop trains the fast weights, so the slow ones are part of the optimiser's state."""

    slow: Params
    inner: Any


def adapted(name: str, built: Any, arguments: Mapping[str, Any]) -> Any:
    """What Optax's function `name` has `built` from `arguments`, in the form that the loop runs."""
    if name == "lookahead":
        return _with_slow_weights(built)
    if name == "sam":
        return _with_grad_fn_alone(built)
    if name == "MultiSteps":  # So that the loss reaches the optimiser inside.
        return optax.GradientTransformationExtraArgs(built.init, built.update)
    if name == "scale_by_rprop":  # Unlike the others that take the rate, it leaves out the sign.
        return optax.chain(built, optax.scale(-1))
    if name in MATRIX_AXES and arguments.get(MATRIX_AXES[name]) is None:
        return built._replace(init=partial(_init_on_matrices, name, built))
    return built


def states_in(state: Any, *kinds: type) -> list[Any]:
    """The outermost parts of an optimiser's `state` that are of these `kinds`."""
    parts = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, kinds))
    return [part for part in parts if isinstance(part, kinds)]


def scored_weights(params: Params, state: Any) -> Params:
    """The weights to score and to store. Some optimisers take their gradients at other `params`."""
    for part in states_in(state, ScheduleFreeState, Lookahead, SAMState):
        if isinstance(part, ScheduleFreeState):
            params = _where_unmasked(partial(_averaged, part), part.z, params)
        elif isinstance(part, Lookahead):
            params = _where_unmasked(lambda slow, fast: slow, part.slow, params)
        else:
            if part.cache is not None:  # Until it synchronises, SAM's weights are uphill of these.
                uphill = partial(jnp.where, part.steps_since_sync > 0)
                params = _where_unmasked(uphill, part.cache, params)
            params = scored_weights(params, part.opt_state)
    return params


def weights_by_name(params: Params) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(params)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _averaged(state: ScheduleFreeState, z: Any, y: Any) -> Any:
    return schedule_free_eval_params(state._replace(z=z), y)


def _where_unmasked(combine: Any, kept: Params, params: Params) -> Params:
    """Under a mask, a part of the optimiser has `kept` values for some of the weights only."""

    def is_masked(node: Any) -> bool:
        return isinstance(node, optax.MaskedNode)

    def combined(own: Any, weight: Any) -> Any:
        return weight if is_masked(own) else combine(own, weight)

    return jax.tree.map(combined, kept, params, is_leaf=is_masked)


def _with_slow_weights(lookahead: GradientTransformation) -> GradientTransformation:
    def init(params: Params) -> Lookahead:
        return Lookahead(params, lookahead.init(optax.LookaheadParams.init_synced(params)))

    def update(grads: Params, state: Any, params: Params = None) -> tuple[Params, Lookahead]:
        both = optax.LookaheadParams(fast=params, slow=state.slow)
        updates: Any
        updates, inner = lookahead.update(grads, state.inner, both)
        return updates.fast, Lookahead(optax.apply_updates(state.slow, updates.slow), inner)

    return GradientTransformation(init, update)


def _with_grad_fn_alone(sam: Any) -> GradientTransformation:
    """SAM refuses the arguments that are meant for other transformations."""

    def update(grads: Params, state: Any, params: Params = None, **extras: Any) -> Any:
        return sam.update(grads, state, params, grad_fn=extras["grad_fn"])

    return optax.GradientTransformationExtraArgs(sam.init, update)


def _init_on_matrices(name: str, built: GradientTransformation, params: Params) -> Any:
    """Optax takes the arrays with two axes for the matrices, and leaves the others to Adam.

    An algebra or a set of sub-models adds axes. Then no kernel has two, but a bias may.
    """
    weights = weights_by_name(params)
    odd = [
        path
        for path, weight in weights.items()
        if weight.ndim not in USUAL_RANKS or ("bias" in path and weight.ndim > 1)
    ]
    if odd or not any(weight.ndim == 2 for weight in weights.values()):
        shapes = ", ".join(f"{path} {weights[path].shape}" for path in [*(odd or weights)][:3])
        raise InputError(
            f"{name} takes the weights with two axes for a net's matrices, but this net stores its "
            f"layers otherwise: {shapes}. Give {MATRIX_AXES[name]} in the optimizer's file, to "
            "say which axes are the inputs and which the outputs."
        )
    return built.init(params)
