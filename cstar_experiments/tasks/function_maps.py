"""Learning a map between functions with a net over operators."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from sklearn.linear_model import RidgeCV

from cstar_experiments.data.functions.encoding import Encoding
from cstar_experiments.data.functions.pairs import Sites
from cstar_experiments.records.metrics import Metric, on_splits
from cstar_experiments.tasks.parts.composed import ComposedTask, Parts, Scorer
from cstar_experiments.tasks.parts.function_data import FunctionMapSettings, PairData
from cstar_experiments.tasks.parts.operator_model import OperatorModel
from cstar_experiments.training.task import Params, Results

#: What the names of each split's metrics start with.
PREFIXES = {"test": "", "fine": "fine_", "val": "val_"}
#: On an interval, the record shows so many test functions, at up to so many points.
EXAMPLES, EXAMPLE_POINTS = 3, 256
#: The affine rival is fitted to at most so many functions, with the best of these penalties.
AFFINE_FUNCTIONS, AFFINE_PENALTIES = 2000, np.logspace(-6, 6, 25)
#: In the picture of a net's error, the colours end at this share of the truth's range.
ERROR_SHARE = 0.1


class PairScorer(Scorer):
    """‖prediction − truth‖ / ‖truth‖ in L², over the observed outputs. For `error` both norms take
    in all the functions of a split, and `mean_error` is the mean of each function's own ratio."""

    def __init__(self, data: PairData, model: OperatorModel) -> None:
        self.data, self.model, self.settings = data, model, data.settings

    def declared_metrics(self) -> dict[str, Metric]:
        declared = on_splits({"error": "lower", "mean_error": "lower"}, self.settings.val_size > 0)
        return declared | dict.fromkeys(("fine_error", "fine_mean_error"), Metric("test", "lower"))

    def curve_point(self, params: Params, arrays: Any) -> dict[str, float]:
        return {
            prefix + name: error
            for split, prefix in PREFIXES.items()
            if split in self.data.splits
            for name, error in self._errors(self._predict(params, split), split).items()
        }

    def results(self, params: Params, arrays: Any) -> Results:
        splits = self.data.splits
        details: dict[str, Any] = {
            "points": {name: max(pairs.sites.shape) for name, pairs in splits.items()},
            "affine_error": self._affine_error(),
        }
        if self.data.overlap:
            details["overlap"] = self.data.overlap
        pictures = {}
        if splits["test"].sites.axes == 1:
            details["examples"] = self._curves(params, "fine" if "fine" in splits else "test")
        else:
            pictures = self._pictures(params)
        return Results(self.curve_point(params, arrays), details, pictures)

    @cached_property
    def _nets(self) -> dict[str, Callable[..., np.ndarray]]:
        grid_for, splits = self.data.encoding.grid_for, self.data.splits
        test = self.model.on_grid(self.data.outline.grid)
        fine = self.model.on_grid(grid_for(splits["fine"].sites)) if "fine" in splits else test
        return {"test": test, "val": test, "fine": fine}

    def _predict(self, params: Params, split: str) -> np.ndarray:
        inputs, _, points = self.data.encoded[split]
        return self._nets[split](params, inputs, points)

    def _errors(self, predictions: np.ndarray, split: str) -> dict[str, float]:
        sites, _, truth = self.data.splits[split]
        weights = ~np.isnan(truth) * self.model.quadrature(sites.grid)
        truth = np.nan_to_num(truth).astype(float)
        errors, sizes = (
            (weights * values**2).reshape(len(truth), -1).sum(1)
            for values in (predictions - truth, truth)
        )
        return {
            "error": float(np.sqrt(errors.sum() / sizes.sum())),
            "mean_error": float(np.sqrt(errors[sizes > 0] / sizes[sizes > 0]).mean()),
        }

    def _affine_error(self) -> float:
        """The test error of ridge regression on the net's inputs, which is a linear rival."""
        data, grid, some = self.data, self.data.outline.grid, slice(AFFINE_FUNCTIONS)
        sites, _, outputs = data.splits["train"].take(some)
        x, y = data.encoded["train"].inputs[some], data.encoding.on_grid(sites, outputs, "spline")
        x_test, _, points = data.encoded["test"]
        if len(x) == 1:  # Too few to choose a penalty by.
            found = np.repeat(y, len(x_test), axis=0)
        else:
            ridge = RidgeCV(AFFINE_PENALTIES).fit(_flat(x), _flat(y))
            found = ridge.predict(_flat(x_test)).reshape(-1, *y.shape[1:])
        return self._errors(np.asarray(self.model.at(found, grid, points)), "test")["error"]

    def _curves(self, params: Params, split: str) -> dict[str, Any]:
        """The first channel of a few functions on the net's grid, with their gaps filled."""
        encoding, (sites, x, y) = self.data.encoding, self.data.splits[split].take(slice(EXAMPLES))
        curves = {
            "inputs": encoding.on_grid(sites, x, "linear"),
            "outputs": encoding.on_grid(sites, y, "linear"),
            "predictions": self._nets[split](
                params, self.data.encoded[split].inputs[:EXAMPLES], None
            ),
        }
        (grid,) = encoding.grid_for(sites)
        shown = slice(None, None, -(-len(grid) // EXAMPLE_POINTS))
        examples = {name: _short(values[:, shown, 0]) for name, values in curves.items()}
        return examples | {"grid": _short(grid[shown])}

    def _pictures(self, params: Params) -> dict[str, np.ndarray]:
        """The first channel of the first test function. On a grid, its gaps are white."""
        sites, x, y = self.data.splits["test"].take(slice(1))
        x, y = (self._as_picture(sites, values) for values in (x, y))
        found = self._nets["test"](params, self.data.encoded["test"].inputs[:1], None)[0, ..., 0]
        low, high = _ends(y)
        reach = ERROR_SHARE * (high - low)
        return {
            "input": _coloured(x, *_ends(x)),
            "truth": _coloured(y, low, high),
            "prediction": _coloured(found, low, high),
            "difference": _coloured(found - y, -reach, reach, "RdBu_r"),
        }

    def _as_picture(self, sites: Sites, values: np.ndarray) -> np.ndarray:
        on_grid = values if sites.grid else self.data.encoding.on_grid(sites, values, "linear")
        return on_grid[0, ..., 0]


class FunctionMaps(ComposedTask[FunctionMapSettings]):
    settings_type = FunctionMapSettings
    description_keys = frozenset({"grid", "scales"})
    usual_schedule = "linear"
    split_keys = ("val_size", "train_size")

    def __init__(self, settings: FunctionMapSettings, data_dir: Path) -> None:
        data = PairData(settings)
        model = OperatorModel(settings, data.outline, lambda: data.encoding)
        super().__init__(settings, Parts(data, model, PairScorer(data, model)))

    @staticmethod
    def build_model(settings: FunctionMapSettings, stored: Mapping[str, Any]) -> OperatorModel:
        encoding = Encoding.described(stored, settings.functions.interval)
        return OperatorModel(settings, encoding.outline, lambda: encoding)


def _flat(functions: np.ndarray) -> np.ndarray:
    return functions.reshape(len(functions), -1).astype(float)


def _ends(values: np.ndarray) -> tuple[float, float]:
    seen = values[~np.isnan(values)]
    return (seen.min(), seen.max()) if seen.size and np.ptp(seen) else (0, 1)


def _coloured(values: np.ndarray, low: float, high: float, colours: str = "viridis") -> np.ndarray:
    palette = colormaps[colours].with_extremes(bad="white")
    return palette((values - low) / (high - low), bytes=True)[..., :3]


def _short(values: np.ndarray) -> Any:
    return np.vectorize(lambda value: float(f"{value:.5g}"))(values).tolist()
