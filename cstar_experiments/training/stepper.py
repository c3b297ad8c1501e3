"""The compiled part of training: many steps in one call."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.errors import InputError
from cstar_experiments.settings import Training
from cstar_experiments.training.devices import replicated, state_shardings
from cstar_experiments.training.optax_adapters import scored_weights
from cstar_experiments.training.optimiser import Optimiser
from cstar_experiments.training.task import Params, Task, divided, joined, loss_and_state

#: The most steps in one call, and the most bytes of their batches. Batches are padded to that, so
#: that every call runs one program.
CAPACITY, BATCH_BYTES = 512, 2**25
PRECISIONS = {"highest": "highest", "default": "default", "bfloat16": "BF16_BF16_F32"}


class State(NamedTuple):
    step: Array
    #: The loss of the last step.
    loss: Array
    #: The weights, and the collections that are not trained.
    params: Params
    optimiser: Any


class Stepper:
    """Trains one task. The seed and the rate are arguments, so sweeping them compiles nothing."""

    def __init__(self, task: Task, devices: int = 1, training: Training | None = None) -> None:
        self.task = task
        self._optimiser = Optimiser(task, training or Training())
        self._seed = np.int32(task.settings.seed)
        # Two programs, since a large random draw needs several times its own memory for a while.
        draw = jax.jit(lambda seed: task.init(jax.random.key(seed)))
        start = jax.jit(partial(_start, task, self._optimiser))
        shapes = start.eval_shape(draw.eval_shape(self._seed))
        shardings = state_shardings(shapes, task.submodel_axes, devices)
        #: The state's shapes, types and places on the devices.
        self.layout: State = jax.tree.map(
            lambda leaf, place: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=place),
            shapes,
            shardings,
        )
        self.data = jax.device_put(task.data(), replicated(devices))
        self._draw: Callable = jax.jit(draw, out_shardings=shardings.params)
        self._start: Callable = jax.jit(start, out_shardings=shardings)
        step = partial(_step, task, self._optimiser)
        advance = partial(_steps, step) if task.looped else step
        self._advance: Callable = jax.jit(advance, donate_argnums=0, out_shardings=shardings)
        #: The seconds per step of each call to `advance`. The first includes compiling.
        self.timings: list[float] = []
        row = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(task.batches(0, 1)))
        self._capacity = int(np.clip(BATCH_BYTES // max(row, 1), 1, CAPACITY))

    def start(self, params: Params = None) -> State:
        """From `params`, or else from the task's initial weights."""
        return self._start(self._draw(self._seed) if params is None else params)

    def scored(self, state: State) -> Params:
        """The weights to score and to store, with the collections that are not trained."""
        trained, fixed = divided(self.task, state.params)
        return joined(scored_weights(trained, state.optimiser), fixed)

    def advance(self, state: State, count: int) -> State:
        """Takes up to `CAPACITY` steps, fewer if the loss stops being finite. Consumes `state`."""
        while count > self._capacity and np.isfinite(state.loss):
            state, count = self.advance(state, self._capacity), count - self._capacity
        count = min(count, self._capacity)
        batches = self.task.batches(int(state.step), count)
        lr = np.float32(self.task.settings.lr)
        began = time.perf_counter()
        if self.task.looped:
            padded = jax.tree.map(partial(_padded, self._capacity), batches)
            state = self._advance(state, self.data, padded, np.int32(count), self._seed, lr)
        else:
            for index in range(count):
                state = self._advance(state, self.data, _row(batches, index), self._seed, lr)
        jax.block_until_ready(state)
        self.timings.append((time.perf_counter() - began) / count)
        return state


def _padded(capacity: int, rows: np.ndarray) -> np.ndarray:
    padded = np.zeros((capacity, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows
    return padded


def _start(task: Task, optimiser: Optimiser, params: Params) -> State:
    return State(jnp.int32(0), jnp.float32(0), params, optimiser.init(divided(task, params)[0]))


def _step(
    task: Task, optimiser: Optimiser, state: State, data: Any, batch: Any, seed: Array, lr: Array
) -> State:
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), 1), state.step)
    value, grads = task.loss_and_grad(state.params, data, batch, key)
    (loss, updated), (trained, fixed) = loss_and_state(value), divided(task, state.params)
    if stray := sorted(updated.keys() - fixed.keys()):
        raise InputError(
            f"The loss returns new values for '{stray[0]}'. That has to be a collection of what "
            "`init` returns, for which `is_trained` is false."
        )

    def loss_at(trained: Params) -> Array:
        return loss_and_state(task.loss(joined(trained, fixed), data, batch, key))[0]

    grads = divided(task, grads)[0]
    rate = lr * optimiser.factor(state.step)
    trained, moments = optimiser.step(trained, grads, state.optimiser, rate, loss, loss_at)
    params = joined(trained, {**fixed, **updated})
    return State(state.step + 1, loss.astype(jnp.float32), params, moments)


def _steps(
    one: Callable, start: State, data: Any, batches: Any, count: Array, seed: Array, lr: Array
) -> State:
    def step(state: State) -> State:
        return one(state, data, _row(batches, state.step - start.step), seed, lr)

    def unfinished(state: State) -> Array:
        return (state.step < start.step + count) & jnp.isfinite(state.loss)

    return jax.lax.while_loop(unfinished, step, start)


def _row(batches: Any, index: Array | int) -> Any:
    return jax.tree.map(lambda rows: rows[index], batches)
