"""The task of Table 1 with convolutional sub-models."""

import math
from typing import Any

from cstar_experiments.errors import unknown
from cstar_experiments.nets.convolutional_submodels import SubmodelCNN
from cstar_experiments.tasks.parts.labelled import Description
from cstar_experiments.tasks.parts.models import activation_of, coupled_net, coupling_of
from cstar_experiments.tasks.parts.submodel_scorer import submodel_parts
from cstar_experiments.tasks.parts.submodel_task import SubmodelTask
from cstar_experiments.tasks.parts.submodels import (
    ClassificationSettings,
    SubmodelModel,
    net_algebra,
    submodel_net,
)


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


class ConvolutionalClassification(SubmodelTask):
    settings_type = ClassificationSettings
    make_net = _net
    make_model = SubmodelModel
    make_parts = submodel_parts
    takes_tables = True
