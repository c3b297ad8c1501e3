"""Training on a frame, without a run's folder: what the estimators do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.config.arguments import explained
from cstar_experiments.config.compose import compose
from cstar_experiments.config.keys import refuse_unused
from cstar_experiments.config.spec import resolve
from cstar_experiments.data.labelled.encoded import encoded
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.row_splits import training_split
from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.data.scaling import Scaling
from cstar_experiments.data.tables.examples import frame_examples
from cstar_experiments.errors import InputError
from cstar_experiments.tasks.classification import Classification
from cstar_experiments.tasks.parts.composed import ComposedTask
from cstar_experiments.tasks.parts.submodel_scorer import SubmodelScorer, submodel_parts
from cstar_experiments.tasks.parts.submodels import ClassificationSettings
from cstar_experiments.training import loop
from cstar_experiments.training.stepper import PRECISIONS, Stepper
from cstar_experiments.training.task import Params, Predictor

#: The most rows in one call, so that every sub-model's outputs for them fit in memory.
CHUNK = 10_000


@dataclass
class TableNet:
    """A trained net and the encoding of its table. It can be pickled."""

    settings: ClassificationSettings
    description: dict[str, Any]
    params: Params

    def scores(self, frame: Any) -> np.ndarray:
        with jax.default_matmul_precision(PRECISIONS[self.settings.precision]):
            chunks = (frame[start : start + CHUNK] for start in range(0, len(frame) or 1, CHUNK))
            return np.concatenate([self._predictor.scores(chunk) for chunk in chunks])

    @cached_property
    def _predictor(self) -> Predictor:
        model = Classification.build_model(self.settings, self.description)
        return model.predictor(jax.device_put(self.params))

    def __reduce__(self) -> tuple[Any, ...]:
        return TableNet, (self.settings, self.description, self.params)


def fit_table(
    frame: Any, targets: np.ndarray, classes: int, group: str | None, overrides: Sequence[str]
) -> TableNet:
    """Trains on all rows but those that `val_size` holds out.

    Args:
        targets: Each row's class, from 0 to `classes`; or, if that is 0, rows × values.
        overrides: As for `cstar-train`.
    """
    try:
        return _fitted(frame_examples(frame, targets, classes, group), overrides)
    except AlgebraError as error:
        raise InputError(str(error)) from error


def _fitted(examples: Examples, overrides: Sequence[str]) -> TableNet:
    with explained():
        composed = compose("dataset=custom", *overrides)
        refuse_unused(overrides, composed.used, composed.config.experiment)
        spec = resolve(composed, examples)
    if spec.task_class is not Classification or spec.training.init_from:
        raise InputError("An estimator takes no experiment, task or init_from.")
    s = spec.settings
    split = training_split(examples, s.val_size)
    data = encoded(examples, split, Scaling(s.dataset.scaling, outputs=examples.outputs))
    splits = Splits([(s.dataset, data)])
    parts = submodel_parts(splits, Classification.build_model(s, splits.about()))
    assert isinstance(parts.scorer, SubmodelScorer)
    with jax.default_matmul_precision(PRECISIONS[s.precision]):
        stepper = Stepper(ComposedTask(s, parts), spec.options.devices, spec.training)
        params = loop.train_in_memory(stepper)
        params = {**params, **parts.scorer.after_training(params, stepper.data)[0]}
    return TableNet(s, splits.about(), jax.device_get(params))
