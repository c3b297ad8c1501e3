"""The classification nets of Tables 1 and 2."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.harness import Row, Side, Timed
from benchmarks.training import at_product_rate, steps, task_for, write_noise

WIDTH, BATCH = 128, 32
TABLE2_CELL = ("experiment=table2", "dataset=custom", "algebra=diagonal")
TABLE2_STEPS = 210


def table1(d: int, *more: str) -> tuple[str, ...]:
    return ("experiment=table1", "dataset=custom", f"submodels={d}", *more)


def column_operations(d: int) -> int:
    """Of one step by the column method, when it skips nothing."""
    units = WIDTH * d
    return d * (BATCH + 1) * (6 * (2 * units**2 + 10 * units * d) + 4 * 784 * units)


def plain_mlps(d: int, count: int) -> Timed:
    """Independent Flax MLPs under `jax.vmap`, with optax's Adam, scanned over `count` steps."""
    import jax
    import jax.numpy as jnp
    import optax
    from flax import linen as nn

    hidden = [layer for _ in range(3) for layer in (nn.Dense(WIDTH), nn.leaky_relu)]
    net, adam = nn.Sequential([*hidden, nn.Dense(10)]), optax.adam(1e-4)
    key = jax.random.key(0)
    data = jax.random.bits(key, (6000, 784), jnp.uint8), jnp.arange(6000) % 10
    batches = jax.random.randint(key, (count, d, BATCH), 0, 6000)
    params = jax.vmap(net.init, (0, None))(jax.random.split(key, d), jnp.ones(784))

    def train(state: Any, data: Any, batches: Any) -> Any:
        def loss(params: Any, batch: Any) -> Any:
            outputs = jax.vmap(net.apply)(params, data[0][batch] / 255)
            return optax.squared_error(outputs, jax.nn.one_hot(data[1][batch], 10)).mean()

        def step(state: Any, batch: Any) -> Any:
            value, grads = jax.value_and_grad(loss)(state[0], batch)
            updates, moments = adam.update(grads, state[1])
            return (optax.apply_updates(state[0], updates), moments), value

        return jax.lax.scan(step, state, batches)

    state, compiled = (params, adam.init(params)), jax.jit(train, donate_argnums=0)

    def call() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(compiled(state, data, batches))

    return Timed(call, 1 / count)


def scoring(overrides: list[str], share: float = 1.0) -> Timed:
    """The final scores, on a `share` of 10,000 test images."""
    import jax

    task = task_for([*overrides, f"test_size={round(share * 10_000)}"], 6000)
    params, data = jax.jit(task.init)(jax.random.key(0)), jax.device_put(task.data())
    return Timed(lambda: task.results(params, data), 1 / share)


def whole_cell() -> Timed:
    folder = tempfile.TemporaryDirectory()
    noise = write_noise(Path(folder.name), 60_000)

    def call() -> None:
        with tempfile.TemporaryDirectory(dir=folder.name) as runs:
            train = [sys.executable, "-m", "cstar_experiments.train", f"runs_dir={runs}"]
            subprocess.run([*train, *TABLE2_CELL, noise], check=True, capture_output=True)

    return Timed(call)


def cell_steps() -> Timed:
    side = steps("", *TABLE2_CELL, count=TABLE2_STEPS)
    return Timed(side.build(**side.arguments).call)


def planning(widths: int) -> Timed:
    """A dry run over two algebras, ten seeds, ten rates and so many widths."""
    folder = tempfile.TemporaryDirectory()
    sweep = ["-m", f"width=range(8,{8 + widths})", "seed=range(10)", "lr=range(1,11)"]
    from cstar_experiments.train import main

    return Timed(lambda: main([*sweep, "dry_run=true", f"runs_dir={folder.name}"]))


def _step(d: int) -> Side:
    """As in training, a call takes about a second's worth of steps."""
    return steps("column", *table1(d), count=max(1, 1200 // d**2))


ROWS = [
    *(
        Row(
            f"literal-d{d}",
            f"Table 1 step, d = {d}",
            _step(d),
            steps("literal", *table1(d, "method=literal"), count=max(1, 8000 // d**4)),
            target,
            ("Sub-models", d),
        )
        for d, target in ((5, None), (10, 20), (20, 60))
    ),
    *(
        Row(
            f"limit-d{d}",
            f"Table 1 step, d = {d}",
            _step(d),
            at_product_rate(column_operations(d)),
            {20: 0.85, 40: 0.95}[d],
            ("Sub-models", d),
        )
        for d in (20, 40)
    ),
    Row(
        "commutative-d40",
        "Commutative step, d = 40",
        steps("diagonal", *table1(40, "algebra=diagonal"), count=32),
        Side("jax.vmap of a Flax MLP, with optax", plain_mlps, {"d": 40, "count": 32}),
        1,
    ),
    Row(
        "scoring-d40",
        "Scoring 40 sub-models on 10,000 images",
        Side("folded", scoring, {"overrides": table1(40)}),
        Side(
            "column, scaled from 500 images",
            scoring,
            {"overrides": table1(40, "method=column"), "share": 0.05},
        ),
        10,
    ),
    Row(
        "whole-cell",
        "A commutative Table 2 run, start to exit",
        Side("cstar-train", whole_cell),
        Side("its training steps alone", cell_steps),
        0.5,
    ),
    Row(
        "planning",
        "Planning a sweep of 100 nets × 10 seeds × 10 rates",
        Side("ours", planning, {"widths": 50}),
        Side("10 nets", planning, {"widths": 5}),
        0.1,
    ),
    Row(
        "bfloat16-d20",
        "Table 1 step, d = 20, precision=bfloat16",
        steps("bfloat16", *table1(20, "precision=bfloat16")),
        steps("precision=highest", *table1(20)),
    ),
    Row(
        "scaling-batch",
        "Table 1 step, d = 10, ten times the batch",
        steps("batch of 320", *table1(10, "batch_size=320")),
        _step(10)._replace(label="the usual batch"),
        0.1,
    ),
    Row(
        "scaling-data",
        "Table 1 step, d = 10, on 600,000 images",
        steps("600,000 images", *table1(10), count=8, images=600_000),
        steps("60,000 images", *table1(10), count=8, images=60_000),
    ),
]
