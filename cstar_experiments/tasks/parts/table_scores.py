"""What a run on a table reports besides its metrics: the baselines' scores on the same split, each
group's, and the confusion matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.tasks.parts import baselines
from cstar_experiments.tasks.parts.scores import AnswerScoring, prefixed

BASELINES: dict[str, Callable[..., Any]] = {
    "constant": baselines.constant,
    "linear": baselines.linear,
    "trees": baselines.boosted,
}
#: A record holds the confusion matrix of at most so many classes.
MOST_CLASSES = 50


def sample_of(
    splits: Splits, rows: np.ndarray, class_weights: Sequence[float] | None = None
) -> baselines.Sample:
    data, y = splits.first, splits.labels[rows]
    return baselines.Sample(
        x=_inputs(splits, rows),
        y=y,
        outputs=len(data.classes) or y.shape[1],
        owners=_owners(splits, rows),
        groups=len(data.groups.names) if data.groups else 1,
        weights=np.ones(len(y)) if class_weights is None else np.take(class_weights, y),
    )


def table_details(
    splits: Splits,
    scoring: AnswerScoring,
    train: np.ndarray,
    val: np.ndarray,
    test: np.ndarray,
    answers: np.ndarray,
) -> dict[str, Any]:
    """For a record's details. `answers` are the net's, test rows × outputs.

    A baseline is validated after a fit to the training rows. It has no use for held-out rows after
    that, so it is tested after a fit to both.
    """
    details: dict[str, Any] = {"net": _tested(splits, scoring, test, answers), "baselines": {}}
    for name, fit in BASELINES.items():
        if answer := fit(sample_of(splits, np.union1d(train, val), scoring.class_weights)):
            found = answer(_inputs(splits, test), _owners(splits, test))
            scores = details["baselines"][name] = _tested(splits, scoring, test, found)
            if len(val) and (answer := fit(sample_of(splits, train, scoring.class_weights))):
                found = answer(_inputs(splits, val), _owners(splits, val))
                scores |= prefixed("val_", scoring.metrics(found, splits.labels[val]))
    groups = len(splits.first.groups.names) if splits.first.groups else 1
    for name, rows in {"train_rows": train, "test_rows": test}.items():
        details[name] = np.bincount(_owners(splits, rows), minlength=groups).tolist()
    if 0 < (classes := len(splits.first.classes)) <= MOST_CLASSES:
        pairs = classes * splits.labels[test] + answers.argmax(1)
        counts = np.bincount(pairs, minlength=classes**2)
        details["confusion"] = counts.reshape(classes, classes).tolist()
    return {"table": details}


def _tested(
    splits: Splits, scoring: AnswerScoring, test: np.ndarray, answers: np.ndarray
) -> dict[str, Any]:
    """The metrics, and each group's accuracy or RMSE. A group without test rows has None."""
    truth, owners = splits.labels[test], _owners(splits, test)
    scores: dict[str, Any] = dict(scoring.metrics(answers, truth))
    if splits.first.groups:
        members = (owners == number for number in range(len(splits.first.groups.names)))
        scores["groups"] = [
            scoring.headline(answers[own], truth[own]) if own.any() else None for own in members
        ]
    return scores


def _inputs(splits: Splits, rows: np.ndarray) -> np.ndarray:
    return splits.flat_items[rows]


def _owners(splits: Splits, rows: np.ndarray) -> np.ndarray:
    return np.zeros(len(rows), int) if splits.owners is None else splits.owners[rows]
