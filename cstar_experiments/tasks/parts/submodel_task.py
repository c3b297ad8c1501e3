"""The form of an experiment with sub-models on labelled data: a net, a model and their parts."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from cstar_experiments.tasks.parts.composed import ComposedTask, Parts
from cstar_experiments.tasks.parts.labelled import DESCRIPTION_KEYS, Description, read_splits
from cstar_experiments.tasks.parts.submodels import (
    ClassificationSettings,
    SubmodelModel,
    net_algebra,
)
from cstar_experiments.tasks.parts.subsets import net_count


class SubmodelTask(ComposedTask[Any]):
    """An experiment sets the four values below. A user's subclass of one may override `network`.

    Attributes:
        shape: Of one item: height, width, channels. The net gets it flattened.
        classes: The number of outputs.
        algebra: The matrices that the weights lie in.
        nets: The number of their rows, and so of sub-models.
    """

    #: From the settings and the description to the Flax module.
    make_net: ClassVar[Callable[..., Any]]
    #: From those and the net to the model part.
    make_model: ClassVar[Callable[..., SubmodelModel]]
    #: From the splits and the model to all three parts.
    make_parts: ClassVar[Callable[..., Parts]]
    #: Whether it takes tables, groups and values, besides classified images.
    takes_tables: ClassVar[bool]

    description_keys = DESCRIPTION_KEYS
    submodel_axes = (0, 1)

    def __init__(self, settings: ClassificationSettings, data_dir: Path) -> None:
        kind, splits = type(self), read_splits(settings, data_dir, self.takes_tables)
        description = Description.of(splits.about())
        self.settings, self._description = settings, description
        self.shape, self.classes = description.shape, description.outputs
        self.algebra = net_algebra(settings, description)
        self.nets = net_count(settings, len(splits.sets))
        net = kind.make_net(settings, description) if settings.model.build else self.network()
        model = kind.make_model(settings, description, net)
        super().__init__(settings, kind.make_parts(splits, model))

    @classmethod
    def build_model(cls, settings: Any, stored: Mapping[str, Any]) -> SubmodelModel:
        description = Description.of(stored)
        return cls.make_model(settings, description, cls.make_net(settings, description))

    def network(self) -> Any:
        """The net: a Flax module with the methods of `SubmodelMLP`, on flattened items."""
        return type(self).make_net(self.settings, self._description)
