"""The compiled part of training: many steps of Adam in one call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from cstar_experiments.tasks.base import Params, Task
from cstar_experiments.training.devices import replicated, state_shardings

#: The most steps in one call. Batches are padded to it, so that every call runs one program.
CAPACITY = 512
ADAM = optax.scale_by_adam()
PRECISIONS = {"highest": "highest", "default": "default", "bfloat16": "BF16_BF16_F32"}


class State(NamedTuple):
    step: Array
    #: The loss of the last step.
    loss: Array
    params: Params
    optimiser: Any


class Stepper:
    """Trains one task. The seed and the rate are arguments, so sweeping them compiles nothing."""

    def __init__(self, task: Task, devices: int = 1) -> None:
        self.task = task
        self._seed = np.int32(task.settings.seed)
        start = jax.jit(partial(_start, task))
        shapes = start.eval_shape(self._seed)
        shardings = state_shardings(shapes, task.submodel_axes, devices)
        #: The state's shapes, types and places on the devices.
        self.layout: State = jax.tree.map(
            lambda leaf, place: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=place),
            shapes,
            shardings,
        )
        self.data = jax.device_put(task.data(), replicated(devices))
        self._start: Callable = jax.jit(start, out_shardings=shardings)
        self._advance = jax.jit(partial(_advance, task), donate_argnums=0, out_shardings=shardings)

    def start(self) -> State:
        return self._start(self._seed)

    def advance(self, state: State, count: int) -> State:
        """Takes up to `CAPACITY` steps, fewer if the loss stops being finite. Consumes `state`."""
        batches = jax.tree.map(_padded, self.task.batches(int(state.step), count))
        lr = np.float32(self.task.settings.lr)
        return self._advance(state, self.data, batches, np.int32(count), self._seed, lr)


def _padded(rows: np.ndarray) -> np.ndarray:
    padded = np.zeros((CAPACITY, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows
    return padded


def _start(task: Task, seed: Array) -> State:
    params = task.init(jax.random.key(seed))
    return State(jnp.int32(0), jnp.float32(0), params, ADAM.init(params))


def _advance(
    task: Task, start: State, data: Any, batches: Any, count: Array, seed: Array, lr: Array
) -> State:
    stream = jax.random.fold_in(jax.random.key(seed), 1)

    def step(state: State) -> State:
        batch = jax.tree.map(lambda rows: rows[state.step - start.step], batches)
        key = jax.random.fold_in(stream, state.step)
        loss, grads = task.loss_and_grad(state.params, data, batch, key)
        # For a complex weight, JAX's gradient is the conjugate of the direction of ascent.
        updates, optimiser = ADAM.update(jax.tree.map(jnp.conj, grads), state.optimiser)
        rate = lr * task.schedule(state.step)
        params = jax.tree.map(lambda p, update: p - rate * update, state.params, updates)
        return State(state.step + 1, loss.astype(jnp.float32), params, optimiser)

    def unfinished(state: State) -> Array:
        return (state.step < start.step + count) & jnp.isfinite(state.loss)

    return jax.lax.while_loop(unfinished, step, start)
