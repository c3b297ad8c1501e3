"""From a user's functions to a net's inputs: its grid, its units and no gaps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cstar_experiments.data.functions.pairs import Domain, Grid, Pairs, Sites
from cstar_experiments.errors import InputError

#: By the number of axes: the fewest and the most nodes along one, for functions with own points.
NODES = {1: (128, 4096), 2: (32, 256)}
#: A grid may fall short of an end of the domain by this share, or by two of its cells. A
#: rectangle's ends come from the training data, so later points may also lie as far beyond them.
SLACK = 0.05
#: Added to the revision of a run that `tells_gaps`. Those with less told of short ones too.
LONG_GAPS = 2


@dataclass(frozen=True)
class Outline:
    """What shapes a net, all of which is known before any function has been generated."""

    #: The one that it trains on. For functions with own points, an even one that is finer.
    grid: Grid
    domain: Domain
    #: Of the input and of the output functions.
    channels: tuple[int, int]
    has_own_points: bool
    #: Whether each input has a second channel, which grows towards the middle of a long gap.
    tells_gaps: bool

    @classmethod
    def of(
        cls,
        sites: Sequence[Sites],
        interval: tuple[float, float],
        channels: tuple[int, int],
        tells_gaps: bool,
    ) -> Self:
        """From each split's sites, the training split's first."""
        axes, grid = sites[0].axes, sites[0].grid
        domain: Domain = (interval,)
        if axes > 1:
            if interval != (0, 1):
                raise InputError("On a rectangle, the data gives the domain. Leave interval out.")
            domain = tuple(_extent(sites[0], axis) for axis in range(axes))
            if any(low == high for low, high in domain):
                raise InputError("All points lie on one line. Give one coordinate for each.")
        if not grid:
            nodes = np.clip(math.ceil((2 * sites[0].shape[0]) ** (1 / axes)), *NODES[axes])
            grid = tuple(np.linspace(low, high, nodes) for low, high in domain)
        outline = cls(grid, domain, channels, not sites[0].grid, tells_gaps)
        outline.check_covered(sites[0])
        for split in sites:
            outline.check(split)
        return outline

    @property
    def nodes(self) -> int:
        return math.prod(map(len, self.grid))

    @property
    def net_inputs(self) -> int:
        return self.channels[0] * (2 if self.tells_gaps else 1)

    def check(self, sites: Sites) -> None:
        """Refuses points outside the domain, and a grid that does not cover it."""
        if sites.axes != len(self.domain):
            raise InputError(f"A point has {len(self.domain)} coordinates here, not {sites.axes}.")
        for axis, (low, high) in enumerate(self.domain):
            # An end that has been rounded to float32 may lie just beyond the interval.
            margin = float(np.finfo(np.float32).eps) * max(abs(low), abs(high))
            if sites.axes > 1 and not sites.grid:
                margin = max(SLACK * (high - low), np.diff(self.grid[axis]).max())
            places = sites.coordinates(axis)
            if (outside := places[(places < low - margin) | (places > high + margin)]).size:
                raise InputError(
                    f"The point {outside[0]:.8g} lies outside the interval [{low:.8g}, {high:.8g}] "
                    f"on which the functions are defined. {self._remedy(axis)}"
                )
        if sites.grid:
            self.check_covered(sites)

    def check_covered(self, sites: Sites) -> None:
        """The cells at the two ends would hide a domain that is too long."""
        for axis, (low, high) in enumerate(self.domain):
            places = np.unique(sites.coordinates(axis))
            allowed = max(2 * np.diff(places).max(initial=0), SLACK * (high - low))
            if max(places[0] - low, high - places[-1]) > allowed:
                raise InputError(
                    f"The grid runs from {places[0]:g} to {places[-1]:g}, and so does not cover "
                    f"the interval [{low:g}, {high:g}]. {self._remedy(axis)}"
                )

    def _remedy(self, axis: int) -> str:
        if len(self.domain) == 1:
            return "Set interval to the functions' domain."
        return f"That is the training data's extent along axis {axis}."


@dataclass(frozen=True)
class Encoding:
    """A net works on (value − offset) / scale, for each input and each output channel."""

    outline: Outline
    #: Each is a pair: for the inputs, and for the outputs.
    offsets: Sequence[np.ndarray]
    scales: Sequence[np.ndarray]

    @classmethod
    def fitted(cls, outline: Outline, train: Pairs, centres: bool) -> Self:
        """The offsets are the means if it `centres`, or else zero. The scales are what is left."""
        offsets, scales = [], []
        for values in (train.inputs, train.outputs):
            values = values.reshape(-1, values.shape[-1]).astype(float)
            offset = np.nanmean(values, 0) if centres else np.zeros(values.shape[1])
            size = np.sqrt(np.nanmean(np.square(values - offset), 0))
            offsets.append(offset.astype(np.float32))
            scales.append(np.where(size > 0, size, 1).astype(np.float32))
        return cls(outline, offsets, scales)

    @classmethod
    def described(cls, stored: Mapping[str, Any], interval: tuple[float, float]) -> Self:
        """From `description`, or from a record that holds one grid's points and the scales only."""
        scales = [np.array(scale, np.float32) for scale in stored["scales"]]
        offsets = [np.array(offset, np.float32) for offset in stored.get("offsets", (0, 0))]
        outline = Outline(
            tuple(np.array(stored[key]) for key in ("grid", "columns") if key in stored),
            tuple(map(tuple, stored.get("domain", [interval]))),
            (len(scales[0]), len(scales[1])),
            stored.get("has_own_points", False),
            stored.get("tells_gaps", False),
        )
        return cls(outline, offsets, scales)

    def description(self) -> dict[str, Any]:
        """As JSON values. On a rectangle, `grid` holds the rows."""
        outline = self.outline
        axes = zip(("grid", "columns"), outline.grid, strict=False)
        return {key: axis.tolist() for key, axis in axes} | {
            "domain": [list(ends) for ends in outline.domain],
            "has_own_points": outline.has_own_points,
            "tells_gaps": outline.tells_gaps,
            "offsets": [offset.tolist() for offset in self.offsets],
            "scales": [scale.tolist() for scale in self.scales],
        }

    def grid_for(self, sites: Sites) -> Grid:
        """The grid on which the net sees functions with these sites."""
        return sites.grid or self.outline.grid

    def inputs(self, sites: Sites, values: np.ndarray, fill: str) -> np.ndarray:
        """Functions × the shape of `grid_for(sites)` × `net_inputs`."""
        values = (values - self.offsets[0]) / self.scales[0]
        parts = [self.on_grid(sites, values, fill)]
        if self.outline.tells_gaps:
            cells = np.linalg.norm([len(axis) - 1 for axis in self.outline.grid])
            parts.append(np.log1p(cells * self.on_grid(sites, values, "distances")))
        return np.concatenate(parts, -1, dtype=np.float32)

    def on_grid(self, sites: Sites, values: np.ndarray, method: str) -> np.ndarray:
        """Applies a method of `GapFiller` to each channel of each function."""
        # Imported late: SciPy's interpolation would slow the start of every other experiment.
        from cstar_experiments.data.functions.gaps import GapFiller

        grid, (count, *_, channels) = self.grid_for(sites), values.shape
        if sites.grid and not np.isnan(values).any():
            return np.zeros_like(values) if method == "distances" else values
        filled = getattr(GapFiller(grid), method)
        found = np.empty((count, math.prod(map(len, grid)), channels), np.float32)
        for number, channel in np.ndindex(count, channels):
            points = None if sites.points is None else sites.points[number]
            found[number, :, channel] = filled(values[number, ..., channel].ravel(), points)
        return found.reshape(count, *map(len, grid), channels)

    def placed(self, points: np.ndarray | None) -> np.ndarray | None:
        """Points as shares of the domain, which float32 holds well. Padding lies at zero."""
        if points is None:
            return None
        low, high = np.array(self.outline.domain).T
        return np.nan_to_num((points - low) / (high - low)).astype(np.float32)

    def shares(self, grid: Grid) -> Grid:
        """The same for a grid."""
        pairs = zip(grid, self.outline.domain, strict=True)
        return tuple(np.interp(axis, ends, (0, 1)) for axis, ends in pairs)


def _extent(sites: Sites, axis: int) -> tuple[float, float]:
    """A node stands for the cell around it, so a finer grid of the same cells lies within."""
    places = sites.coordinates(axis)
    before, after = np.diff(places)[[0, -1]] / 2 if sites.grid else (0, 0)
    return float(places.min() - before), float(places.max() + after)
