"""Trying an optimiser on a net's weights before any training, to refuse it with the cause."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from optax.contrib import DifferentiallyPrivateAggregateState, MuonState, ScheduleFreeState

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.errors import InputError
from cstar_experiments.settings import Training
from cstar_experiments.training.devices import weight_shapes
from cstar_experiments.training.optax_adapters import scored_weights, states_in, weights_by_name
from cstar_experiments.training.optimiser import SEARCHES, SIZED_BY_LOSS, Optimiser
from cstar_experiments.training.task import Params, Task

#: The optimisers of the package's own files, which treat all weights alike and step downhill.
PLAIN = {"scale_by_adam", "adamw", "sgd"}
#: The trial takes many steps, since some transformations gather gradients before they move.
TRIAL_STEPS, TRIAL_RATE = 100, 1e-3
#: A relative rise of the trial's loss that rounding does not explain.
CLIMB = 1e-4
#: What Optax and JAX raise for arguments that do not fit.
MISFITS = (TypeError, ValueError, AttributeError, KeyError, IndexError, ZeroDivisionError)


def check_optimiser(task: Task, training: Training) -> None:
    """Raises `InputError` if the optimiser cannot train this task's weights as Optax documents."""
    optimiser = Optimiser(task, training)
    if training.optimizer == Training().optimizer:
        return
    weights = _weights(optimiser)
    try:
        state = jax.eval_shape(optimiser.init, weights)
        _check_state(state)
        jax.eval_shape(partial(_trial_step, optimiser), weights, state)
        _check_scoring(weights, state)
    except InputError:
        raise
    except MISFITS as error:
        raise InputError(_misfit(training, weights, error)) from error
    if not _is_plain(optimiser) and (climbing := _climbing(optimiser, weights)):
        raise InputError(_climb(optimiser, climbing, len(jax.tree.leaves(weights))))


def optimiser_revision(task: Task, training: Training) -> dict[str, int]:
    """An entry for the record's `optimizer`, where release 0.1 trained or scored otherwise.

    It gives those runs new hashes, and is empty for all others.
    """
    optimiser = Optimiser(task, training)
    if _is_plain(optimiser):
        return {}
    parts, state = optimiser.file.parts, jax.eval_shape(optimiser.init, _weights(optimiser))
    corrected = (
        states_in(state, ScheduleFreeState),  # Scored at the averaged weights
        parts & {"mechanize", "scale_by_rprop"},
        "adafactor" in parts and training.weight_decay,
        parts & SIZED_BY_LOSS and optimiser.l2,  # The loss includes the decay's penalty
        parts & SEARCHES and training.clip_norm,  # The search has the unclipped gradient
    )
    return {"revision": 2} if any(corrected) else {}


def _is_plain(optimiser: Optimiser) -> bool:
    config = optimiser.training.optimizer
    flat = not any(isinstance(value, dict | list) for value in config.values())
    return flat and optimiser.file.parts <= PLAIN


def _weights(optimiser: Optimiser) -> Params:
    if _is_plain(optimiser):  # Any shape does, which saves tracing the net.
        return {"params": jax.ShapeDtypeStruct((2,), jnp.float32)}
    try:
        return weight_shapes(optimiser.task)
    except (AlgebraError, OverflowError) as error:
        raise InputError(str(error)) from error


def _check_state(state: Any) -> None:
    """By the state, and not by the file, since a user's own function may build these."""
    if states_in(state, DifferentiallyPrivateAggregateState):
        raise InputError(
            "Differentially private aggregation needs each example's own gradient, and the loop "
            "computes one gradient for the whole batch."
        )
    if any(not jax.tree.leaves(part.mu) for part in states_in(state, MuonState)):
        raise InputError(
            "muon would leave every weight to AdamW, since it finds no matrix among them. Give "
            "muon_weight_dimension_numbers, to say which axes are the inputs and which the outputs."
        )


def _check_scoring(weights: Params, state: Any) -> None:
    try:
        jax.eval_shape(scored_weights, weights, state)
    except MISFITS as error:
        raise InputError(
            "This optimizer keeps the weights to score in its state, where a wrapper such as "
            "optax.flatten has changed their tree. Put that wrapper inside it."
        ) from error


def _squares(params: Params) -> Array:
    """The trial's loss, for each array."""
    return jnp.stack([jnp.sum(jnp.abs(weight) ** 2) for weight in jax.tree.leaves(params)])


def _trial_step(optimiser: Optimiser, params: Params, state: Any) -> tuple[Params, Any]:
    def loss_at(params: Params) -> Array:
        return _squares(params).sum()

    loss, grads = jax.value_and_grad(loss_at)(params)
    return optimiser.step(params, grads, state, jnp.float32(TRIAL_RATE), loss, loss_at)


def _climbing(optimiser: Optimiser, weights: Params) -> list[str]:
    """The names of the weights that move uphill on the sum of their squares.

    The trial has the net's tree and numbers of axes, which masks go by, but at most two entries
    along each axis.
    """
    unclipped = Optimiser(optimiser.task, replace(optimiser.training, clip_norm=0.0))
    random = np.random.default_rng(0)
    start = jax.tree.map(
        lambda w: np.asarray(random.uniform(1, 2, [min(n, 2) for n in w.shape]), w.dtype), weights
    )

    def step(carry: tuple[Params, Any], _: None) -> tuple[tuple[Params, Any], Array]:
        carry = _trial_step(unclipped, *carry)
        return carry, _squares(scored_weights(*carry))

    def growth(start: Params) -> Array:
        carry = start, unclipped.file.build(TRIAL_RATE).init(start)
        return jax.lax.scan(step, carry, length=TRIAL_STEPS)[1] / _squares(start)

    try:
        # Most steps decide: a climb may end in NaN, and a descent may overshoot.
        ratios = np.asarray(jax.jit(growth)(start))
    except MISFITS:  # An argument fits the net's own sizes only, as the caller has found.
        return []
    climbs = (ratios > 1 + CLIMB).sum(axis=0) > (ratios <= 1 + CLIMB).sum(axis=0)
    return [name for name, up in zip(weights_by_name(weights), climbs, strict=True) if up]


def _climb(optimiser: Optimiser, climbing: list[str], total: int) -> str:
    if len(climbing) < total:
        return (
            f"This optimizer would climb the loss in {', '.join(climbing[:3])}. Every weight needs "
            "a part that takes the learning rate: optax.masked passes the other weights' "
            "gradients on as their steps. Use optax.partition, with optax.set_to_zero for those "
            "that are to stay."
        )
    if optimiser.file.takes_rate:
        return (
            "This optimizer would climb the loss. The part that takes the learning rate gives the "
            "step its sign, and another part reverses or outweighs it."
        )
    return (
        "This optimizer would climb the loss: its updates point downhill already, and since none "
        "of its parts takes learning_rate, the loop multiplies them by −lr. Leave the sign out of "
        "its file, or name an optimiser that takes the learning rate."
    )


def _misfit(training: Training, weights: Params, error: Exception) -> str:
    cause = (str(error).splitlines() or [repr(error)])[0][:300]
    message = f"optimizer={training.optimizer.get('name')} cannot take a step: {cause}"
    if any(word in str(training.optimizer) for word in ("mask", "param_labels")):
        names = ", ".join(weights_by_name(weights))
        return f"{message} A mask or labels must follow the tree of the weights: {names}."
    return message
