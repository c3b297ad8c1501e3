"""The parts for one net on one labelled data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax import Array

from cstar_experiments.data.batches import epoch_steps, in_chunks, shuffled_batches
from cstar_experiments.data.labelled.inputs import scaled
from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.errors import InputError
from cstar_experiments.nets.calling import evaluated, mode
from cstar_experiments.records.metrics import Metric, on_splits
from cstar_experiments.tasks.parts.composed import DataPart, ModelOutputs, Scorer
from cstar_experiments.tasks.parts.labelled import (
    Description,
    LabelledModel,
    LabelledSettings,
    best_point_revision,
    divided_sets,
    labelled_info,
    outputs_on,
    split_remarks,
    training_batch,
)
from cstar_experiments.tasks.parts.models import forward, with_state
from cstar_experiments.tasks.parts.predictors import Rows, answers
from cstar_experiments.tasks.parts.scores import (
    AnswerScoring,
    SingleScoring,
    log_probabilities,
    prefixed,
)
from cstar_experiments.tasks.parts.table_scores import table_details
from cstar_experiments.training.task import Cost, Params, Results


class SingleData(DataPart):
    """One data set, whose training items are reshuffled each epoch. A batch is (inputs, labels).

    Args:
        train_size: The size of a sample of the training items to train on.
        usual_size: The most to train on, if `train_size` is None. By default, all.
        notes: Caveats for reports, besides the data's own.
        revises_best_point: Whether `best_point_revision` counts for this experiment.
    """

    def __init__(
        self,
        settings: LabelledSettings,
        splits: Splits,
        train_size: int | None = None,
        usual_size: int | None = None,
        notes: Sequence[str] = (),
        revises_best_point: bool = False,
    ) -> None:
        self.settings, self.splits, self.description = settings, splits, splits.about()
        sets = divided_sets(settings, splits)
        (self.rows,) = sets
        remarks = split_remarks(settings, splits, sets)
        if splits.first.groups:
            remarks.append("One net trains on all groups.")
        train = self.rows.train
        if size := train_size or min(usual_size or 0, len(train)):
            if size > len(train):
                raise InputError(
                    f"train_size is {size}, but there are only {len(train)} images to train on."
                )
            if size < len(train):
                remarks.append(f"The net trains on {size:,} of the training examples.")
            train = splits.sample(train, size)
        if splits.first.inputs.mean and len(train) < settings.batch_size:
            # A table is often smaller than a batch, which then holds its rows more than once.
            train = np.tile(train, -(-settings.batch_size // len(train)))
        self.train = train.astype(np.int32)
        self.steps = settings.length(
            epoch_steps(len(train), settings.batch_size, "training images")
        )
        self.memory = 2 * splits.nbytes
        revision = best_point_revision(settings, sets) if revises_best_point else 0
        info = labelled_info(splits, remarks, revision)
        self.info = replace(info, notes=[*info.notes, *notes])

    @property
    def is_validated(self) -> bool:
        return bool(len(self.rows.val) or self.settings.val_size)

    def scored(self, curve: bool) -> dict[str, np.ndarray]:
        """The items behind the metrics, by their prefix: all, or a sample for the `curve`."""
        return self.splits.scored(self.rows, curve)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self.splits.items(), self.splits.labels

    def draw(self, start: int, count: int) -> np.ndarray:
        s = self.settings
        return shuffled_batches(self.train, s.batch_size, s.seed, start, count)

    def batch(self, arrays: Any, drawn: Array, key: Array) -> tuple[Array, Array]:
        return training_batch(self.settings, self.splits.first.shape, arrays, drawn, key)

    def seen_rows(self) -> Mapping[str, np.ndarray]:
        return self.splits.seen().arrays()


class SingleModel(LabelledModel):
    """Any Flax module from a batch of items to a score for each class, or to values.

    Args:
        cost: Of one step. By default, as if the net held 32 values for each input.
        looped: As `Task.looped`. Pass False for a net that may have Flax's convolutions.
    """

    def __init__(
        self,
        settings: LabelledSettings,
        description: Description,
        net: Any,
        cost: Cost | None = None,
        looped: bool = True,
    ) -> None:
        self.settings, self.description, self.net, self.looped = settings, description, net, looped
        self._cost = cost or Cost(0, 128 * settings.batch_size * int(np.prod(description.shape)))
        #: The items that are scored at a time.
        self.chunk = 2 * settings.batch_size

    def cost(self) -> Cost:
        return self._cost

    def init(self, key: Array) -> Params:
        item = np.zeros((1, *self.description.shape), np.float32)
        return self.net.init(key, item, **mode(self.net, False))

    def loss(self, params: Params, batch: tuple[Array, Array], key: Array) -> Any:
        x, labels = batch
        outputs, state = forward(self.net, params, key, x)
        errors = self.description.errors(self.settings.loss, outputs, labels)
        return with_state(errors.mean(), state)

    @cached_property
    def apply(self) -> Callable[[Params, Any], Array]:
        """Compiled: from the weights and encoded items to items × 1 × outputs."""
        return jax.jit(lambda params, x: evaluated(self.net, params, scaled(x))[:, None])

    def on_encoded(self, params: Params) -> Callable[[Array], Array]:
        return partial(self.apply, params)

    def outputs(self, params: Params, raw: Any) -> np.ndarray:
        found = in_chunks(
            partial(self.apply, params), self.description.inputs.prepare(raw), self.chunk
        )
        return answers(found.swapaxes(0, 1), self.description.target)

    def predictor(self, params: Params) -> Rows:
        (classes,) = self.description.labels.values()
        return Rows(ModelOutputs(self, params), classes)


class SingleScorer(Scorer):
    """Accuracy, or RMSE and R², on the test and validation items. `details` join the record."""

    def __init__(
        self, data: SingleData, model: SingleModel, details: Mapping[str, Any] | None = None
    ) -> None:
        self.data, self.model, self.details = data, model, dict(details or {})
        self.scoring = SingleScoring(model.description.target, model.settings.loss)
        self.answers = AnswerScoring(model.description.target)
        self._is_table = model.description.inputs.are_rows

    def declared_metrics(self) -> dict[str, Metric]:
        directions = self.scoring.directions()
        if self._is_table:
            directions = directions | self.answers.directions()
        return on_splits(directions, self.data.is_validated)

    def curve_point(self, params: Params, arrays: Any) -> dict[str, float]:
        return self._scores(params, arrays, curve=True).metrics

    def results(self, params: Params, arrays: Any) -> Results:
        return self._scores(params, arrays, curve=False)

    def _scores(self, params: Params, arrays: Any, curve: bool) -> Results:
        data, net = self.data, partial(self.model.apply, params)
        scores: dict[str, float] = {}
        details = dict(self.details)
        for prefix, rows in data.scored(curve).items():
            outputs = outputs_on(net, arrays[0], rows, self.model.chunk)
            truth = data.splits.labels[rows]
            scores |= prefixed(prefix, self.scoring.metrics(outputs, truth))
            if self._is_table:
                answers = outputs[:, 0]
                if not self.answers.target:
                    answers = log_probabilities(answers, data.settings.loss)
                scores |= prefixed(prefix, self.answers.metrics(answers, truth, quick=curve))
                if not (prefix or curve) and np.isfinite(answers).all():
                    train, val = np.unique(data.train), data.rows.val
                    details |= table_details(data.splits, self.answers, train, val, rows, answers)
        return Results(scores, details)
