"""What the tasks on labelled data share: reading, splitting, batching and scoring it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from cstar_experiments.data.batches import epoch_steps, in_chunks, shuffled_batches
from cstar_experiments.data.labelled.inputs import Inputs, scaled
from cstar_experiments.data.labelled.loading import LabelledDataset, Purpose
from cstar_experiments.data.labelled.row_splits import SeenRows, ValSize
from cstar_experiments.data.labelled.splits import CURVE_ITEMS, Splits
from cstar_experiments.data.labelled.stored_runs import StoredRun
from cstar_experiments.data.labelled.targets import Target, typed
from cstar_experiments.errors import InputError
from cstar_experiments.layers.dropout import coarse_mask
from cstar_experiments.records.metrics import Better, Metric, on_splits
from cstar_experiments.records.record import read_record
from cstar_experiments.records.weights import load_rows
from cstar_experiments.settings import (
    Augment,
    ClassLoss,
    Count,
    CountOrShare,
    DropRate,
    EpochSettings,
    NetSettings,
    added,
    stock_value,
)
from cstar_experiments.tasks.net_task import AUGMENT, INPUT_DROPOUT, NetTask
from cstar_experiments.tasks.parts.augmentation import augmented
from cstar_experiments.tasks.parts.scores import (
    PROBABILITIES,
    VALUES,
    accuracies,
    probability_scores,
    value_scores,
)
from cstar_experiments.training.task import Params


@dataclass(frozen=True, kw_only=True)
class LabelledSettings(NetSettings, EpochSettings):
    dataset: LabelledDataset
    batch_size: Count
    val_size: CountOrShare
    test_size: Count | None
    loss: ClassLoss = added("cross_entropy")
    augment: Augment = added(())
    input_dropout: DropRate = added(0.0)
    #: The folder that `init_from` names, which the commands set.
    source_run: Path | None = None
    #: The run's own folder, which `load` sets where it needs the data as that run had it.
    replayed_run: Path | None = None


S = TypeVar("S", bound=LabelledSettings)
#: Added to the revision of a run whose samples of rows have been corrected. No other correction
#: adds as much, so that their sums differ.
SAMPLES_IN_PROPORTION = 10


def stored_run(folder: Path | None) -> StoredRun | None:
    if folder is None:
        return None
    record, rows = read_record(folder), load_rows(folder)
    return StoredRun(
        record.config,
        record.details,
        record.provenance.get("data", {}),
        is_built_in="source" not in record.provenance
        and record.settings.get("dataset") != "custom",
        seen=SeenRows.from_arrays(rows) if rows and "trained" in rows else None,
    )


class LabelledTask(NetTask[S]):
    """Items are rows of the arrays that `data` returns."""

    #: Those that `batches` draws from, on the last axis.
    train: np.ndarray
    #: Whether it takes tables, groups and values to predict, besides classified pictures.
    _takes_tables = False
    _validated = False

    def __init__(self, settings: S, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        purpose = Purpose(
            self._val_size(),
            own_model=bool(getattr(getattr(settings, "model", None), "build", None)),
            source=stored_run(settings.source_run),
            replayed=stored_run(settings.replayed_run),
        )
        self._splits = splits = Splits(settings.dataset, data_dir, purpose)
        self.fingerprints = {name: data.fingerprint for name, data in splits.sets.items()}
        self.data_names = {name: data.classes for name, data in splits.sets.items()}
        self.notes, self.labels = list(splits.notes), splits.labels
        self.data_summary, data = splits.summary(), splits.first
        if not self._takes_tables and (data.target or data.groups or data.are_measurements):
            raise InputError(
                f"This experiment takes pictures in classes, with no groups, but read "
                f"{self.data_summary}"
            )
        if data.target and self._probabilistic:
            raise InputError(
                "loss=cross_entropy is for classes, but this target has values. Pass "
                "loss=squared or loss=huber, or dataset.predict=classes."
            )
        self._build(splits.about())
        if stock_value(settings, "augment") and min(self.shape[:2]) == 1:
            raise InputError(f"augment moves pictures, but the items have shape {self.shape}.")

    def _build(self, details: Mapping[str, Any]) -> None:
        self._inputs, self._names = Inputs.from_record(details), details["classes"]
        self._target, self._groups = Target.from_record(details), details.get("groups", ())
        outputs = self._target.mean if self._target else next(iter(self._names.values()))
        self.shape, self.classes = self._inputs.shape, len(outputs)
        types = details.get("label_types", {})
        #: Each data set's classes as its file held them, which is how `predict` answers.
        self._labels = {
            name: typed(own, types.get(name, "str")) for name, own in self._names.items()
        }

    def _val_size(self) -> ValSize:
        return self.settings.val_size

    def _split(self, submodels: int = 1) -> None:
        s = self.settings
        self.parts = self._splits.parts(s.test_size, submodels)
        self._validated = any(len(part.val) for part in self.parts)
        if s.val_size and self._splits.first.val:
            self.data_summary += " Its own validation split serves in place of val_size."
        scored = sum(len(part.test) for part in self.parts)
        if scored < sum(len(data.test.labels) for data in self._splits.sets.values()):
            self.data_summary += f" test_size scores a sample of {scored:,}."
        for part in self.parts if s.keep_best else ():
            self._splits.check_best_point(part)

    def _train_on(self, items: np.ndarray, what: str = "training images") -> None:
        self.train, size = items.astype(np.int32), self.settings.batch_size
        if self._inputs.mean and len(items) < size:
            # A table is often smaller than a batch, which then holds its rows more than once.
            self.train = np.tile(self.train, -(-size // len(items)))
        self.steps = self.settings.length(epoch_steps(len(self.train), size, what))

    def _revise_best_point(self) -> None:
        """At revision 1, `keep_best` went by a sample of a large validation split whose classes
        were out of proportion."""
        sampled = any(len(part.val) > CURVE_ITEMS for part in self.parts)
        self.extra_revision = int(self.settings.keep_best and sampled)

    def rows_revision(self) -> int:
        return SAMPLES_IN_PROPORTION if self._splits.is_revised else 0

    def seen_rows(self) -> Mapping[str, np.ndarray]:
        return self._splits.seen().arrays()

    def declared_metrics(self) -> dict[str, Metric]:
        return on_splits(self._directions(), self._validated or bool(self.settings.val_size))

    def _directions(self) -> dict[str, Better]:
        if self._target:
            return VALUES
        return {"accuracy": "higher", **(PROBABILITIES if self._probabilistic else {})}

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        return self._splits.images(), self.labels

    def batches(self, start: int, count: int) -> np.ndarray:
        s = self.settings
        return shuffled_batches(self.train, s.batch_size, s.seed, start, count)

    def curve_point(self, params: Params, data: Any) -> Mapping[str, float]:
        return self._scores(params, data, curve=True)

    @abstractmethod
    def _scores(self, params: Params, data: Any, curve: bool) -> dict[str, float]: ...

    def _pictures(self, images: Array, key: Array) -> Array:
        """A batch of stored items as the net trains on them. Items may be flattened."""
        x = scaled(images)
        if moves := stock_value(self.settings, "augment"):
            pictures = x.reshape(-1, *self.shape)
            x = augmented(pictures, moves, jax.random.fold_in(key, AUGMENT)).reshape(x.shape)
        if rate := stock_value(self.settings, "input_dropout"):
            x *= coarse_mask(jax.random.fold_in(key, INPUT_DROPOUT), rate, x.shape)
        return x

    def _label_errors(self, outputs: Array, labels: Array) -> Array:
        return (self._errors if self._target else self._class_errors)(outputs, labels)

    def _logits_of(
        self, net: Callable[[Any], Array], images: Any, items: np.ndarray, chunk: int
    ) -> np.ndarray:
        """`net` on these items, a chunk at a time."""
        images = np.asarray(images) if jax.default_backend() == "cpu" else images
        return in_chunks(lambda some: net(images[some]), items, chunk)

    def _single_scores(self, logits: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        """Of one net, or the mean over the sub-models on axis 1, each taken alone."""
        if self._target:
            return value_scores(*map(self._target.in_units, (logits.mean(1), truth)))
        scores = {"accuracy": float(accuracies(logits, truth).mean())}
        if self._probabilistic:
            rows = logits.reshape(-1, logits.shape[2])
            scores |= probability_scores(rows, truth.repeat(logits.shape[1]))
        return scores
