"""A trained net as a function of raw inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cstar_experiments.errors import InputError


@dataclass(frozen=True)
class Predictor:
    #: From raw inputs to each sub-model's scores or values: sub-models × items × outputs. A
    #: single net is one sub-model.
    outputs: Callable[..., Any]
    #: For a classifier, the label of each output: a name, a number or a boolean.
    classes: Sequence[Any] = ()

    def scores(self, x: Any, submodel: int | None = None, **options: Any) -> np.ndarray:
        """One sub-model's outputs, or the mean of all."""
        outputs = np.asarray(self.outputs(x, **options))
        return outputs[chosen(submodel, len(outputs))].mean(0)

    def predict(self, x: Any, submodel: int | None = None, **options: Any) -> np.ndarray:
        """The label of the class with the highest score, or else the values."""
        scores = self.scores(x, submodel, **options)
        return np.array(self.classes)[scores.argmax(-1)] if len(self.classes) else scores


def chosen(submodel: object, count: int) -> list[int]:
    """The sub-model of that number, or all for None."""
    if submodel is None:
        return list(range(count))
    if not isinstance(submodel, int | np.integer) or not 0 <= submodel < count:
        raise InputError(f"submodel is {submodel!r}, but this run has 0 to {count - 1}.")
    return [int(submodel)]
