"""Learning a map between functions with a net over operators."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from cstar_experiments.algebras.operators import IntegralOperators, MultiplicationOperators
from cstar_experiments.data import function_pairs
from cstar_experiments.data.batches import epoch_steps, in_chunks, shuffled_batches
from cstar_experiments.data.copies import array_digests
from cstar_experiments.data.function_pairs import FunctionDataset, Pairs
from cstar_experiments.data.labelled.inputs import numbers
from cstar_experiments.errors import InputError
from cstar_experiments.nets.operator_net import OperatorNet
from cstar_experiments.records.metrics import Metric, on_splits
from cstar_experiments.settings import (
    Count,
    Depth,
    EpochSettings,
    NetSettings,
    Nonlinearity,
    ValueLoss,
    added,
)
from cstar_experiments.tasks.net_task import NetTask
from cstar_experiments.training.task import Cost, Params, Predictor, Results

GENERATED = "boundary_problem"
GENERATED_TRAIN, GENERATED_TEST = 1000, 200
MAX_FUNCTIONS = 100_000
#: The metric of each split.
METRICS = {"test": "error", "fine": "fine_error", "val": "val_error"}
#: The record shows so many test functions with the net's output.
EXAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class FunctionMapSettings(NetSettings, EpochSettings):
    dataset: FunctionDataset
    algebra: MultiplicationOperators | IntegralOperators
    width: Count
    depth: Depth
    batch_size: Count
    train_size: Annotated[int, Field(ge=1, le=MAX_FUNCTIONS)] | None
    val_size: Annotated[int, Field(ge=0, le=MAX_FUNCTIONS)]
    test_size: Count | None
    nonlinearity: Nonlinearity = added("gelu")
    loss: ValueLoss = added("squared")


class FunctionMaps(NetTask[FunctionMapSettings]):
    settings_type = FunctionMapSettings
    revision = 1
    usual_schedule = "linear"
    split_keys = ("val_size", "train_size")

    def __init__(self, settings: FunctionMapSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        s = settings
        self._file = function_pairs.read_pairs(s.dataset.path) if s.dataset.path else None
        self._overlap = function_pairs.overlap_of(self._file) if self._file else ""
        if self._file:
            self.fingerprints = {s.dataset.name: function_pairs.fingerprint(self._file)}
            if s.dataset.name == GENERATED:
                self.notes = [f"The data named {GENERATED} was read from a file, not generated."]
            grids = [pairs.grid for pairs in self._file.values()]
            self.data_summary = f"{s.dataset.path}: {function_pairs.describe_pairs(self._file)}"
            if self._overlap:
                self.notes = [*self.notes, f"{self._overlap}."]
                self.data_summary += f" {self._overlap}."
            stored = len(self._file["train"].inputs)
            self.train_size = s.train_size or max(stored - s.val_size, 1)
            if self.train_size + s.val_size > stored:
                raise InputError(
                    f"train_size and val_size take {self.train_size + s.val_size} functions, but "
                    f"{s.dataset.path} has {stored} to train on."
                )
            tests = [len(pairs.inputs) for name, pairs in self._file.items() if name != "train"]
            if self.train_size < stored or (s.test_size and s.test_size < max(tests)):
                self.extra_revision = 1  # Revision 1 took such subsets from the file's ends.
            if s.dataset.points != FunctionDataset.points:
                raise InputError(f"{s.dataset.path} has its own grid. Leave dataset.points out.")
            for split, pairs in self.splits.items():
                if not pairs.outputs.any():
                    raise InputError(
                        f"The outputs of the {split} functions in {s.dataset.path} are all zero, "
                        "so no relative error exists."
                    )
        elif s.dataset.name != GENERATED:
            raise InputError(
                f"This experiment maps functions to functions. Choose dataset={GENERATED}, or "
                "dataset=custom with dataset.path at an .npz file of them."
            )
        else:
            # Solving takes seconds, and the settings and `revision` decide what it gives.
            self.fingerprints = {s.dataset.name: "generated"}
            grids = [function_pairs.midpoints(function_pairs.REFINEMENT * s.dataset.points)]
            self.train_size = s.train_size or GENERATED_TRAIN
        for grid in grids:
            self._check_grid(grid)
        self._points = max(map(len, grids))
        per_epoch = epoch_steps(self.train_size, s.batch_size, "training functions")
        self.steps = s.length(per_epoch)

    def _build(self, details: Mapping[str, Any]) -> None:
        """Training finds the same lazily, since generating the data takes seconds."""
        self._grid = np.array(details["grid"])
        self._scales = [np.array(scale, np.float32) for scale in details["scales"]]
        self._channels = (len(self._scales[0]), len(self._scales[1]))

    def item_digests(self) -> tuple[np.ndarray, np.ndarray] | None:
        if not self._file:
            return None
        digests = {name: array_digests(pairs.inputs) for name, pairs in self.splits.items()}
        return digests.pop("train"), np.concatenate(list(digests.values()))

    def declared_metrics(self) -> dict[str, Metric]:
        declared = on_splits({"error": "lower"}, bool(self.settings.val_size))
        return declared | {"fine_error": Metric("test", "lower")}

    @cached_property
    def functions(self) -> Any:
        algebra = self.settings.algebra
        return algebra.functions if isinstance(algebra, IntegralOperators) else algebra

    @cached_property
    def splits(self) -> dict[str, Pairs]:
        s, end = self.settings, self.train_size + self.settings.val_size
        tests = min(GENERATED_TEST, s.test_size or GENERATED_TEST)
        given = self._file or function_pairs.generated_pairs(s.dataset.points, end, tests)
        splits = {name: self._subset(pairs, slice(s.test_size)) for name, pairs in given.items()}
        splits["train"] = self._subset(given["train"], slice(self.train_size))
        if s.val_size:
            splits["val"] = self._subset(given["train"], slice(-s.val_size, None))
        return splits

    @cached_property
    def net(self) -> OperatorNet:
        s = self.settings
        outputs = self._channels[1]
        return OperatorNet(s.algebra, outputs, s.width, s.depth, self._nonlinearity, self._dropout)

    def cost(self) -> Cost:
        s = self.settings
        rows = s.batch_size * self._points
        held = 4 * rows * s.width * s.depth + 2 * self._points * s.width**2 * s.depth
        stored = 4 * (self.train_size + s.val_size) * self._points * sum(self._channels)
        return Cost(6 * rows * s.depth * s.width**2, 4 * held + stored)

    def init(self, key: Array) -> Params:
        return self.net.init(key, jnp.zeros((1, 1, self._channels[0])), self.functions.interval[:1])

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        return self.splits["train"].inputs, self.splits["train"].outputs

    def batches(self, start: int, count: int) -> np.ndarray:
        s, items = self.settings, np.arange(self.train_size, dtype=np.int32)
        return shuffled_batches(items, s.batch_size, s.seed, start, count)

    def loss(self, params: Params, data: Any, batch: Array, key: Array) -> Array:
        inputs, outputs = (array[batch] for array in data)
        before, after = (scale[None, None] for scale in self._scales)
        predictions = self._forward(params, key, inputs / before, self._grid)[0] * after
        errors = self._errors((predictions - outputs) / after, jnp.zeros_like(outputs))
        return (errors.mean((0, 2)) * self._shares(self._grid)).sum()

    def curve_point(self, params: Params, data: Any) -> Mapping[str, float]:
        return {
            name: self._error(self._predict(params, split), self.splits[split])
            for split, name in METRICS.items()
            if split in self.splits
        }

    def results(self, params: Params, data: Any) -> Results:
        split = "fine" if "fine" in self.splits else "test"
        pairs = self.splits[split]
        curves = {
            "inputs": pairs.inputs,
            "outputs": pairs.outputs,
            "predictions": self._predict(params, split),
        }
        shown = slice(None, None, -(-len(pairs.grid) // 256))
        examples = {name: _short(array[:EXAMPLES, shown, 0]) for name, array in curves.items()}
        details = {
            "points": {name: len(pairs.grid) for name, pairs in self.splits.items()},
            "grid": self._grid.tolist(),
            "scales": [scale.tolist() for scale in self._scales],
            "affine_error": self._affine_error(),
            "examples": examples | {"grid": _short(pairs.grid[shown])},
        }
        if self._overlap:
            details["overlap"] = self._overlap
        return Results(dict(self.curve_point(params, data)), details)

    def predictor(self, params: Params) -> Predictor:
        def outputs(raw: Any, grid: Any = None) -> np.ndarray:
            """For functions × points (× channels), on `grid` or else on the training grid."""
            x, points = numbers(raw), self._grid if grid is None else numbers(grid).ravel()
            if x.ndim not in (2, 3) or np.atleast_3d(x).shape[1:] != (
                len(points),
                self._channels[0],
            ):
                raise InputError(
                    f"This run takes functions × {len(points)} points × {self._channels[0]} "
                    f"channels; the array has shape {x.shape}. Give other points with grid=."
                )
            order = np.argsort(points)
            self._check_grid(points[order])
            net = partial(jax.jit(partial(self._apply, points[order])), params)
            sorted_x = np.atleast_3d(x).astype(np.float32)[:, order]
            y = in_chunks(net, sorted_x, self.settings.batch_size)[None, :, np.argsort(order)]
            return y[..., 0] if x.ndim == 2 and y.shape[-1] == 1 else y

        return Predictor(outputs)

    def _subset(self, pairs: Pairs, part: slice) -> Pairs:
        """A file may be sorted, so its part is that of one fixed random order."""
        if not self._file:
            return pairs.take(part)
        rows = np.sort(np.random.default_rng(0).permutation(len(pairs.inputs))[part])
        return Pairs(pairs.grid, pairs.inputs[rows], pairs.outputs[rows])

    def _check_grid(self, grid: np.ndarray) -> None:
        """The cells at the two ends would hide an interval that is too long."""
        self.functions.cell_widths(grid)
        low, high = self.functions.interval
        if max(grid[0] - low, high - grid[-1]) > max(2 * np.diff(grid).max(), (high - low) / 20):
            raise InputError(
                f"The grid runs from {grid[0]:g} to {grid[-1]:g}, and so does not cover the "
                f"interval [{low:g}, {high:g}]. Set interval to the functions' domain."
            )

    @cached_property
    def _grid(self) -> np.ndarray:
        return self.splits["train"].grid

    @cached_property
    def _channels(self) -> tuple[int, int]:
        pairs = self._file and self._file["train"]
        return (pairs.inputs.shape[2], pairs.outputs.shape[2]) if pairs else (1, 1)

    @cached_property
    def _scales(self) -> list[np.ndarray]:
        """The root mean square of each input and each output channel, which is the net's unit."""
        sizes = [np.sqrt(np.square(array, dtype=float).mean((0, 1))) for array in self.data()]
        return [np.where(size > 0, size, 1).astype(np.float32) for size in sizes]

    def _apply(self, grid: np.ndarray, params: Params, inputs: Array) -> Array:
        before, after = (scale[None, None] for scale in self._scales)
        outputs: Any = self.net.apply(params, inputs / before, grid)
        return outputs * after

    @cached_property
    def _compiled(self) -> dict[str, Callable[..., Array]]:
        return {name: jax.jit(partial(self._apply, p.grid)) for name, p in self.splits.items()}

    def _predict(self, params: Params, split: str) -> np.ndarray:
        predict = partial(self._compiled[split], params)
        return in_chunks(predict, self.splits[split].inputs, self.settings.batch_size)

    def _shares(self, grid: np.ndarray) -> np.ndarray:
        widths = self.functions.cell_widths(grid)
        return widths / widths.sum()

    def _error(self, predictions: np.ndarray, pairs: Pairs) -> float:
        """‖prediction − truth‖ / ‖truth‖ in L², both taken over all the functions."""
        error, size = (
            np.square(array, dtype=float).sum((0, 2)) @ self._shares(pairs.grid)
            for array in (predictions - pairs.outputs, pairs.outputs)
        )
        return float(np.sqrt(error / size))

    def _affine_error(self) -> float:
        """The test error of the least-squares affine map: how far from linear the data is."""
        train, test = self.splits["train"], self.splits["test"]
        x_train, x_test = (
            np.insert((p.inputs / self._scales[0]).reshape(len(p.inputs), -1), 0, 1, axis=1)
            for p in (train, test)
        )
        matrix = np.linalg.lstsq(x_train, train.outputs.reshape(len(x_train), -1), rcond=1e-4)[0]
        return self._error((x_test @ matrix).reshape(test.outputs.shape), test)


def _short(values: np.ndarray) -> Any:
    return np.vectorize(lambda value: float(f"{value:.5g}"))(values).tolist()
