"""A table with groups, on which FedAvg runs beside the other ways to share between them."""

from functools import partial

from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.errors import InputError
from cstar_experiments.tasks.parts.composed import Parts
from cstar_experiments.tasks.parts.submodel_scorer import submodel_parts
from cstar_experiments.tasks.parts.submodel_task import SubmodelTask
from cstar_experiments.tasks.parts.submodels import (
    ClassificationSettings,
    SubmodelModel,
    submodel_net,
)


def _parts(splits: Splits, model: SubmodelModel) -> Parts:
    if not (splits.first.groups and splits.first.inputs.are_rows):
        raise InputError("This experiment takes a table, and a column to name as dataset.group.")
    return submodel_parts(splits, model)


class GroupedTable(SubmodelTask):
    settings_type = ClassificationSettings
    make_net = staticmethod(partial(submodel_net, federated=True))
    make_model = SubmodelModel
    make_parts = _parts
    takes_tables = True
