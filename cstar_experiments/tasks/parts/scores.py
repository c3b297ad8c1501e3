"""The metrics of classes and of values: for one net, and for a data set's sub-models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from cstar_experiments.data.labelled.targets import Target
from cstar_experiments.records.metrics import Better

#: Equal ranges of confidence, for the calibration error.
BINS = 15
#: The metrics of `probability_scores`.
PROBABILITIES: dict[str, Better] = {"nll": "lower", "calibration_error": "lower"}
#: The metrics of `value_scores`.
VALUES: dict[str, Better] = {"rmse": "lower", "r2": "higher"}
LEAST_PROBABILITY = 1e-6
Outputs = Float[np.ndarray, "items submodels outputs"]


def accuracies(
    logits: Float[np.ndarray, "items submodels classes"], truth: Int[np.ndarray, " items"]
) -> Float[np.ndarray, " submodels"]:
    right = (logits.argmax(-1) == truth[:, None]).mean(0)
    # argmax would hide a net that has diverged.
    return right if np.isfinite(logits).all() else right * np.nan


def probability_scores(
    logits: Float[np.ndarray, "items classes"], truth: Int[np.ndarray, " items"]
) -> dict[str, float]:
    """The mean negative log-likelihood in nats, and the expected calibration error: the gap
    between confidence and accuracy in each of `BINS`, weighted by its items."""
    if not np.isfinite(logits).all():
        return dict.fromkeys(PROBABILITIES, np.nan)
    log_p = logits - np.logaddexp.reduce(logits.astype(float), axis=1, keepdims=True)
    confidence, right = np.exp(log_p.max(1)), log_p.argmax(1) == truth
    gaps = np.bincount(np.ceil(confidence * BINS).astype(int), confidence - right)
    nll = -log_p[np.arange(len(truth)), truth].mean()
    return {"nll": float(nll), "calibration_error": float(np.abs(gaps).sum() / len(truth))}


def disagreement(logits: Float[np.ndarray, "items submodels classes"]) -> float:
    """How often two different sub-models answer differently."""
    items, size, classes = logits.shape
    places = logits.argmax(-1) + classes * np.arange(items)[:, None]
    agreeing = np.square(np.bincount(places.ravel())).sum() / items
    return float((size**2 - agreeing) / max(size * (size - 1), 1))


def value_scores(
    predicted: Float[np.ndarray, "items outputs"], truth: Float[np.ndarray, "items outputs"]
) -> dict[str, float]:
    """The root mean squared error, and the mean over the outputs of R² = 1 − error² / variance.

    An output whose truth is constant has no R², and counts as 0.

    >>> value_scores(np.array([[1.0], [3.0]]), np.array([[0.0], [4.0]]))
    {'rmse': 1.0, 'r2': 0.75}
    """
    if not np.isfinite(predicted).all():
        return dict.fromkeys(VALUES, np.nan)
    squares, varies = np.square(predicted - truth).mean(0), np.ptp(truth, axis=0) > 0
    unexplained = np.divide(squares, truth.var(0), out=np.ones_like(squares), where=varies)
    return {"rmse": float(np.sqrt(squares.mean())), "r2": float(1 - unexplained.mean())}


def prefixed(prefix: str, scores: Mapping[str, float]) -> dict[str, float]:
    return {prefix + name: float(value) for name, value in scores.items()}


def log_probabilities(scores: Float[np.ndarray, "items classes"], loss: str) -> np.ndarray:
    """Under cross-entropy, scores are logits. Under the other losses they estimate the
    probabilities themselves, and may stray out of range."""
    if loss != "cross_entropy":
        scores = np.log(np.maximum(scores, LEAST_PROBABILITY))
    return scores - np.logaddexp.reduce(scores.astype(float), axis=1, keepdims=True)


@dataclass(frozen=True)
class AnswerScoring:
    """The metrics of one answer for each row of a table: logits, or values in standard units."""

    target: Target | None
    class_weights: Sequence[float] | None = None

    @property
    def loss_name(self) -> str:
        """The metric that is nearest to what training minimises."""
        if self.target:
            return "rmse"
        return "weighted_nll" if self.class_weights else "nll"

    def directions(self) -> dict[str, Better]:
        if self.target:
            return VALUES
        higher: Better = "higher"
        losses: dict[str, Better] = {"nll": "lower", self.loss_name: "lower"}
        return dict.fromkeys(("accuracy", "balanced_accuracy", "auc"), higher) | losses

    def losses(self, answers: np.ndarray, truth: np.ndarray) -> Float[np.ndarray, " items"]:
        """Each row's squared error, or its negative log-likelihood times its class's weight."""
        if self.target:
            return np.square(answers - truth).mean(1)
        losses = -log_probabilities(answers, "cross_entropy")[np.arange(len(truth)), truth]
        return losses * np.take(self.class_weights, truth) if self.class_weights else losses

    def headline(self, answers: np.ndarray, truth: np.ndarray) -> float:
        """The accuracy, or the RMSE."""
        return self.metrics(answers, truth, quick=True)["rmse" if self.target else "accuracy"]

    def metrics(
        self, answers: np.ndarray, truth: np.ndarray, quick: bool = False
    ) -> dict[str, float]:
        """`quick` leaves out `auc` and `balanced_accuracy`."""
        if self.target:
            return value_scores(self.target.in_units(answers), self.target.in_units(truth))
        if not np.isfinite(answers).all():
            return dict.fromkeys(self.directions(), np.nan)
        log_p = log_probabilities(answers, "cross_entropy")
        losses, chosen = -log_p[np.arange(len(truth)), truth], log_p.argmax(1)
        scores = {"accuracy": np.mean(chosen == truth), "nll": losses.mean()}
        if self.class_weights:
            scores[self.loss_name] = np.average(losses, weights=np.take(self.class_weights, truth))
        return prefixed("", scores if quick else scores | _by_class(log_p, truth))


def _by_class(log_p: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Means over the classes that occur: of the recall, and of the area under the ROC curve of that
    class against the rest. With one class there is no such curve, and the area counts as chance."""
    from sklearn.metrics import recall_score, roc_auc_score

    classes = np.unique(truth)
    recall = recall_score(truth, log_p.argmax(1), labels=classes, average="macro")
    auc = roc_auc_score(truth[:, None] == classes, log_p[:, classes]) if len(classes) > 1 else 0.5
    return {"balanced_accuracy": recall, "auc": auc}


@dataclass(frozen=True)
class SingleScoring:
    """The metrics of one net. With several on the second axis, each counts as taken alone."""

    target: Target | None
    loss: str

    def directions(self) -> dict[str, Better]:
        if self.target:
            return VALUES
        if self.loss == "cross_entropy":
            return {"accuracy": "higher", **PROBABILITIES}
        return {"accuracy": "higher"}

    def metrics(self, outputs: Outputs, truth: np.ndarray) -> dict[str, float]:
        if self.target:
            return value_scores(self.target.in_units(outputs.mean(1)), self.target.in_units(truth))
        scores = {"accuracy": float(accuracies(outputs, truth).mean())}
        if self.loss == "cross_entropy":
            rows = outputs.reshape(-1, outputs.shape[2])
            scores |= probability_scores(rows, truth.repeat(outputs.shape[1]))
        return scores


@dataclass(frozen=True)
class SubmodelScoring:
    """The metrics of one data set's sub-models: alone, together, and each on its own group.

    `owners` is each item's group, if there are groups. A single net answers for them all.
    """

    target: Target | None
    groups: Sequence[str]
    loss: str
    #: The sub-models that had true labels.
    voters: slice

    def directions(self) -> dict[str, Better]:
        if self.target:
            return VALUES | {f"{self._secondary}_{name}": better for name, better in VALUES.items()}
        directions: dict[str, Better] = {"average": "higher", "ensemble": "higher"}
        if self.loss == "cross_entropy":
            directions |= {**PROBABILITIES, "disagreement": "lower"}
        return directions

    def metrics(
        self, outputs: Outputs, truth: np.ndarray, owners: np.ndarray | None
    ) -> dict[str, float]:
        """Those without a prefix, such as `rmse` and `nll`, are of what `predict` answers."""
        voting = outputs[:, self.voters]
        together = voting.mean(1, keepdims=True)
        alone = voting if owners is None else _own(outputs, owners)
        answer = together if owners is None else alone
        if self.target:
            other = self._each(alone if owners is None else together, truth)
            means = {
                f"{self._secondary}_{k}": float(np.mean([s[k] for s in other])) for k in VALUES
            }
            return self._each(answer, truth)[0] | means
        found = {"average": accuracies(alone, truth).mean()}
        found["ensemble"] = accuracies(together, truth)[0]
        if self.loss == "cross_entropy":
            found |= probability_scores(answer[:, 0], truth)
            found["disagreement"] = disagreement(voting)
        return found

    def answers(self, outputs: Outputs, owners: np.ndarray | None) -> np.ndarray:
        """What `predict` goes by, as `AnswerScoring` takes it."""
        scores = outputs[:, self.voters].mean(1) if owners is None else _own(outputs, owners)[:, 0]
        return scores if self.target else log_probabilities(scores, self.loss)

    def submodels(
        self, outputs: Outputs, truth: np.ndarray, owners: np.ndarray | None
    ) -> list[dict[str, Any]]:
        """A group without items has no scores."""
        if owners is None:
            return self._each(outputs, truth)
        own, found = _own(outputs, owners), []
        for number, name in enumerate(self.groups):
            rows = owners == number
            scores = self._each(own[rows], truth[rows])[0] if rows.any() else {}
            found.append({"group": name, "test_rows": int(rows.sum()), **scores})
        return found

    @property
    def _secondary(self) -> str:
        """The prefix of the value metrics that are not of what `predict` answers."""
        return "ensemble" if self.groups else "average"

    def _each(self, outputs: Outputs, truth: np.ndarray) -> list[dict[str, float]]:
        """Each sub-model's metrics."""
        if self.target is None:
            return [{"accuracy": accuracy} for accuracy in accuracies(outputs, truth).tolist()]
        in_units = self.target.in_units
        return [value_scores(one, in_units(truth)) for one in in_units(outputs).swapaxes(0, 1)]


def _own(outputs: Outputs, owners: np.ndarray) -> Outputs:
    """Each item's outputs from its own group's sub-model."""
    return outputs if outputs.shape[1] == 1 else outputs[np.arange(len(owners)), owners, None]
