"""The nets that map functions to functions, with their loss and their predictions."""

import math
from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.interpolate import RegularGridInterpolator

from cstar_experiments.algebras.functions import Functions
from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.functions.encoding import Encoding, Outline
from cstar_experiments.data.functions.files import real_numbers, sites_of, sorted_grid, values_at
from cstar_experiments.data.functions.pairs import Grid, Sites, nodes_of
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.nets.fourier_net import FourierNet, UNet
from cstar_experiments.nets.operator_net import OperatorNet
from cstar_experiments.tasks.parts.composed import ModelOutputs, ModelPart
from cstar_experiments.tasks.parts.function_data import Batch, FunctionMapSettings
from cstar_experiments.tasks.parts.models import activation_of, forward, value_errors
from cstar_experiments.training.task import Cost, Params, Predictor

MODELS = ("cstar", "cnn")
#: Keeps the relative loss of a function that is zero, or not observed, finite.
TINY = 1e-12


class OperatorModel(ModelPart):
    """A net over operators, or a CNN. It takes functions at any points, and answers at any.

    Args:
        encode: Gives the data's encoding. It is not called before training or predicting.
    """

    def __init__(
        self, s: FunctionMapSettings, outline: Outline, encode: Callable[[], Encoding]
    ) -> None:
        self.settings, self.outline, self._encode = s, outline, encode
        self.net = _net(s, outline)
        self.looped = not isinstance(self.net, UNet)

    @cached_property
    def encoding(self) -> Encoding:
        return self._encode()

    def cost(self) -> Cost:
        """Scoring may take a grid with four times the nodes, but keeps no layer's values."""
        s, nodes = self.settings, self.outline.nodes
        values = s.batch_size * nodes * s.width * s.depth
        if isinstance(self.net, OperatorNet):
            multipliers = nodes * s.width**2 * s.depth
            return Cost(6 * values * s.width, 4 * (16 * values + 8 * multipliers))
        return Cost(6 * values * (s.width + 4 * s.functions.terms), 4 * 8 * values)

    def init(self, key: Array) -> Params:
        two_nodes = [np.array(self.settings.functions.interval)] * len(self.outline.grid)
        x = jnp.zeros((1, *map(len, two_nodes), self.outline.net_inputs))
        variables = self.net.init(key, x, *two_nodes)
        if self.settings.dataset.path and isinstance(self.net, OperatorNet):
            # On a few functions, a net keeps much of a random start. So it starts at their mean.
            variables["params"][f"multiplier_{self.settings.depth - 1}"] *= 0
        return variables

    def loss(self, params: Params, batch: Batch, key: Array) -> Array:
        """Over the observed outputs, each of which counts for the share of the domain near it."""
        grid, scale = self.outline.grid, self.encoding.scales[1]
        found, _ = forward(self.net, params, key, batch.inputs, *self._in_interval(grid))
        found = self._answers(found, grid, batch.points)
        seen = ~jnp.isnan(batch.outputs)
        truth = jnp.where(seen, batch.outputs, 0)
        weights = seen * self.quadrature(grid if batch.points is None else ())
        differences = (found - truth) / scale
        if self.settings.loss == "relative":
            errors, sizes = (
                (weights * values**2).reshape(len(seen), -1).sum(1) + TINY
                for values in (differences, truth / scale)
            )
            return jnp.where(sizes > 2 * TINY, jnp.sqrt(errors / sizes), 0).mean()
        errors = value_errors(self.settings.loss, differences, jnp.zeros_like(truth))
        return (weights * errors).sum() / (weights.sum() + TINY)

    def quadrature(self, grid: Grid) -> np.ndarray:
        """Each node's share of the domain, with an axis for channels. Own points count alike."""
        shares = self.encoding.shares(grid) if grid else ()
        widths = [Functions(1).cell_widths(axis) for axis in shares]
        return reduce(np.multiply.outer, widths, np.ones(()))[..., None]

    def at(self, values: Any, grid: Grid, points: Any) -> Array:
        """Functions on a grid, at each one's placed `points`. For None, they stay as they are."""
        if points is None:
            return values
        return jax.vmap(partial(_interpolated, self.encoding.shares(grid)))(values, points)

    def on_grid(self, grid: Grid) -> Callable[[Params, np.ndarray, Any], np.ndarray]:
        """From the weights, inputs that are encoded on `grid`, and placed points or None, to the
        outputs in their own units: at those points, or else on the grid."""
        own = self.outline.grid if isinstance(self.net, UNet) else grid

        @jax.jit
        def apply(params: Params, inputs: Array, points: Array | None) -> Array:
            found = self.net.apply(
                params, self._resampled(inputs, grid, own), *self._in_interval(own)
            )
            return self._answers(self._resampled(found, own, grid), grid, points)

        def in_batches(params: Params, inputs: np.ndarray, points: Any) -> np.ndarray:
            def some(rows: np.ndarray) -> Array:
                return apply(params, inputs[rows], None if points is None else points[rows])

            size = min(self.settings.batch_size, len(inputs))
            return in_chunks(some, np.arange(len(inputs)), size)

        return in_batches

    def outputs(
        self, params: Params, raw: Any, grid: Any = None, points: Any = None, at: Any = None
    ) -> np.ndarray:
        """For functions on `grid`, at their own `points`, or else on the training grid.

        It answers where they were given, or else `at` other points: functions × points (× axes),
        or points (× axes) for all functions alike.
        """
        x = real_numbers("The input", raw)
        given = self._sites(len(x), grid, points)
        values = values_at("the input", x, given)
        if values.shape[-1] != self.outline.channels[0]:
            raise InputError(
                f"This run takes {self.outline.channels[0]} channels at each of {given}; the "
                f"array has shape {x.shape}. Give other points with grid= or points=."
            )
        wanted = given if at is None else self._wanted(len(x), at)
        sites, order = given, None
        if given.grid and self.outline.has_own_points:  # Treated as the training functions were.
            sites, values = _as_points(len(x), given), values.reshape(len(x), -1, values.shape[-1])
            wanted = sites if at is None else wanted
        elif given.grid:
            ascending, order = sorted_grid(given.grid)
            sites, values = Sites(ascending), values[order]
        self.outline.check(sites)
        net = self.on_grid(self.encoding.grid_for(sites))
        inputs = self.encoding.inputs(sites, values, self.settings.fill)
        y = net(params, inputs, self.encoding.placed(wanted.points))
        if wanted.points is None:
            y[order] = y.copy()
        else:
            y[np.isnan(wanted.points[..., 0])] = np.nan
        if at is None:
            y = y.reshape(len(x), *given.shape, -1)
        has_channel_axis = x.ndim > 1 + len(given.shape)
        return (y if has_channel_axis or y.shape[-1] > 1 else y[..., 0])[None]

    def predictor(self, params: Params) -> Predictor:
        return Predictor(ModelOutputs(self, params))

    def _sites(self, count: int, grid: Any, points: Any) -> Sites:
        if grid is not None and points is not None:
            raise InputError("Give the functions' grid or their own points, and not both.")
        if grid is not None or points is not None:
            return sites_of(count, grid, points)
        if self.outline.has_own_points:
            raise InputError("This run's functions had points of their own. Give points= or grid=.")
        return Sites(self.outline.grid)

    def _wanted(self, count: int, at: Any) -> Sites:
        at = real_numbers("at", at)
        if at.ndim == len(self.outline.grid):
            at = np.broadcast_to(at, (count, *at.shape))
        wanted = sites_of(count, points=at)
        self.outline.check(wanted)
        return wanted

    def _in_interval(self, grid: Grid) -> Grid:
        """The grid, with each side of the domain mapped onto the algebra's interval."""
        low, high = self.settings.functions.interval
        return tuple(low + (high - low) * axis for axis in self.encoding.shares(grid))

    def _answers(self, found: Array, grid: Grid, points: Array | None) -> Array:
        """The net's outputs in the data's units, and interpolated to any points."""
        found = found * self.encoding.scales[1] + self.encoding.offsets[1]
        return self.at(found, grid, points)

    def _resampled(self, values: Array, grid: Grid, onto: Grid) -> Array:
        if grid is onto:
            return values
        read = partial(_interpolated, self.encoding.shares(grid))
        found = jax.vmap(read, (0, None))(values, nodes_of(self.encoding.shares(onto)))
        return found.reshape(len(values), *map(len, onto), -1)


def _interpolated(grid: Grid, values: Array, points: Any) -> Array:
    """Linearly, and so too just beyond the grid's ends."""
    return RegularGridInterpolator(grid, values, fill_value=None)(points)


def _as_points(count: int, sites: Sites) -> Sites:
    shape = (count, math.prod(sites.shape), sites.axes)
    return Sites(points=np.broadcast_to(nodes_of(sites.grid), shape))


def _net(s: FunctionMapSettings, outline: Outline) -> nn.Module:
    if s.model.build or s.model.name not in MODELS:
        raise unknown("model for this experiment", s.model.name, MODELS)
    sizes = (outline.channels[1], s.width, s.depth, activation_of(s), s.dropout)
    if s.model.name == "cnn":
        return UNet(s.functions.interval, *sizes)
    kind = OperatorNet if len(outline.grid) == 1 and s.kernel == "auto" else FourierNet
    return kind(s.algebra, *sizes)
