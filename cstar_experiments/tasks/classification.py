"""Sub-models that each learn classes or values from a subset of their own (Tables 1 to 3)."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cstar_experiments.tasks.parts.composed import ComposedTask
from cstar_experiments.tasks.parts.labelled import DESCRIPTION_KEYS, Description, read_splits
from cstar_experiments.tasks.parts.submodels import (
    ClassificationSettings,
    SubmodelModel,
    net_algebra,
    submodel_net,
    submodel_parts,
)
from cstar_experiments.tasks.parts.subsets import net_count


class Classification(ComposedTask[ClassificationSettings]):
    """Subclass it, with a `network` of your own, to train another net on the same data.

    Attributes:
        shape: Of one item: height, width, channels. The net gets it flattened.
        classes: The number of outputs.
        algebra: The matrices that the weights lie in.
        nets: The number of their rows, and so of sub-models.
    """

    settings_type = ClassificationSettings
    description_keys = DESCRIPTION_KEYS
    submodel_axes = (0, 1)

    def __init__(self, settings: ClassificationSettings, data_dir: Path) -> None:
        splits = read_splits(settings, data_dir, takes_tables=True)
        self.settings, self._description = settings, Description.of(splits.about())
        self.shape, self.classes = self._description.shape, self._description.outputs
        self.algebra = net_algebra(settings, self._description)
        self.nets = net_count(settings, len(splits.sets))
        net = submodel_net(settings, self._description) if settings.model.build else self.network()
        model = SubmodelModel(settings, self._description, net)
        super().__init__(settings, submodel_parts(splits, model))

    @staticmethod
    def build_model(settings: ClassificationSettings, stored: Mapping[str, Any]) -> SubmodelModel:
        description = Description.of(stored)
        return SubmodelModel(settings, description, submodel_net(settings, description))

    def network(self) -> Any:
        """The net: a Flax module with the methods of `SubmodelMLP`, on flattened items."""
        return submodel_net(self.settings, self._description)
