"""Many sub-models with a few pictures each, trained and scored under shifts of their own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from cstar_experiments.data.batches import in_chunks, shuffled_batches
from cstar_experiments.data.generated.shifts import Shift, ShiftName
from cstar_experiments.data.labelled.inputs import scaled
from cstar_experiments.errors import InputError
from cstar_experiments.nets.couplings import FedAvg, Trunk
from cstar_experiments.nets.couplings.net import FINE_TUNED
from cstar_experiments.nets.couplings.rivals import Problem
from cstar_experiments.records.metrics import Better
from cstar_experiments.records.sources import imported
from cstar_experiments.settings import Count
from cstar_experiments.tasks.classification import Classification, ClassificationSettings
from cstar_experiments.tasks.federated import fine_tuned, round_gradient
from cstar_experiments.tasks.net_task import DROPOUT
from cstar_experiments.tasks.parts.scores import PROBABILITIES, accuracies, probability_scores
from cstar_experiments.tasks.submodel_items import balanced_limit
from cstar_experiments.training.task import Cost, Params, Predictor, Results

#: Each sub-model is validated on so many pictures, and on more if that makes too few in all.
VALIDATED_EACH, VALIDATED_IN_ALL = 250, 1000
#: Fine-tuning tries each of these. Without validation data it takes the first.
FINE_TUNING_RATES = (0.03, 0.01, 0.1)


@dataclass(frozen=True, kw_only=True)
class SharingSettings(ClassificationSettings):
    shift: ShiftName
    images: Count
    scored: Count
    shared_width: Count

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        node = config.get("coupling")
        target = isinstance(node, Mapping) and node.get("_target_")
        one_net = config.get("algebra_name") == "real" or (
            target and imported("coupling", target) in (FedAvg, Trunk)
        )
        own = "_target_" in config["model"]
        unused = "width" if one_net and not own else "shared_width"
        return super().idle(config) | {"train_size", unused}


class Sharing(Classification):
    """`data` holds each sub-model's training pictures in turn, shifted. Scoring shifts its own."""

    settings_type = SharingSettings
    settings: SharingSettings
    revision = 1
    usual_schedule = "cosine"
    _takes_tables = False
    _federated = True

    def __init__(self, settings: SharingSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        self.extra_revision = 0
        if self._shift.turning and self.shape[0] != self.shape[1]:
            raise InputError(
                f"shift={settings.shift} turns square pictures, but the items have shape "
                f"{self.shape}. Set dataset.resolution, or pass shift=none or shift=labels."
            )

    def _build(self, details: Mapping[str, Any]) -> None:
        super()._build(details)
        self._shift = Shift(self.settings.shift, self.settings.submodels, self.shape, self.classes)
        self._local_steps = self._coupling.local_steps if isinstance(self._coupling, FedAvg) else 0

    @property
    def _width(self) -> int:
        one_net = self.pooled or type(self._coupling) in (FedAvg, Trunk)
        return self.settings.shared_width if one_net else self.settings.width

    def _items_per_class(self) -> int:
        most, scarce = balanced_limit(self.settings, self._splits, self.parts)[1:]
        if not self.classes <= self.settings.images < (most + 1) * self.classes:
            raise InputError(
                f"images is {self.settings.images}, but must be from {self.classes} to "
                f"{most * self.classes}: every sub-model takes as many of each class, and {scarce}."
            )
        return self.settings.images // self.classes

    def _directions(self) -> dict[str, Better]:
        further = PROBABILITIES if self._probabilistic else {}
        return {"average": "higher", "worst_tenth": "higher", **further}

    def cost(self) -> Cost:
        flops, memory = super().cost()
        times = self._local_steps or 1
        return Cost(
            times * flops, memory + (times - 1) * self.net.activation_bytes(self.batch_size)
        )

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        images, labels = (array[self.subsets] for array in super().data())
        return np.concatenate(self._shift.pictures(images)), self._shift.labels(labels).ravel()

    def batches(self, start: int, count: int) -> np.ndarray:
        """Under FedAvg, a step has a batch for each local step."""
        if not (each := self._local_steps):
            return self._own_batches(start, count)
        rows = self._own_batches(start * each, count * each)
        return rows.reshape(count, each, *rows.shape[1:])

    def loss(self, params: Params, data: Any, batch: Array, key: Array) -> Any:
        return super().loss(params, data, batch[0] if batch.ndim == 3 else batch, key)

    def loss_and_grad(
        self, params: Params, data: Any, batch: Any, key: Array
    ) -> tuple[Any, Params]:
        if not self._local_steps:
            return super().loss_and_grad(params, data, batch, key)

        def problem(number: int) -> Problem:
            own, (images, labels) = jax.random.fold_in(key, number), data
            masks = self.net.masks(jax.random.fold_in(own, DROPOUT), self.batch_size)

            def total(outputs: Array) -> Array:
                return self._label_errors(outputs, labels[batch[number]]).mean((1, 2)).sum()

            return self.net.plan(masks), self._pictures(images[batch[number]], own), total

        return round_gradient(self.net, params, problem, self.settings.lr)

    def curve_point(self, params: Params, data: Any) -> Mapping[str, float]:
        """Of the validation pictures, if there are any: a test takes eight times as long."""
        return self._on_split(params, "val" if self._validated else "test", sample=True)[0]

    def results(self, params: Params, data: Any) -> Results:
        own, details = self._fine_tuning(params, data)
        results = super().results({**params, **own}, data)
        return replace(results, details=results.details | details, weights=own)

    def predictor(self, params: Params) -> Predictor:
        found: Any = super().predictor(params)
        one_net = self.pooled or (self._local_steps and FINE_TUNED not in params)
        return replace(found, apart=self.settings.shift != "none" and not one_net)

    def _own_batches(self, start: int, count: int) -> np.ndarray:
        s, rows = self.settings, np.arange(self.subsets.size, dtype=np.int32)
        drawn = shuffled_batches(rows.reshape(s.submodels, -1), s.batch_size, s.seed, start, count)
        return drawn.reshape(count, self.nets, self.batch_size)

    def _fine_tuning(self, params: Params, data: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Each sub-model's own weights, at the rate that does best on validation data."""
        s, passes = self.settings, getattr(self._coupling, "fine_tuning", 0)
        if not (self._local_steps and passes):
            return {}, {}
        count = passes * (self.subsets.shape[1] // s.batch_size)
        batches = self._own_batches(self.steps * self._local_steps, count)
        best: Any = None
        for rate in FINE_TUNING_RATES if self._validated else FINE_TUNING_RATES[:1]:
            own = fine_tuned(self.loss, params, data, batches, jax.random.key(s.seed), rate)
            score = self._validated and self._on_split(params | own, "val")[0]["val_average"]
            if best is None or np.nan_to_num(score) > best[0]:
                best = np.nan_to_num(score), own, {"fine_tuning_rate": rate}
        return best[1:]

    def _evaluate(
        self, params: Params, data: Any, curve: bool
    ) -> tuple[dict[str, float], list[dict[str, Any]]]:
        metrics, each = self._on_split(params, "test")
        names = np.repeat(list(self.sets), len(each) // len(self.sets)).tolist()
        submodels = [{"dataset": n, "accuracy": a} for n, a in zip(names, each, strict=True)]
        return metrics | (self._on_split(params, "val")[0] if self._validated else {}), submodels

    def _on_split(
        self, params: Params, split: str, sample: bool = False
    ) -> tuple[dict[str, float], list[float]]:
        """The metrics of the sub-models that had true labels, and every sub-model's accuracy."""
        s = self.settings
        counted = (
            np.arange(s.submodels).reshape(len(self.parts), -1)[:, self._scoring.voters].ravel()
        )
        few = max(VALIDATED_EACH, VALIDATED_IN_ALL // len(counted))
        items = self._windows(split, few if sample or split == "val" else s.scored)
        prepare, predict = self._compiled[0], self._predict
        prepared = prepare(params, items.shape[1])

        def outputs(some: np.ndarray) -> Array:
            return predict(prepared, self._shift.pictures(self._images[some.T]))

        chunk = self._chunk(items.shape[1])
        logits, truth = in_chunks(outputs, items.T, chunk), self._shift.labels(self.labels[items])
        each = [accuracies(logits[:, [j]], truth[j]).item() for j in range(s.submodels)]
        ranked = np.sort(np.take(each, counted))
        found = {"average": ranked.mean(), "worst_tenth": ranked[: -(-len(ranked) // 10)].mean()}
        if self._probabilistic:
            rows = logits[:, counted].reshape(-1, self.classes)
            found |= probability_scores(rows, truth[counted].T.ravel())
        prefix = "val_" * (split == "val")
        return {prefix + name: float(value) for name, value in found.items()}, each

    def _windows(self, split: str, count: int) -> np.ndarray:
        """Each sub-model's items: windows that are spread evenly around the shuffled split."""
        each = self.settings.submodels // len(self.parts)
        pools = [np.random.default_rng(0).permutation(getattr(p, split)) for p in self.parts]
        places = np.arange(min(count, *map(len, pools)))
        starts = np.arange(each)[:, None]
        return np.concatenate([p[(starts * len(p) // each + places) % len(p)] for p in pools])

    @cached_property
    def _images(self) -> np.ndarray:
        return self._splits.images().reshape(len(self.labels), -1)

    @cached_property
    def _predict(self) -> Any:
        def predict(prepared: Any, images: Array) -> Array:
            x = scaled(images).reshape(self.nets, -1, images.shape[2])
            return self.net.predict(prepared, x).reshape(*images.shape[:2], -1).swapaxes(0, 1)

        return jax.jit(predict)
