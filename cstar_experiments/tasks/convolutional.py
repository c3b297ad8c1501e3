"""The task of Table 1 with convolutional sub-models."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cstar_experiments.errors import unknown
from cstar_experiments.nets.convolutional_submodels import SubmodelCNN
from cstar_experiments.tasks.parts.composed import ComposedTask
from cstar_experiments.tasks.parts.labelled import DESCRIPTION_KEYS, Description, read_splits
from cstar_experiments.tasks.parts.models import activation_of, coupled_net, coupling_of
from cstar_experiments.tasks.parts.submodels import (
    ClassificationSettings,
    SubmodelModel,
    net_algebra,
    submodel_net,
    submodel_parts,
)


class ConvolutionalClassification(ComposedTask[ClassificationSettings]):
    settings_type = ClassificationSettings
    description_keys = DESCRIPTION_KEYS
    submodel_axes = (0, 1)

    def __init__(self, settings: ClassificationSettings, data_dir: Path) -> None:
        splits = read_splits(settings, data_dir, takes_tables=True)
        model = self.build_model(settings, splits.about())
        super().__init__(settings, submodel_parts(splits, model))

    @staticmethod
    def build_model(settings: ClassificationSettings, stored: Mapping[str, Any]) -> SubmodelModel:
        description = Description.of(stored)
        return SubmodelModel(settings, description, _net(settings, description))


def _net(s: ClassificationSettings, description: Description) -> Any:
    if s.model.build:
        return submodel_net(s, description)
    if s.model.name != "cstar_conv":
        raise unknown("model for this experiment", s.model.name, ["cstar_conv"])
    shape, units = description.shape, (*[s.width] * (s.depth - 1), description.outputs)
    if coupling := coupling_of(s):
        return coupled_net(s, coupling, (math.prod(shape), *units), shape)
    algebra = net_algebra(s, description)
    return SubmodelCNN(algebra, shape, units, s.method, s.init, activation_of(s), s.dropout)
