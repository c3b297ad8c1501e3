"""Classes or values of sets of any size: a net over a Hecke algebra, and its rivals."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jax import Array
from pydantic import Field

from cstar_experiments.algebras import Algebra, Hecke
from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.generated.point_sets import LABELS, point_sets
from cstar_experiments.data.labelled.array_files import labelled_arrays
from cstar_experiments.data.labelled.encoded import encoded
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.keys import ARRAY_KEYS, TABLE_KEYS, LabelledDataset
from cstar_experiments.data.labelled.row_splits import split_rows
from cstar_experiments.data.labelled.sets import PADDING, checked_sets, encoded_sets, set_examples
from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.data.naming import WORDS
from cstar_experiments.data.scaling import Scaling
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.memory import require
from cstar_experiments.nets.set_nets import HEADS, HeckeNet, MemberMLP, SetAttention, SetNet
from cstar_experiments.settings import ClassLoss, Count, Depth, Model
from cstar_experiments.tasks.parts.composed import ComposedTask, ModelOutputs, ModelPart, Parts
from cstar_experiments.tasks.parts.labelled import DESCRIPTION_KEYS, Description, LabelledSettings
from cstar_experiments.tasks.parts.models import activation_of
from cstar_experiments.tasks.parts.predictors import Rows, answers
from cstar_experiments.tasks.parts.single import SingleData, SingleModel, SingleScorer
from cstar_experiments.tasks.parts.summed_digits import DIGIT_SETS, summed_digits
from cstar_experiments.training.devices import parameters
from cstar_experiments.training.task import Cost, Params

RIVALS = {"deepset_mlp": MemberMLP, "set_attention": SetAttention}
MOST_WIDTH = 4096
#: The arrays that a step holds for each layer, with their gradients.
HELD_ARRAYS = 6


@dataclass(frozen=True, kw_only=True)
class SetSettings(LabelledSettings):
    algebra: Algebra
    model: Model
    #: The members of a generated set.
    set_size: Annotated[int, Field(ge=2, le=1000)]
    #: Unless `width` is set, the net is as wide as brings it closest to so many.
    parameters: Count
    width: Count | None
    depth: Depth
    train_size: Count | None
    #: None is cross-entropy for classes, and the squared error for values.
    loss: ClassLoss | None = None  # type: ignore[assignment]

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        idle = {"augment", "input_dropout", "dropout"}
        if config["model"].get("name") in RIVALS:
            idle.add("algebra")
        if config["dataset"].get("path"):
            idle.add("set_size")
        return idle


class Flagged(nn.Module):
    """A `SetNet` on the items of `encoded_sets`, whose last feature says who is present."""

    net: SetNet

    def __call__(self, x: Array) -> Array:
        return self.net(x[:, :, :-1, 0], x[:, :, -1, 0] > 0)


class SetModel(ModelPart):
    """It trains as `single` does, and predicts for sets of other sizes too."""

    def __init__(self, s: SetSettings, stored: Mapping[str, Any]) -> None:
        description = Description.of(stored)
        if description.target and s.loss == "cross_entropy":
            raise InputError("loss=cross_entropy is for classes, but these labels are values.")
        s = replace(s, loss=s.loss or ("squared" if description.target else "cross_entropy"))
        self._set_net = net = _net(s, description)
        #: The fewest members that a set may have.
        self.order = net.algebra.order if isinstance(net, HeckeNet) else 1
        cost = _cost(net, s.batch_size, description.shape[0])
        self.net, self.description = Flagged(net), description
        self.single = SingleModel(s, description, self.net, cost)
        self.single.chunk = s.batch_size

    def cost(self) -> Cost:
        return self.single.cost()

    def init(self, key: Array) -> Params:
        return self.single.init(key)

    def loss(self, params: Params, batch: tuple[Array, Array], key: Array) -> Any:
        return self.single.loss(params, batch, key)

    def check_sizes(self, items: np.ndarray) -> None:
        sizes = items[:, :, -1, 0].sum(1)
        if sizes.min() < self.order:
            raise InputError(
                f"A set has {sizes.min():.0f} members, and this net needs {self.order} or more. "
                "Leave such sets out, or lower algebra.order."
            )

    def outputs(self, params: Params, raw: Any) -> np.ndarray:
        """For an array of sets, or a list of them. They may have sizes that training lacked."""
        x = encoded_sets(self.description.inputs, checked_sets("The input", raw))
        self.check_sizes(x)
        one = _cost(self._set_net, 1, x.shape[1]).memory
        require(one, f"Sets of {x.shape[1]:,} members", "Give smaller ones")
        chunk = int(np.clip(self.cost().memory // one, 1, min(len(x), self.single.chunk)))
        found = in_chunks(partial(self.single.apply, params), x, chunk)
        return answers(found.swapaxes(0, 1), self.description.target)

    def predictor(self, params: Params) -> Rows:
        (classes,) = self.description.labels.values()
        return Rows(ModelOutputs(self, params), classes)


class Source(NamedTuple):
    examples: Examples
    #: For the record.
    details: Mapping[str, float] = {}
    #: For sets that are made from other data: that data's, in place of the examples' own.
    fingerprint: str | None = None
    notes: Sequence[str] = ()


class SetData(SingleData):
    def __init__(self, settings: SetSettings, source: Source) -> None:
        self._examples = examples = source.examples
        self._split = split = split_rows(examples, settings.val_size)
        data = encoded(examples, split, Scaling("columns"))
        splits = Splits([(settings.dataset, data)])
        super().__init__(settings, splits, settings.train_size)
        sizes = splits.items()[:, :, -1, 0].sum(1).astype(int)
        counts = ", ".join(f"{len(getattr(split, name)):,} {word}" for name, word in WORDS.items())
        members = " to ".join(map(str, sorted({sizes.min(), sizes.max()})))
        kind = "values" if data.target else f"{len(data.classes)} classes"
        read = f"{examples.source}: {counts} sets of {members} members, labelled by {kind}"
        remarks = [read, *data.remarks, *filter(None, [data.overlap])]
        self.info = replace(self.info, summary="; ".join(remarks) + ".")
        if source.fingerprint:
            fingerprints = {settings.dataset.name: source.fingerprint}
            self.info = replace(self.info, fingerprints=fingerprints, notes=source.notes)

    def item_digests(self) -> tuple[np.ndarray, np.ndarray]:
        digests, split = self._examples.digests.inputs, self._split
        return digests[split.train], digests[np.concatenate([split.val, split.test])]


class Sets(ComposedTask[SetSettings]):
    settings_type = SetSettings
    build_model = SetModel
    description_keys = DESCRIPTION_KEYS
    usual_schedule = "cosine"

    def __init__(self, settings: SetSettings, data_dir: Path) -> None:
        source = _source(settings.dataset, settings.set_size, data_dir)
        data = SetData(settings, source)
        model = SetModel(settings, data.description)
        model.check_sizes(data.splits.items())
        scorer = SingleScorer(data, model.single, {"width": model.net.net.width, **source.details})
        super().__init__(settings, Parts(data, model, scorer))


def _source(dataset: LabelledDataset, set_size: int, data_dir: Path) -> Source:
    for key in {"resolution", *TABLE_KEYS, *ARRAY_KEYS} - {"predict"}:
        if getattr(dataset, key) is not None:
            raise InputError(f"dataset.{key} is not for sets. Leave it out.")
    if dataset.path is None:
        return _generated(dataset, set_size, data_dir)
    splits, remarks = labelled_arrays(dataset.path, [dataset.path])
    if any(word in " ".join(remarks).lower() for word in ("mask", "size", "length")):
        raise InputError(f"{dataset.path} seems to list its sets' sizes. {PADDING}")
    return Source(set_examples(dataset.path, splits, dataset).with_remarks(*remarks))


@lru_cache(maxsize=2)
def _generated(dataset: LabelledDataset, set_size: int, data_dir: Path) -> Source:
    if dataset.name in LABELS:
        return Source(set_examples(dataset.name, point_sets(dataset.name, set_size), dataset))
    if dataset.name not in DIGIT_SETS:
        raise unknown("dataset of sets", dataset.name, [*LABELS, *DIGIT_SETS])
    digits = summed_digits(replace(dataset, predict=None), set_size, data_dir)
    keys = replace(dataset, predict=dataset.predict or "values")
    examples = set_examples(f"Sums of {dataset.name}", digits.splits, keys)
    details = {"summed_readings": digits.summed_readings}
    return Source(examples, details, digits.fingerprint, digits.notes)


def _net(s: SetSettings, description: Description) -> SetNet:
    if s.model.build or s.model.name not in ("cstar", *RIVALS):
        raise unknown("model for this experiment", s.model.name, ["cstar", *RIVALS])
    kind: Any = RIVALS.get(s.model.name)
    if kind is None:
        if not isinstance(s.algebra, Hecke):
            raise InputError("This experiment takes algebra=hecke, of an algebra.order up to 3.")
        kind = partial(HeckeNet, s.algebra)
    build = partial(kind, outputs=description.outputs, depth=s.depth, nonlinearity=activation_of(s))
    step = HEADS if kind is SetAttention else 1
    if s.width:
        if s.width % step:
            raise InputError(f"width must be a multiple of the {HEADS} heads.")
        return build(width=s.width)
    a_set = np.zeros((1, 3, description.shape[1] - 1), np.float32)

    def count(width: int) -> int:
        return parameters(jax.eval_shape(build(width=width).init, jax.random.key(0), a_set))

    widths = range(step, MOST_WIDTH, step)
    above = bisect(widths, s.parameters, key=count)
    nearest = widths[max(above - 1, 0) : above + 1]
    return build(width=min(nearest, key=lambda width: abs(count(width) - s.parameters)))


def _cost(net: SetNet, batch_size: int, members: int) -> Cost:
    order = net.algebra.order if isinstance(net, HeckeNet) else 1
    values = batch_size * net.depth * members**order * net.width
    flops = 6 * order * values * net.width
    if isinstance(net, SetAttention):
        values, flops = 3 * values + batch_size * net.depth * HEADS * members**2, 6 * flops
    return Cost(flops, 4 * HELD_ARRAYS * values)
