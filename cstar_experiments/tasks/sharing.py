"""Many sub-models with a few images each, trained and scored under shifts of their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax import Array

from cstar_experiments.algebras import Real
from cstar_experiments.data.batches import in_chunks, shuffled_batches
from cstar_experiments.data.generated.shifts import Shift, ShiftName
from cstar_experiments.data.labelled.inputs import scaled
from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.errors import InputError
from cstar_experiments.nets.couplings import FedAvg, Indicator, Trunk
from cstar_experiments.records.metrics import Better, Metric, on_splits
from cstar_experiments.settings import Count
from cstar_experiments.tasks.parts.composed import DataPart, Parts, Scorer
from cstar_experiments.tasks.parts.federated import fine_tuning, in_rounds
from cstar_experiments.tasks.parts.labelled import Description
from cstar_experiments.tasks.parts.models import coupling_class
from cstar_experiments.tasks.parts.scores import (
    PROBABILITIES,
    accuracies,
    prefixed,
    probability_scores,
)
from cstar_experiments.tasks.parts.submodel_task import SubmodelTask
from cstar_experiments.tasks.parts.submodels import (
    ClassificationSettings,
    SubmodelModel,
    submodel_net,
)
from cstar_experiments.tasks.parts.subsets import SubsetData
from cstar_experiments.training.task import Params, Results

#: Each sub-model is validated on so many images, and on more if that makes too few in all.
VALIDATED_EACH, VALIDATED_IN_ALL = 250, 1000
#: The couplings under which the sub-models have the same hidden layers, of `shared_width`.
ONE_NET = (FedAvg, Indicator, Trunk)


@dataclass(frozen=True, kw_only=True)
class SharingSettings(ClassificationSettings):
    shift: ShiftName
    images: Count
    scored: Count
    shared_width: Count

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        is_one_net = config.get("algebra_name") == "real" or coupling_class(config) in ONE_NET
        is_ours = "_target_" not in config["model"]
        unused = "width" if is_one_net and is_ours else "shared_width"
        for_tables = {"linear_base", "group_weights", "best_by"}
        return super().idle(config) | for_tables | {"train_size", unused}


class ShiftedData(DataPart):
    """The arrays hold each sub-model's training images in turn, shifted."""

    def __init__(self, settings: Any, splits: Splits) -> None:
        self.settings = settings
        plain = self.unshifted = SubsetData(settings, splits, settings.images)
        self.info, self.description = plain.info, plain.description
        self.steps, self.memory = plain.steps, plain.memory
        shape, classes = splits.first.shape, len(splits.first.classes)
        self.shift = Shift(settings.shift, settings.submodels, shape, classes)
        if self.shift.turning and shape[0] != shape[1]:
            raise InputError(
                f"shift={settings.shift} rotates square images, but the examples have shape "
                f"{shape}. Set dataset.resolution, or pass shift=none or shift=labels."
            )

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        images, labels = (array[self.unshifted.subsets] for array in self.unshifted.arrays())
        return np.concatenate(self.shift.pictures(images)), self.shift.labels(labels).ravel()

    def draw(self, start: int, count: int) -> np.ndarray:
        s, rows = self.settings, np.arange(self.unshifted.subsets.size, dtype=np.int32)
        drawn = shuffled_batches(rows.reshape(s.submodels, -1), s.batch_size, s.seed, start, count)
        return drawn.reshape(count, self.unshifted.nets, -1)

    def batch(self, arrays: Any, drawn: Array, key: Array) -> Any:
        return self.unshifted.batch(arrays, drawn, key)

    def seen_rows(self) -> Mapping[str, np.ndarray]:
        return self.unshifted.seen_rows()

    def held_out(self, split: str, count: int) -> np.ndarray:
        """Each sub-model's items of "val" or "test": sub-models × up to `count`.

        They are windows, spread evenly around the shuffled split, so that all of it is used.
        """
        sets = self.unshifted.sets
        each = self.settings.submodels // len(sets)
        pools = [np.random.default_rng(0).permutation(getattr(part, split)) for part in sets]
        places = np.arange(min(count, *map(len, pools)))
        starts = np.arange(each)[:, None]
        return np.concatenate([p[(starts * len(p) // each + places) % len(p)] for p in pools])


class ShiftedScorer(Scorer):
    """Each sub-model on held-out images under its own shift, after any fine-tuning."""

    def __init__(self, data: ShiftedData, model: SubmodelModel) -> None:
        self.data, self.model, self.settings = data, model, data.settings
        self._is_validated = data.unshifted.is_validated

    def declared_metrics(self) -> dict[str, Metric]:
        directions: dict[str, Better] = {"average": "higher", "worst_tenth": "higher"}
        if self.settings.loss == "cross_entropy":
            directions |= PROBABILITIES
        return on_splits(directions, self._is_validated)

    def curve_point(self, params: Params, arrays: Any) -> dict[str, float]:
        """Of the validation images, if there are any: a test takes eight times as long."""
        return self._scores(params, "val" if self._is_validated else "test")[0]

    def results(self, params: Params, arrays: Any) -> Results:
        def validate(params: Params) -> float:
            return self._scores(params, "val")[0]["val_average"]

        per_epoch = self.data.unshifted.per_epoch
        tuned, details = fine_tuning(
            self.model,
            self.data,
            per_epoch,
            params,
            arrays,
            validate if self._is_validated else None,
        )
        params = {**params, **tuned}
        metrics, each = self._scores(params, "test", self.settings.scored)
        if self._is_validated:
            metrics |= self._scores(params, "val")[0]
        datasets = list(self.model.description.labels)
        names = np.repeat(datasets, len(each) // len(datasets)).tolist()
        submodels = [{"dataset": n, "accuracy": a} for n, a in zip(names, each, strict=True)]
        details |= {"submodels": submodels, **self.model.details(params)}
        return Results(metrics, details, weights=tuned)

    def _scores(
        self, params: Params, split: str, count: int | None = None
    ) -> tuple[dict[str, float], list[float]]:
        """The metrics of the sub-models that had true labels, and every sub-model's accuracy.

        Each is scored on `count` images, or else on a sample that is enough to validate.
        """
        data, shift, submodels = self.data.unshifted, self.data.shift, self.settings.submodels
        counted = np.arange(submodels).reshape(len(data.sets), -1)[:, self.model.voters].ravel()
        count = count or max(VALIDATED_EACH, VALIDATED_IN_ALL // len(counted))
        rows = self.data.held_out(split, count)
        prepared = self.model.prepared(params, rows.shape[1])

        def outputs(some: np.ndarray) -> Array:
            return self._predict(prepared, shift.pictures(self._images[some.T]))

        logits = in_chunks(outputs, rows.T, self.model.chunk(rows.shape[1]))
        truth = shift.labels(data.splits.labels[rows])
        each = [accuracies(logits[:, [j]], truth[j]).item() for j in range(submodels)]
        ranked = np.sort(np.take(each, counted))
        found = {"average": ranked.mean(), "worst_tenth": ranked[: -(-len(ranked) // 10)].mean()}
        if self.settings.loss == "cross_entropy":
            flat = logits[:, counted].reshape(-1, logits.shape[2])
            found |= probability_scores(flat, truth[counted].T.ravel())
        return prefixed("val_" if split == "val" else "", found), each

    @cached_property
    def _images(self) -> np.ndarray:
        images = self.data.unshifted.splits.items()
        return images.reshape(len(images), -1)

    @cached_property
    def _predict(self) -> Callable[[Any, Any], Array]:
        """From sub-models × items × pixels to items × sub-models × classes."""

        def predict(prepared: Any, images: Array) -> Array:
            x = scaled(images).reshape(self.model.nets, -1, images.shape[2])
            logits = self.model.net.predict(prepared, x)
            return logits.reshape(*images.shape[:2], -1).swapaxes(0, 1)

        return jax.jit(predict)


def _net(s: SharingSettings, description: Description) -> Any:
    is_one_net = isinstance(s.algebra, Real) or coupling_class(vars(s)) in ONE_NET
    return submodel_net(s, description, s.shared_width if is_one_net else s.width, federated=True)


def _model(s: SharingSettings, description: Description, net: Any) -> SubmodelModel:
    return SubmodelModel(s, description, net, shifted=s.shift != "none")


def _parts(splits: Splits, model: SubmodelModel) -> Parts:
    model.check()
    data = ShiftedData(model.settings, splits)
    model.data = data.unshifted
    return Parts(in_rounds(data, model), model, ShiftedScorer(data, model))


class Sharing(SubmodelTask):
    settings_type = SharingSettings
    make_net = _net
    make_model = _model
    make_parts = _parts
    takes_tables = False
    usual_schedule = "cosine"
