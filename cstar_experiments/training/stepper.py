"""The compiled part of training: many steps of Adam in one call."""

import time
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
        advance = partial(_steps if task.looped else _step, task)
        self._advance: Callable = jax.jit(advance, donate_argnums=0, out_shardings=shardings)
        #: The seconds per step of each call to `advance`. The first includes compiling.
        self.timings: list[float] = []

    def start(self) -> State:
        return self._start(self._seed)

    def advance(self, state: State, count: int) -> State:
        """Takes up to `CAPACITY` steps, fewer if the loss stops being finite. Consumes `state`."""
        batches = self.task.batches(int(state.step), count)
        lr = np.float32(self.task.settings.lr)
        began = time.perf_counter()
        if self.task.looped:
            padded = jax.tree.map(_padded, batches)
            state = self._advance(state, self.data, padded, np.int32(count), self._seed, lr)
        else:
            for index in range(count):
                state = self._advance(state, self.data, _row(batches, index), self._seed, lr)
        jax.block_until_ready(state)
        self.timings.append((time.perf_counter() - began) / count)
        return state


def _padded(rows: np.ndarray) -> np.ndarray:
    padded = np.zeros((CAPACITY, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows
    return padded


def _start(task: Task, seed: Array) -> State:
    params = task.init(jax.random.key(seed))
    return State(jnp.int32(0), jnp.float32(0), params, ADAM.init(params))


def _step(task: Task, state: State, data: Any, batch: Any, seed: Array, lr: Array) -> State:
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), 1), state.step)
    loss, grads = task.loss_and_grad(state.params, data, batch, key)
    # For a complex weight, JAX's gradient is the conjugate of the direction of ascent.
    updates, optimiser = ADAM.update(jax.tree.map(jnp.conj, grads), state.optimiser)
    rate = lr * task.schedule(state.step)
    params = jax.tree.map(lambda p, update: p - rate * update, state.params, updates)
    return State(state.step + 1, loss.astype(jnp.float32), params, optimiser)


def _steps(
    task: Task, start: State, data: Any, batches: Any, count: Array, seed: Array, lr: Array
) -> State:
    def step(state: State) -> State:
        return _step(task, state, data, _row(batches, state.step - start.step), seed, lr)

    def unfinished(state: State) -> Array:
        return (state.step < start.step + count) & jnp.isfinite(state.loss)

    return jax.lax.while_loop(unfinished, step, start)


def _row(batches: Any, index: Array | int) -> Any:
    return jax.tree.map(lambda rows: rows[index], batches)
