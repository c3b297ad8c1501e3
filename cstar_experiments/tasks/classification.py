"""Sub-models that each learn classes or values from a subset of their own (Tables 1 to 3)."""

from cstar_experiments.tasks.parts.submodel_scorer import submodel_parts
from cstar_experiments.tasks.parts.submodel_task import SubmodelTask
from cstar_experiments.tasks.parts.submodels import (
    ClassificationSettings,
    SubmodelModel,
    submodel_net,
)


class Classification(SubmodelTask):
    """Subclass it, with a `network` of your own, to train another net on the same data."""

    settings_type = ClassificationSettings
    make_net = submodel_net
    make_model = SubmodelModel
    make_parts = submodel_parts
    takes_tables = True
