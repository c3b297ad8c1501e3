"""Learning a map between functions with a net over operators."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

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
from cstar_experiments.tasks.parts.composed import (
    ComposedTask,
    DataInfo,
    DataPart,
    ModelOutputs,
    ModelPart,
    Parts,
    Scorer,
)
from cstar_experiments.tasks.parts.models import activation_of, forward, value_errors
from cstar_experiments.training.task import Cost, Params, Predictor, Results

GENERATED = "boundary_problem"
GENERATED_TRAIN, GENERATED_TEST = 1000, 200
MAX_FUNCTIONS = 100_000
#: The metric of each split.
METRICS = {"test": "error", "fine": "fine_error", "val": "val_error"}
#: The record shows so many test functions with the net's output, at up to so many points.
EXAMPLES, EXAMPLE_POINTS = 3, 256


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

    @property
    def functions(self) -> Any:
        """The functions that the operators act on, which know the interval and its quadrature."""
        algebra = self.algebra
        return algebra.functions if isinstance(algebra, IntegralOperators) else algebra


class PairData(DataPart):
    """Pairs of functions on a grid: from a user's file, or generated. A batch is (inputs, outputs).

    Generating takes seconds, so `splits` and the description are made when they are first needed.
    """

    def __init__(self, settings: FunctionMapSettings) -> None:
        s = self.settings = settings
        self._file = function_pairs.read_pairs(s.dataset.path) if s.dataset.path else None
        self.overlap = function_pairs.overlap_of(self._file) if self._file else ""
        if self._file:
            self.train_size = s.train_size or max(len(self._file["train"].inputs) - s.val_size, 1)
            self._check_file(self._file)
            self.info = self._file_info(self._file)
            grids, (_, inputs, outputs) = [p.grid for p in self._file.values()], self._file["train"]
            self.channels = inputs.shape[2], outputs.shape[2]
        elif s.dataset.name == GENERATED:
            self.train_size = s.train_size or GENERATED_TRAIN
            # The settings and `revision` decide what is generated.
            self.info = DataInfo(fingerprints={GENERATED: "generated"})
            grids = [function_pairs.midpoints(function_pairs.REFINEMENT * s.dataset.points)]
            self.channels = 1, 1
        else:
            raise InputError(
                f"This experiment maps functions to functions. Choose dataset={GENERATED}, or "
                "dataset=custom with dataset.path at an .npz file of them."
            )
        for grid in grids:
            _check_grid(s, grid)
        #: Of the finest grid.
        self.points = max(map(len, grids))
        self.steps = s.length(epoch_steps(self.train_size, s.batch_size, "training functions"))
        self.memory = 4 * (self.train_size + s.val_size) * self.points * sum(self.channels)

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
    def description(self) -> Mapping[str, Any]:  # type: ignore[override]
        """The training grid, and the root mean square of each input and each output channel."""
        sizes = [np.sqrt(np.square(array, dtype=float).mean((0, 1))) for array in self.arrays()]
        scales = [np.where(size > 0, size, 1).astype(np.float32).tolist() for size in sizes]
        return {"grid": self.splits["train"].grid.tolist(), "scales": scales}

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self.splits["train"].inputs, self.splits["train"].outputs

    def draw(self, start: int, count: int) -> np.ndarray:
        s, items = self.settings, np.arange(self.train_size, dtype=np.int32)
        return shuffled_batches(items, s.batch_size, s.seed, start, count)

    def batch(self, arrays: Any, drawn: Array, key: Array) -> tuple[Array, Array]:
        return arrays[0][drawn], arrays[1][drawn]

    def item_digests(self) -> tuple[np.ndarray, np.ndarray] | None:
        if not self._file:
            return None
        digests = {name: array_digests(pairs.inputs) for name, pairs in self.splits.items()}
        return digests.pop("train"), np.concatenate(list(digests.values()))

    def _check_file(self, file: Mapping[str, Pairs]) -> None:
        s, stored = self.settings, len(file["train"].inputs)
        if self.train_size + s.val_size > stored:
            raise InputError(
                f"train_size and val_size take {self.train_size + s.val_size} functions, but "
                f"{s.dataset.path} has {stored} to train on."
            )
        if s.dataset.points != FunctionDataset.points:
            raise InputError(f"{s.dataset.path} has its own grid. Leave dataset.points out.")
        for split, pairs in self.splits.items():
            if not pairs.outputs.any():
                raise InputError(
                    f"The outputs of the {split} functions in {s.dataset.path} are all zero, "
                    "so no relative error exists."
                )

    def _file_info(self, file: dict[str, Pairs]) -> DataInfo:
        s, notes = self.settings, []
        summary = f"{s.dataset.path}: {function_pairs.describe_pairs(file)}"
        if s.dataset.name == GENERATED:
            notes.append(f"The data named {GENERATED} was read from a file, not generated.")
        if self.overlap:
            notes.append(f"{self.overlap}.")
            summary += f" {self.overlap}."
        # Runs without this revision took their subsets from the file's ends.
        is_sampled = any(len(self.splits[n].inputs) < len(p.inputs) for n, p in file.items())
        return DataInfo(
            fingerprints={s.dataset.name: function_pairs.fingerprint(file)},
            notes=notes,
            summary=summary,
            extra_revision=1 if is_sampled else 0,
        )

    def _subset(self, pairs: Pairs, part: slice) -> Pairs:
        """A file may be sorted, so its part is that of one fixed random order."""
        if not self._file:
            return pairs.take(part)
        rows = np.sort(np.random.default_rng(0).permutation(len(pairs.inputs))[part])
        return Pairs(pairs.grid, pairs.inputs[rows], pairs.outputs[rows])


class Units(NamedTuple):
    """The data's description as arrays. The net works in units of each channel's size."""

    grid: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray


class OperatorModel(ModelPart):
    """A net over operators, which answers on any grid.

    Args:
        describe: Gives the data's description. It is not called before training or predicting.
        channels: Of the input and of the output functions.
        points: Of the finest grid that it will score.
    """

    def __init__(
        self,
        s: FunctionMapSettings,
        describe: Callable[[], Mapping[str, Any]],
        channels: tuple[int, int],
        points: int,
    ) -> None:
        self.settings, self._describe, self._points = s, describe, points
        self._inputs, outputs = channels
        self.net = OperatorNet(s.algebra, outputs, s.width, s.depth, activation_of(s), s.dropout)

    @cached_property
    def units(self) -> Units:
        stored = self._describe()
        inputs, outputs = (np.array(scale, np.float32)[None, None] for scale in stored["scales"])
        return Units(np.array(stored["grid"]), inputs, outputs)

    def cost(self) -> Cost:
        s = self.settings
        rows = s.batch_size * self._points
        held = 4 * rows * s.width * s.depth + 2 * self._points * s.width**2 * s.depth
        return Cost(6 * rows * s.depth * s.width**2, 4 * held)

    def init(self, key: Array) -> Params:
        one_point = self.settings.functions.interval[:1]
        return self.net.init(key, jnp.zeros((1, 1, self._inputs)), one_point)

    def loss(self, params: Params, batch: tuple[Array, Array], key: Array) -> Array:
        (inputs, outputs), units = batch, self.units
        found = forward(self.net, params, key, inputs / units.inputs, units.grid)[0] * units.outputs
        differences = (found - outputs) / units.outputs
        errors = value_errors(self.settings.loss, differences, jnp.zeros_like(outputs))
        return (errors.mean((0, 2)) * _quadrature(self.settings, units.grid)).sum()

    def on_grid(self, grid: np.ndarray) -> Callable[[Params, Any], Array]:
        """Compiled: from the weights and functions × points × channels to the same of outputs."""

        def apply(params: Params, inputs: Array) -> Array:
            return self.net.apply(params, inputs / self.units.inputs, grid) * self.units.outputs

        return jax.jit(apply)

    def outputs(self, params: Params, raw: Any, grid: Any = None) -> np.ndarray:
        """For functions × points (× channels), on `grid` or else on the training grid."""
        x, points = numbers(raw), self.units.grid if grid is None else numbers(grid).ravel()
        if x.ndim not in (2, 3) or np.atleast_3d(x).shape[1:] != (len(points), self._inputs):
            raise InputError(
                f"This run takes functions × {len(points)} points × {self._inputs} "
                f"channels; the array has shape {x.shape}. Give other points with grid=."
            )
        order = np.argsort(points)
        _check_grid(self.settings, points[order])
        net = partial(self.on_grid(points[order]), params)
        sorted_x = np.atleast_3d(x).astype(np.float32)[:, order]
        y = in_chunks(net, sorted_x, self.settings.batch_size)[None, :, np.argsort(order)]
        return y[..., 0] if x.ndim == 2 and y.shape[-1] == 1 else y

    def predictor(self, params: Params) -> Predictor:
        return Predictor(ModelOutputs(self, params))


class PairScorer(Scorer):
    """‖prediction − truth‖ / ‖truth‖ in L², both taken over all the functions of a split."""

    def __init__(self, data: PairData, model: OperatorModel) -> None:
        self.data, self.model, self.settings = data, model, data.settings

    def declared_metrics(self) -> dict[str, Metric]:
        declared = on_splits({"error": "lower"}, bool(self.settings.val_size))
        return declared | {"fine_error": Metric("test", "lower")}

    def curve_point(self, params: Params, arrays: Any) -> dict[str, float]:
        return {
            name: self._error(self._predict(params, split), self.data.splits[split])
            for split, name in METRICS.items()
            if split in self.data.splits
        }

    def results(self, params: Params, arrays: Any) -> Results:
        split = "fine" if "fine" in self.data.splits else "test"
        pairs = self.data.splits[split]
        curves = {
            "inputs": pairs.inputs,
            "outputs": pairs.outputs,
            "predictions": self._predict(params, split),
        }
        shown = slice(None, None, -(-len(pairs.grid) // EXAMPLE_POINTS))
        examples = {name: _short(array[:EXAMPLES, shown, 0]) for name, array in curves.items()}
        details = {
            "points": {name: len(pairs.grid) for name, pairs in self.data.splits.items()},
            "affine_error": self._affine_error(),
            "examples": examples | {"grid": _short(pairs.grid[shown])},
        }
        if self.data.overlap:
            details["overlap"] = self.data.overlap
        return Results(self.curve_point(params, arrays), details)

    @cached_property
    def _nets(self) -> dict[str, Callable[..., Array]]:
        return {name: self.model.on_grid(pairs.grid) for name, pairs in self.data.splits.items()}

    def _predict(self, params: Params, split: str) -> np.ndarray:
        net = partial(self._nets[split], params)
        return in_chunks(net, self.data.splits[split].inputs, self.settings.batch_size)

    def _error(self, predictions: np.ndarray, pairs: Pairs) -> float:
        error, size = (
            np.square(array, dtype=float).sum((0, 2)) @ _quadrature(self.settings, pairs.grid)
            for array in (predictions - pairs.outputs, pairs.outputs)
        )
        return float(np.sqrt(error / size))

    def _affine_error(self) -> float:
        """The test error of the least-squares affine map: how far from linear the data is."""
        train, test = self.data.splits["train"], self.data.splits["test"]
        x_train, x_test = (
            np.insert((p.inputs / self.model.units.inputs).reshape(len(p.inputs), -1), 0, 1, axis=1)
            for p in (train, test)
        )
        matrix = np.linalg.lstsq(x_train, train.outputs.reshape(len(x_train), -1), rcond=1e-4)[0]
        return self._error((x_test @ matrix).reshape(test.outputs.shape), test)


class FunctionMaps(ComposedTask[FunctionMapSettings]):
    settings_type = FunctionMapSettings
    description_keys = frozenset({"grid", "scales"})
    usual_schedule = "linear"
    split_keys = ("val_size", "train_size")

    def __init__(self, settings: FunctionMapSettings, data_dir: Path) -> None:
        data = PairData(settings)
        model = OperatorModel(settings, lambda: data.description, data.channels, data.points)
        super().__init__(settings, Parts(data, model, PairScorer(data, model)))

    @staticmethod
    def build_model(settings: FunctionMapSettings, stored: Mapping[str, Any]) -> OperatorModel:
        inputs, outputs = map(len, stored["scales"])
        return OperatorModel(settings, lambda: stored, (inputs, outputs), len(stored["grid"]))


def _check_grid(settings: FunctionMapSettings, grid: np.ndarray) -> None:
    """The cells at the two ends would hide an interval that is too long."""
    settings.functions.cell_widths(grid)  # Refuses points outside the interval.
    low, high = settings.functions.interval
    if max(grid[0] - low, high - grid[-1]) > max(2 * np.diff(grid).max(), (high - low) / 20):
        raise InputError(
            f"The grid runs from {grid[0]:g} to {grid[-1]:g}, and so does not cover the "
            f"interval [{low:g}, {high:g}]. Set interval to the functions' domain."
        )


def _quadrature(settings: FunctionMapSettings, grid: np.ndarray) -> np.ndarray:
    """Each point's share of the interval."""
    widths = settings.functions.cell_widths(grid)
    return widths / widths.sum()


def _short(values: np.ndarray) -> Any:
    return np.vectorize(lambda value: float(f"{value:.5g}"))(values).tolist()
