"""Sub-models that each learn classes or values from a subset of their own (Tables 1 to 3)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.algebras import Algebra, Diagonal, Real
from cstar_experiments.data.batches import epoch_steps, in_chunks, shuffled_batches, unequal_batches
from cstar_experiments.data.labelled.inputs import scaled
from cstar_experiments.data.labelled.loading import LabelledDataset
from cstar_experiments.data.partitions import Partition, subsets
from cstar_experiments.errors import InputError
from cstar_experiments.nets.couplings import CoupledNet, Mixture
from cstar_experiments.nets.separate import SeparateNets
from cstar_experiments.nets.skip_mlp import mlp_named
from cstar_experiments.nets.submodel_mlp import SubmodelMLP, submodel_loss
from cstar_experiments.records.metrics import Better
from cstar_experiments.settings import (
    DENSE,
    ClassLoss,
    Count,
    Depth,
    Init,
    Model,
    NonNegative,
    Positive,
    added,
)
from cstar_experiments.tasks.coupled import check_coupling, coupled_net, coupling_of, idle_keys
from cstar_experiments.tasks.labelled_task import LabelledSettings, LabelledTask
from cstar_experiments.tasks.net_task import with_state
from cstar_experiments.tasks.parts.predictors import Ensembles, Rows, answers
from cstar_experiments.tasks.parts.submodel_scores import Scoring
from cstar_experiments.tasks.submodel_items import items_per_class, own_rows
from cstar_experiments.training.hardware import chunk_bytes, hardware
from cstar_experiments.training.task import Cost, Params, Predictor, Results

#: On a CPU, scoring takes as many pictures at a time as keep its activations within this.
CHUNK_BYTES = 2**27


@dataclass(frozen=True, kw_only=True)
class SubmodelDataset(LabelledDataset):
    #: Several data sets, which get equal numbers of sub-models.
    parts: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ClassificationSettings(LabelledSettings):
    dataset: SubmodelDataset
    algebra: Algebra
    model: Model
    submodels: Count
    width: Count
    depth: Depth
    slope: NonNegative
    init: Init
    method: Literal["auto", "literal", "column", "folded"]
    penalty: NonNegative
    train_size: Count | None
    partition: Partition
    alpha: Positive
    loss: ClassLoss = added("squared")
    coupling: dict[str, Any] = added(DENSE)

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        idle = super().idle(config) | idle_keys(config)
        return idle if config.get("partition") == "dirichlet" else idle | {"alpha"}


class Classification(LabelledTask[ClassificationSettings]):
    settings_type: ClassVar[type[ClassificationSettings]] = ClassificationSettings
    revision = 1
    submodel_axes = (0, 1)
    _takes_tables = True
    _federated = False

    def __init__(self, settings: ClassificationSettings, data_dir: Path) -> None:
        super().__init__(settings, data_dir)
        if self.pooled and settings.partition == "shuffled":
            raise InputError("algebra=real pools the subsets, so it has no partners to shuffle.")
        if settings.submodels % len(self.sets):
            raise InputError(f"submodels must be a multiple of the {len(self.sets)} data sets.")
        check_coupling(self.net, self._coupling)
        self._split(self.nets // len(self.sets))
        self._revise_best_point()
        #: Each sub-model's rows, for data that does not take balanced `subsets`.
        self._rows = own_rows(settings, self._splits, self.parts[0]) if self._takes_tables else None
        if self._rows:
            per_epoch = max(1, max(map(len, self._rows)) // settings.batch_size)
        else:
            self.per_class = self._items_per_class()
            per_epoch = epoch_steps(
                self.per_class * self.classes, settings.batch_size, "training images per sub-model"
            )
        self.steps = settings.length(per_epoch)
        self.data_summary += self._share_summary()
        if self._rows and settings.partition == "shared" and not settings.train_size:
            # Runs without a `rows.npz` gave all sub-models the share of one.
            self._splits.is_revised |= settings.submodels > 1

    def _build(self, details: Mapping[str, Any]) -> None:
        super()._build(details)
        s = self.settings
        if self._groups and s.submodels != (count := len(self._groups)):
            raise InputError(
                f"submodels is {s.submodels}, but {s.dataset.group} has {count} values with "
                f"training rows, and each gets a sub-model. Pass submodels={count}."
            )
        voters = slice(1 if s.partition == "shuffled" else None)
        self._scoring = Scoring(self._target, self._groups, self._probabilistic, voters)
        #: Over the reals, each data set has one plain net, which trains on all its subsets.
        self.pooled = isinstance(s.algebra, Real)
        self.algebra: Any = Diagonal(len(self._names)) if self.pooled else s.algebra
        self.nets = len(self._names) if self.pooled else s.submodels
        self.batch_size = s.batch_size * s.submodels // self.nets
        self._coupling = coupling_of(s, self._federated)
        self.net = self._own_network() if s.model.build else self.network()
        if (size := getattr(self.algebra, "size", None)) != self.nets:
            raise InputError(
                f"submodels is {s.submodels}, but the algebra ({s.algebra.name}) has {size} rows. "
                "With algebra=block_diagonal, blocks must sum to submodels."
            )

    def network(self) -> Any:
        """The net: a Flax module with the methods of `SubmodelMLP`, on flattened pictures."""
        s = self.settings
        mlp = mlp_named(s.model.name, bool(self._coupling))
        units = (math.prod(self.shape), *[self._width] * (s.depth - 1), self.classes)
        if self._coupling:
            return coupled_net(s, self._coupling, units, self._nonlinearity)
        return mlp(self.algebra, units, s.method, s.init, self._nonlinearity, dropout=self._dropout)

    def cost(self) -> Cost:
        batch = self.batch_size
        return Cost(
            self.net.flops(batch), 2 * self._splits.nbytes + self.net.activation_bytes(batch)
        )

    def init(self, key: Array) -> Params:
        return self.net.init(key, method="layers")

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        images, labels = self._splits.images(), self.labels.copy()
        if self.settings.partition == "shuffled":
            rng = np.random.default_rng([self.settings.seed, 2])
            for part in self.parts:
                partners = self.subsets[part.submodels][1:]
                labels[partners] = rng.permuted(labels[partners], axis=1)
        return images.reshape(len(images), -1), labels

    def batches(self, start: int, count: int) -> np.ndarray:
        s = self.settings
        if self._rows:
            batches = unequal_batches(self._rows, s.batch_size, s.seed, start, count)
        else:
            batches = shuffled_batches(self.subsets, s.batch_size, s.seed, start, count)
        return batches.reshape(count, self.nets, self.batch_size)

    def loss(self, params: Params, data: Any, batch: Array, key: Array) -> Any:
        images, labels = data
        outputs, state = self._forward(params, key, self._pictures(images[batch], key))
        errors = self._label_errors(outputs.diagonal, labels[batch])
        return with_state(submodel_loss(errors, outputs, self.settings.penalty), state)

    def results(self, params: Params, data: Any) -> Results:
        metrics, submodels = self._evaluate(params, data, curve=False)
        details = {"submodels": submodels, **self._splits.about()}
        if type(self.net) is SubmodelMLP:
            details["net"] = {"blocks": self.net.blocks(), "units": self.net.units}
            if len(self.parts) > 1 and self.settings.depth > 1:
                details["interaction"] = _interaction(self.net, params).tolist()
        if isinstance(self.net, CoupledNet) and isinstance(self._coupling, Mixture):
            layers: Any = self.net.apply(params, method="layers")
            shares = [self._coupling.shares(layer) for layer in layers]
            details["shares"] = np.array(shares, float).round(3).tolist()
        return Results(metrics, details)

    def predictor(self, params: Params) -> Predictor:
        def outputs(raw: Any) -> np.ndarray:
            x = self._inputs.prepare(raw)
            net, chunk = self._scorer(params, len(x))
            found = in_chunks(net, x.reshape(len(x), -1), chunk).swapaxes(0, 1)
            return answers(found, self._target)

        if self._target or self._groups:
            (classes,), groups = self._labels.values(), () if self.pooled else self._groups
            return Rows(outputs, classes, groups, self._inputs.columns)
        members = np.arange(self.nets).reshape(len(self._names), -1)
        return Ensembles(outputs, names=self._labels, members=members, voters=self._scoring.voters)

    @cached_property
    def subsets(self) -> np.ndarray:
        """Each sub-model's training items."""
        s = self.settings
        rng = np.random.default_rng([s.seed, 0])
        draw = partial(subsets, partition=s.partition, alpha=s.alpha, rng=rng)
        each = s.submodels // len(self.parts)
        rows = [p.train[draw(self.labels[p.train], each, self.per_class)] for p in self.parts]
        return np.concatenate(rows).astype(np.int32)

    @cached_property
    def sets(self) -> dict[str, Any]:
        return self._splits.sets

    @property
    def _width(self) -> int:
        return self.settings.width

    def _share_summary(self) -> str:
        """How many items are trained on, where that is not each of them once."""
        s, offered = self.settings, sum(len(part.train) for part in self.parts)
        if self._rows:
            each, used = len(self._rows[0]), sum(map(len, self._rows))
        else:
            each = self.per_class * self.classes
            used = each * s.submodels
        if s.partition == "shared":
            return f" All sub-models train on the same {each:,} of the training items."
        if used == offered:
            return ""
        balanced = not self._rows and s.partition != "dirichlet"
        how = ", equally many of each class" if balanced else ""
        return f" The sub-models train on {used:,} of the training items{how}."

    def _items_per_class(self) -> int:
        return items_per_class(self.settings, self._splits, self.parts)

    def _own_network(self) -> SeparateNets:
        model = self.settings.model
        if not isinstance(self.algebra, Diagonal):
            raise InputError(
                f"Each sub-model is a copy of model={model.name}, and copies do not interact: pass "
                "algebra=diagonal. experiment=algebras trains one such model over any algebra."
            )
        self.looped = False
        return SeparateNets(self._own_model(model, self.shape, self.classes), self.nets, self.shape)

    def _directions(self) -> dict[str, Better]:
        return self._scoring.directions()

    def _scores(self, params: Params, data: Any, curve: bool) -> dict[str, float]:
        return self._evaluate(params, data, curve)[0]

    def _evaluate(
        self, params: Params, data: Any, curve: bool
    ) -> tuple[dict[str, float], list[dict[str, Any]]]:
        """The metrics, as means over the data sets, and each sub-model's test score."""
        scored = [self._splits.scored(part, curve) for part in self.parts]
        net, chunk = self._scorer(params, max(len(splits[""]) for splits in scored))
        scores: dict[str, list[float]] = {}
        submodels = []
        for part, splits in zip(self.parts, scored, strict=True):
            for prefix, items in splits.items():
                logits = self._logits_of(net, data[0], items, chunk)[:, part.submodels]
                owners = None if self._splits.owners is None else self._splits.owners[items]
                judged = logits, self.labels[items], owners
                for name, value in self._scoring.metrics(*judged).items():
                    scores.setdefault(prefix + name, []).append(value)
                if not prefix:
                    each = self._scoring.submodels(*judged)
                    submodels += [{"dataset": part.name, **one} for one in each]
        return {name: float(np.mean(values)) for name, values in scores.items()}, submodels

    def _scorer(self, params: Params, items: int) -> tuple[Callable[[Any], Array], int]:
        """A function from a chunk of items to items × sub-models × classes, and a chunk's size."""
        prepare, predict = self._compiled
        return partial(predict, prepare(params, items)), self._chunk(items)

    def _chunk(self, items: int) -> int:
        most = min(items, 250) if hardware().platform == "cpu" else items
        return int(np.clip(chunk_bytes(CHUNK_BYTES) // max(self._item_bytes, 1), 1, most))

    @cached_property
    def _item_bytes(self) -> int:
        return self.net.activation_bytes(2) - self.net.activation_bytes(1)

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        net, submodels = self.net, self.nets

        def prepare(params: Params, items: int) -> Any:
            return net.apply(params, items, diagonal_only=True, method="prepare")

        def predict(prepared: Any, images: Array) -> Array:
            x = jnp.broadcast_to(scaled(images), (submodels, *images.shape))
            return net.predict(prepared, x).swapaxes(0, 1)

        return jax.jit(prepare, static_argnums=1), jax.jit(predict)


def _interaction(net: SubmodelMLP, params: Params) -> np.ndarray:
    """At (j, m), the root mean square of the weights from m's hidden units to j's next layer."""
    size = sum(net.blocks())
    strengths = np.zeros((size, size))
    groups: Any = net.apply(params, method="layers")
    for members, layers in zip(net.members(), groups, strict=True):
        squares = [jnp.square(layer.kernel).mean((2, 4)) for layer in layers[1:]]
        strengths[members[:, :, None], members[:, None]] = np.sqrt(np.mean(squares, axis=0))
    return strengths.round(6)
