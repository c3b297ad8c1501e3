"""Sides that several benchmarks share: a run's own training steps, and the machine's limit."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.harness import Side, Timed
from cstar_experiments import allocator

if TYPE_CHECKING:
    from cstar_experiments.training.task import Task


def steps(label: str, *overrides: str, count: int = 1, images: int = 6000) -> Side:
    """One step of the run that `cstar-train` makes of `overrides`, taken `count` to a call."""
    arguments = {"overrides": overrides, "count": count, "images": images}
    return Side(label, _steps, arguments, environment=allocator.JAX_SETTING)


def at_product_rate(operations: float) -> Side:
    label = f"{operations / 1e9:,.0f} GFLOP at the rate of one large product"
    return Side(label, _product, {"operations": operations})


def write_noise(folder: Path, images: int) -> str:
    """Pictures of MNIST's size, whose content does not change the time. Returns the override."""
    rng = np.random.default_rng(0)
    x_train, x_test = (rng.integers(0, 256, (n, 28, 28), np.uint8) for n in (images, 10_000))
    y_train, y_test = np.arange(images) % 10, np.arange(10_000) % 10
    np.savez(folder / "noise.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    return f"dataset.path='{folder / 'noise.npz'}'"


def task_for(overrides: list[str], images: int) -> "Task":
    """With `dataset=custom`, the task reads so many `images` of noise."""
    import jax

    from cstar_experiments.config.compose import compose
    from cstar_experiments.config.runs import single_run
    from cstar_experiments.training.stepper import PRECISIONS

    with tempfile.TemporaryDirectory() as folder:
        noise = [write_noise(Path(folder), images)] if "dataset=custom" in overrides else []
        task = single_run(compose(*overrides, *noise)).task
    jax.config.update("jax_default_matmul_precision", PRECISIONS[task.settings.precision])
    return task


def _steps(overrides: list[str], count: int, images: int) -> Timed:
    from cstar_experiments.training.stepper import Stepper

    allocator.keep_freed_memory()
    stepper = Stepper(task_for(overrides, images))
    state = stepper.start()

    def call() -> None:
        nonlocal state
        state = stepper.advance(state, count)
        if not np.isfinite(state.loss):
            raise FloatingPointError("The loss is not finite, so the steps stopped early.")

    return Timed(call, 1 / count)


def _product(operations: float) -> Timed:
    import jax

    size = 4096 if jax.default_backend() == "cpu" else 16384
    matrix = jax.random.normal(jax.random.key(0), (size, size))
    product = jax.jit(lambda a, b: jax.numpy.matmul(a, b, precision="highest"))
    return Timed(lambda: product(matrix, matrix).block_until_ready(), operations / (2 * size**3))
