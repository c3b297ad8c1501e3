"""One net for images or a table, over any algebra, at a given number of parameters."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from cstar_experiments.algebras import Algebra, Diagonal
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.layers.activations import check_activation
from cstar_experiments.layers.products import check_method, choose_method
from cstar_experiments.nets.packed_classifier import PackedClassifier, real_dim
from cstar_experiments.records.sources import is_outside
from cstar_experiments.settings import Count, Model, NonNegative, added
from cstar_experiments.tasks.parts.composed import ComposedTask, Parts
from cstar_experiments.tasks.parts.labelled import (
    DESCRIPTION_KEYS,
    Description,
    LabelledSettings,
    read_splits,
)
from cstar_experiments.tasks.parts.models import activation_of, own_model
from cstar_experiments.tasks.parts.single import SingleData, SingleModel, SingleScorer
from cstar_experiments.training.task import Cost

MODELS = ("cstar", "cstar_conv")
#: A net further than this share from the wanted number of parameters gets a note.
TOLERANCE = 0.05


@dataclass(frozen=True, kw_only=True)
class PackedSettings(LabelledSettings):
    algebra: Algebra
    model: Model
    parameters: Annotated[int, Field(ge=1, le=10**12)]
    width: Count | None
    depth: Annotated[int, Field(ge=2, le=100)]
    activation: str
    slope: NonNegative
    method: str
    train_size: Count | None
    #: Gives the real net as many units as an algebra of this dimension has at `parameters`.
    wide_as: Annotated[int, Field(ge=2, le=1024)] | None = added(None)

    @classmethod
    def derived_from(cls, examples: Examples) -> dict[str, Any]:
        return {} if examples.classes else {"loss": "squared"}


class PackedImages(ComposedTask[PackedSettings]):
    """A subclass finds the `shape` of an item and the number of `classes` as attributes."""

    settings_type = PackedSettings
    description_keys = DESCRIPTION_KEYS
    usual_schedule = "linear"

    def __init__(self, settings: PackedSettings, data_dir: Path) -> None:
        splits = read_splits(settings, data_dir, takes_tables=True)
        model = self.build_model(settings, splits.about())
        self.shape, self.classes = model.description.shape, model.description.outputs
        notes = _size_notes(settings, model)
        data = SingleData(
            settings, splits, settings.train_size, notes=notes, revises_best_point=True
        )
        details: dict[str, Any] = {"widths": getattr(model.net, "widths", None)}
        if settings.model.takes("algebra") or is_outside(type(self)):
            algebra = settings.algebra
            about = {"name": algebra.name, "dim": algebra.dim, "laws": asdict(algebra.laws)}
            details["algebra"] = about
        super().__init__(settings, Parts(data, model, SingleScorer(data, model, details)))

    @staticmethod
    def build_model(s: PackedSettings, stored: Mapping[str, Any]) -> SingleModel:
        if s.wide_as and (s.model.build or s.width or real_dim(s.algebra) > 1):
            raise InputError(
                "wide_as needs algebra=real, width=null and model=cstar or cstar_conv."
            )
        description = Description.of(stored)
        if s.model.build:
            own = own_model(s, description.shape, description.outputs)
            return SingleModel(s, description, own, looped=False)
        net = _net(s, description)
        return SingleModel(s, description, net, _cost(s, net, description.shape))


def _net(s: PackedSettings, description: Description) -> PackedClassifier:
    if s.model.name not in MODELS:
        raise unknown("model for this experiment", s.model.name, MODELS)
    if s.model.name == "cstar_conv" and s.depth < 3:
        raise InputError("model=cstar_conv needs depth=3 or more: its last two are dense.")
    check_method(s.algebra, s.method)
    check_activation(s.algebra, s.activation)
    net = PackedClassifier(
        s.algebra,
        (s.width or 1,) * (s.depth - 1),
        description.outputs,
        s.model.name == "cstar_conv",
        s.method,
        s.activation,
        nonlinearity=activation_of(s),
        dropout=s.dropout,
        complex_inputs=description.inputs.is_complex,
    )
    if s.wide_as:
        other = net.clone(algebra=Diagonal(s.wide_as)).matched(s.parameters, description.shape)
        return net.clone(widths=tuple(s.wide_as * width for width in other.widths))
    return net if s.width else net.matched(s.parameters, description.shape)


def _cost(s: PackedSettings, net: PackedClassifier, shape: tuple[int, ...]) -> Cost:
    dim, products, values = real_dim(s.algebra), 0, 0
    for positions, inputs, outputs in net.layer_sizes(shape):
        values += s.batch_size * dim * positions * (inputs + 3 * outputs)
        method = choose_method(s.algebra, s.method, (inputs, outputs), s.batch_size * positions)
        if method == "literal":
            each = dim**2
            values += 2 * dim**2 * inputs * outputs
        else:
            each = s.algebra.splitting.products * (dim // s.algebra.dim) ** 2
        products += each * positions * inputs * outputs
    return Cost(6 * s.batch_size * products, 4 * values)


def _size_notes(s: PackedSettings, model: SingleModel) -> list[str]:
    """A note if the net was to have `parameters` weights, and no width comes close."""
    if s.width or s.model.build or s.wide_as:
        return []
    count = model.net.parameters(model.description.shape)
    if abs(count / s.parameters - 1) <= TOLERANCE:
        return []
    return [
        f"No width gives model={s.model.name} over '{s.algebra.name}' about "
        f"{s.parameters:,} parameters: it has {count:,}."
    ]
