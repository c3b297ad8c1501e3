"""The model for sub-models that learn classes or values."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.algebras import Algebra, Diagonal, Real
from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.inputs import scaled
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.partitions import Partition
from cstar_experiments.errors import InputError
from cstar_experiments.nets.couplings import CoupledNet, FedAvg, Mixture
from cstar_experiments.nets.couplings.net import FINE_TUNED
from cstar_experiments.nets.couplings.rivals import Problem
from cstar_experiments.nets.separate import SeparateNets
from cstar_experiments.nets.skip_mlp import mlp_named
from cstar_experiments.nets.submodel_mlp import SubmodelMLP, submodel_loss
from cstar_experiments.settings import (
    DENSE,
    ClassLoss,
    Count,
    Depth,
    GroupFile,
    Init,
    Model,
    NonNegative,
    Positive,
    added,
)
from cstar_experiments.tasks.parts.composed import ModelOutputs
from cstar_experiments.tasks.parts.labelled import (
    Description,
    LabelledModel,
    LabelledSettings,
)
from cstar_experiments.tasks.parts.linear_base import (
    LINEAR_BASE,
    Base,
    empty_base,
    fitted_base,
    on_base,
)
from cstar_experiments.tasks.parts.models import (
    DROPOUT,
    activation_of,
    check_coupling,
    coupled_net,
    coupling_of,
    forward,
    idle_under_coupling,
    own_model,
    with_state,
)
from cstar_experiments.tasks.parts.predictors import Ensembles, Rows, answers
from cstar_experiments.tasks.parts.subsets import SubsetData, net_count
from cstar_experiments.tasks.parts.table_scores import sample_of
from cstar_experiments.training.hardware import chunk_bytes, hardware
from cstar_experiments.training.task import Cost, Params, Predictor

#: On a CPU, scoring takes as many items at a time as keep its activations within these bytes, and
#: at most so many.
CHUNK_BYTES, CHUNK_ITEMS = 2**27, 250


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
    coupling: GroupFile = added(DENSE)
    #: Whether the net adds its outputs to a linear model's, which is fitted first.
    linear_base: bool = added(False)
    #: Each class's weight in the loss, in the order of the classes.
    class_weights: Literal["balanced"] | tuple[Positive, ...] | None = added(None)
    #: Whether each group counts equally in the loss, or each row.
    group_weights: Literal["equal", "rows"] = added("equal")
    #: Of classes, what `keep_best` and a search go by.
    best_by: Literal["accuracy", "nll"] = added("accuracy")

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        idle = super().idle(config) | idle_under_coupling(config)
        return idle if config.get("partition") == "dirichlet" else idle | {"alpha"}

    @classmethod
    def derived_from(cls, examples: Examples) -> dict[str, Any]:
        return {"submodels": len(examples.groups)} if examples.groups else {}


def net_algebra(settings: ClassificationSettings, description: Description) -> Any:
    """The `algebra`. Over the reals, the data sets' plain nets lie on one diagonal."""
    is_pooled = isinstance(settings.algebra, Real)
    return Diagonal(len(description.labels)) if is_pooled else settings.algebra


def submodel_net(
    settings: ClassificationSettings,
    description: Description,
    width: int | None = None,
    federated: bool = False,
) -> Any:
    """The net that the keys `algebra`, `coupling` and `model` name, on flattened items.

    Args:
        width: Of the hidden layers, if not the key of that name.
        federated: Whether the task can train in FedAvg's rounds.
    """
    s, algebra = settings, net_algebra(settings, description)
    coupling = coupling_of(s, federated)
    if s.model.build:
        if not isinstance(algebra, Diagonal):
            raise InputError(
                f"Each sub-model is a copy of model={s.model.name}, and copies do not interact: "
                "pass algebra=diagonal. experiment=algebras trains one such model over any "
                "algebra."
            )
        one = own_model(s, description.shape, description.outputs)
        return SeparateNets(one, net_count(s, len(description.labels)), description.shape)
    mlp = mlp_named(s.model.name, coupled=coupling is not None)
    hidden = [width or s.width] * (s.depth - 1)
    units = (math.prod(description.shape), *hidden, description.outputs)
    if coupling:
        return coupled_net(s, coupling, units)
    return mlp(algebra, units, s.method, s.init, activation_of(s), dropout=s.dropout)


class SubmodelModel(LabelledModel):
    """A net with the methods of `SubmodelMLP`, whose loss has the paper's penalty.

    Args:
        shifted: Whether each sub-model has a task of its own, so that they form no ensemble.
        redraw: From the net's initial weights and their key to the weights to start from.
    """

    def __init__(
        self,
        settings: ClassificationSettings,
        description: Description,
        net: Any,
        shifted: bool = False,
        redraw: Callable[[Params, Array], Params] = lambda params, key: params,
    ) -> None:
        self.settings, self.description, self.net = settings, description, net
        self._shifted, self._redraw = shifted, redraw
        self.looped = settings.model.build is None
        self.is_pooled = isinstance(settings.algebra, Real)
        self.nets = net_count(settings, len(description.labels))
        #: Of each net. A pooled one takes the batches of all its subsets.
        self.batch_size = settings.batch_size * settings.submodels // self.nets
        #: Of a data set's sub-models, those that had true labels.
        self.voters = slice(1 if settings.partition == "shuffled" else None)
        #: What it trains on, for the weights in the loss and the linear base. Not for a stored net.
        self.data: SubsetData | None = None

    @property
    def local_steps(self) -> int:
        """Under FedAvg, the batches of each client in one step of the loop. Otherwise 0."""
        coupling = getattr(self.net, "coupling", None)
        return coupling.local_steps if isinstance(coupling, FedAvg) else 0

    def check(self) -> None:
        """Refuses sizes that disagree with each other or with the data."""
        s, groups = self.settings, self.description.groups
        if groups and s.submodels != len(groups):
            raise InputError(
                f"submodels is {s.submodels}, but {s.dataset.group} has {len(groups)} values with "
                f"training rows, and each gets a sub-model. Pass submodels={len(groups)}."
            )
        if (size := getattr(net_algebra(s, self.description), "size", None)) != self.nets:
            raise InputError(
                f"submodels is {s.submodels}, but the algebra ({s.algebra.name}) has {size} rows. "
                "With algebra=block_diagonal, blocks must sum to submodels."
            )
        check_coupling(s, self.net)
        if not self.description.inputs.are_rows and (s.linear_base or s.best_by == "nll"):
            raise InputError("linear_base and best_by=nll are for tables and arrays of rows.")
        if s.linear_base and s.partition == "shuffled":
            raise InputError("linear_base=true would learn the labels that partition shuffles.")
        if self.description.target and (s.class_weights or s.best_by == "nll"):
            raise InputError("class_weights and best_by are for classes; this target has values.")

    def cost(self) -> Cost:
        batches = self.local_steps or 1
        flops, memory = self.net.flops(self.batch_size), self.net.activation_bytes(self.batch_size)
        return Cost(batches * flops, batches * memory)

    def init(self, key: Array) -> Params:
        params = self._redraw(self.net.init(key, method="layers"), key)
        return {**params, LINEAR_BASE: self._base()} if self.settings.linear_base else params

    def loss(self, params: Params, batch: Any, key: Array) -> Any:
        """FedAvg's batch is a list, with one for each local step. Its loss is the first's."""
        x, labels = batch[0] if isinstance(batch, list) else batch
        outputs, state = forward(self.net, params, key, x)
        errors = self.errors(on_base(params.get(LINEAR_BASE), x, outputs.diagonal), labels)
        if (weights := self._group_weights) is not None:
            errors *= np.repeat(weights, self.settings.batch_size).reshape(self.nets, -1, 1)
        return with_state(submodel_loss(errors, outputs, self.settings.penalty), state)

    def errors(self, outputs: Array, labels: Array) -> Array:
        errors = self.description.errors(self.settings.loss, outputs, labels)
        if self.data and self.data.class_weights:
            errors *= jnp.array(self.data.class_weights)[labels, None]
        return errors

    def own_gradient(self, params: Params, batch: Any, key: Array) -> tuple[Any, Params] | None:
        """Under FedAvg, the gradient with which an SGD step ends at the mean of the clients."""
        if not self.local_steps:
            return None

        def problem(number: int) -> Problem:
            x, labels = batch[number]
            own = jax.random.fold_in(jax.random.fold_in(key, number), DROPOUT)
            layers = self.net.plan(self.net.masks(own, self.batch_size))

            def total(outputs: Array) -> Array:
                answers = on_base(params.get(LINEAR_BASE), x, outputs)
                return self.errors(answers, labels).mean((1, 2)).sum()

            return layers, x, total

        rate, weights = self.settings.lr, self.net.apply(params, method="layers")
        loss, changes = self.net.coupling.mean_change(weights, problem, rate, self._group_weights)
        named = {f"layer{number}": change for number, change in enumerate(changes)}
        return loss, {"params": jax.tree.map(lambda change: -change / rate, named)}

    def prepared(self, params: Params, items: int) -> Any:
        """The weights in the form in which the net scores so many items fastest."""
        return self._prepare(params, items)

    def chunk(self, items: int) -> int:
        """How many of the items to score at a time."""
        most = min(items, CHUNK_ITEMS) if hardware().platform == "cpu" else items
        return int(np.clip(chunk_bytes(CHUNK_BYTES) // max(self._item_bytes, 1), 1, most))

    def scorer(self, params: Params, items: int) -> Callable[[Any], Array]:
        """A function from a chunk of flattened items to items × sub-models × outputs."""
        return partial(self._predict, self.prepared(params, items), params.get(LINEAR_BASE))

    def on_encoded(self, params: Params) -> Callable[[Array], Array]:
        net = self.scorer(params, self.settings.batch_size)
        return lambda x: net(x.reshape(len(x), -1))

    def outputs(self, params: Params, raw: Any) -> np.ndarray:
        x = self.description.inputs.prepare(raw)
        found = in_chunks(self.scorer(params, len(x)), x.reshape(len(x), -1), self.chunk(len(x)))
        return answers(found.swapaxes(0, 1), self.description.target)

    def predictor(self, params: Params) -> Predictor:
        outputs, data = ModelOutputs(self, params), self.description
        if data.target or data.groups:
            (classes,) = data.labels.values()
            return Rows(
                outputs, classes, () if self.is_pooled else data.groups, data.inputs.columns
            )
        is_one_net = self.is_pooled or (self.local_steps and FINE_TUNED not in params)
        return Ensembles(
            outputs,
            names=data.labels,
            members=np.arange(self.nets).reshape(len(data.labels), -1),
            voters=self.voters,
            apart=self._shifted and not is_one_net,
        )

    def details(self, params: Params) -> dict[str, Any]:
        """What reports show of the trained net."""
        details: dict[str, Any] = {}
        if type(self.net) is SubmodelMLP:
            details["net"] = {"blocks": self.net.blocks(), "units": self.net.units}
            if len(self.description.labels) > 1 and self.settings.depth > 1:
                details["interaction"] = _interaction(self.net, params).tolist()
        if isinstance(self.net, CoupledNet) and isinstance(self.net.coupling, Mixture):
            layers: Any = self.net.apply(params, method="layers")
            shares = [self.net.coupling.shares(layer) for layer in layers]
            details["shares"] = np.array(shares, float).round(3).tolist()
        return details

    def _base(self) -> Base:
        """A stored net needs only its shapes."""
        if self.data is None:
            return empty_base(self.description.shape[1], self.description.outputs, self.nets)
        sample = sample_of(self.data.splits, self.data.trained_rows, self.data.class_weights)
        return fitted_base(sample, self.settings.loss, self.nets)

    @property
    def _group_weights(self) -> np.ndarray | None:
        return self.data.group_weights if self.data else None

    @cached_property
    def _item_bytes(self) -> int:
        return self.net.activation_bytes(2) - self.net.activation_bytes(1)

    @cached_property
    def _prepare(self) -> Callable[[Params, int], Any]:
        prepare = partial(self.net.apply, diagonal_only=True, method="prepare")
        return jax.jit(prepare, static_argnums=1)

    @cached_property
    def _predict(self) -> Callable[[Any, Base | None, Any], Array]:
        def predict(prepared: Any, base: Base | None, items: Array) -> Array:
            x = jnp.broadcast_to(scaled(items), (self.nets, *items.shape))
            return on_base(base, x, self.net.predict(prepared, x)).swapaxes(0, 1)

        return jax.jit(predict)


def _interaction(net: SubmodelMLP, params: Params) -> np.ndarray:
    """At (j, m), the root mean square of the weights from m's hidden units to j's next layer."""
    size = sum(net.blocks())
    strengths = np.zeros((size, size))
    groups: Any = net.apply(params, method="layers")
    for members, layers in zip(net.members(), groups, strict=True):
        squares = [jnp.square(layer.kernel).mean((2, 4)) for layer in layers[1:]]
        strengths[members[:, :, None], members[:, None]] = np.sqrt(np.mean(squares, axis=0))
    return strengths.round(6)
