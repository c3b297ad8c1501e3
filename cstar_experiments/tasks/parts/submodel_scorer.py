"""The scorer for sub-models that learn classes or values, and their three parts together."""

from typing import Any

import numpy as np

from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.records.metrics import Metric, on_splits
from cstar_experiments.tasks.parts.composed import Parts, Scorer
from cstar_experiments.tasks.parts.federated import fine_tuning, in_rounds
from cstar_experiments.tasks.parts.labelled import outputs_on
from cstar_experiments.tasks.parts.linear_base import LINEAR_BASE, trusted_share, with_share
from cstar_experiments.tasks.parts.scores import AnswerScoring, SubmodelScoring, prefixed
from cstar_experiments.tasks.parts.submodels import SubmodelModel
from cstar_experiments.tasks.parts.subsets import SubsetData
from cstar_experiments.tasks.parts.table_scores import table_details
from cstar_experiments.training.task import Params, Results


class SubmodelScorer(Scorer):
    """Each data set's sub-models on its test and validation items, averaged over the data sets.

    A run on rows also gets `AnswerScoring`'s metrics, and `table_details`.
    """

    def __init__(self, data: SubsetData, model: SubmodelModel) -> None:
        self.data, self.model, about, s = data, model, model.description, model.settings
        self.scoring = SubmodelScoring(about.target, about.groups, s.loss, model.voters)
        self.answers = AnswerScoring(about.target, data.class_weights)
        self._is_table = about.inputs.are_rows and len(data.sets) == 1

    def declared_metrics(self) -> dict[str, Metric]:
        directions = self.scoring.directions()
        if self._is_table:
            directions = directions | self.answers.directions()
        declared = on_splits(directions, self.data.is_validated)
        if self.model.settings.best_by == "nll" and self.data.is_validated:
            first = f"val_{self.answers.loss_name}"
            tests = {name: metric for name, metric in declared.items() if metric.split == "test"}
            return tests | {first: declared[first]} | declared
        return declared

    def curve_point(self, params: Params, arrays: Any) -> dict[str, float]:
        return self._scores(params, arrays, curve=True).metrics

    def results(self, params: Params, arrays: Any) -> Results:
        weights, about = self.after_training(params, arrays)
        found = self._scores({**params, **weights}, arrays, curve=False)
        details = found.details | about | self.model.details(params)
        return Results(found.metrics, details, weights=weights)

    def after_training(self, params: Params, arrays: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The collections that validation rows decide once training is over, and details of them:
        FedAvg's fine-tuned copies, and how much of the net to add to a linear base."""
        data, model = self.data, self.model

        def validate(params: Params) -> float:
            name, metric = next(m for m in self.declared_metrics().items() if m[1].split == "val")
            return metric.sign() * self.curve_point(params, arrays)[name]

        weights, about = fine_tuning(
            model, data, data.per_epoch, params, arrays, validate if data.is_validated else None
        )
        if LINEAR_BASE in params and model.settings.keep_best:
            params, base = {**params, **weights}, params[LINEAR_BASE]
            alone = self._validation_losses(params | {LINEAR_BASE: with_share(base, 0)}, arrays)
            about["net_share"] = trusted_share(alone - self._validation_losses(params, arrays))
            weights[LINEAR_BASE] = with_share(base, about["net_share"])
        return weights, about

    def _validation_losses(self, params: Params, arrays: Any) -> np.ndarray:
        splits, (part,) = self.data.splits, self.data.sets
        most = max(len(part.val), len(part.test))  # As in `_scores`, which has compiled for it
        net, chunk = self.model.scorer(params, most), self.model.chunk(most)
        owners = None if splits.owners is None else splits.owners[part.val]
        answers = self.scoring.answers(outputs_on(net, arrays[0], part.val, chunk), owners)
        return self.answers.losses(answers, splits.labels[part.val])

    def _scores(self, params: Params, arrays: Any, curve: bool) -> Results:
        splits, sets = self.data.splits, self.data.sets
        scored = [splits.scored(part, curve) for part in sets]
        most = max(len(by_prefix[""]) for by_prefix in scored)
        if self._is_table:  # A net in memory has a single test row.
            most = max(map(len, scored[0].values()))
        net, chunk = self.model.scorer(params, most), self.model.chunk(most)
        scores: dict[str, list[float]] = {}
        details: dict[str, Any] = {"submodels": []}
        for part, by_prefix in zip(sets, scored, strict=True):
            for prefix, rows in by_prefix.items():
                outputs = outputs_on(net, arrays[0], rows, chunk)[:, part.submodels]
                truth = splits.labels[rows]
                owners = None if splits.owners is None else splits.owners[rows]
                metrics = self.scoring.metrics(outputs, truth, owners)
                if self._is_table:
                    answers = self.scoring.answers(outputs, owners)
                    metrics |= self.answers.metrics(answers, truth, quick=curve)
                for name, value in prefixed(prefix, metrics).items():
                    scores.setdefault(name, []).append(value)
                if prefix or curve:
                    continue
                each = self.scoring.submodels(outputs, truth, owners)
                details["submodels"] += [{"dataset": part.name, **one} for one in each]
                if self._is_table and np.isfinite(answers).all():
                    train = self.data.trained_rows
                    details |= table_details(splits, self.answers, train, part.val, rows, answers)
        return Results({name: float(np.mean(own)) for name, own in scores.items()}, details)


def submodel_parts(splits: Splits, model: SubmodelModel) -> Parts:
    """This model on subsets of the data, scored as in Table 1."""
    model.check()
    data = model.data = SubsetData(model.settings, splits)
    return Parts(in_rounds(data, model), model, SubmodelScorer(data, model))
