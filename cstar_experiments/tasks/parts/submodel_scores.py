"""The scores of one data set's sub-models: alone, together, and each on its own group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from cstar_experiments.data.labelled.targets import Target
from cstar_experiments.records.metrics import Better
from cstar_experiments.tasks.parts.scores import (
    PROBABILITIES,
    VALUES,
    accuracies,
    disagreement,
    probability_scores,
    value_scores,
)

Outputs = Float[np.ndarray, "items submodels outputs"]


@dataclass(frozen=True)
class Scoring:
    """`owners` is each item's group, if there are groups. A single net answers for them all."""

    target: Target | None
    groups: Sequence[str]
    probabilistic: bool
    #: The sub-models that had true labels.
    voters: slice

    def directions(self) -> dict[str, Better]:
        if self.target:
            return VALUES | {f"{self._other}_{name}": better for name, better in VALUES.items()}
        further: dict[str, Better] = {**PROBABILITIES, "disagreement": "lower"}
        return {
            "average": "higher",
            "ensemble": "higher",
            **(further if self.probabilistic else {}),
        }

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
            means = {f"{self._other}_{k}": float(np.mean([s[k] for s in other])) for k in VALUES}
            return self._each(answer, truth)[0] | means
        found = {"average": accuracies(alone, truth).mean()}
        found["ensemble"] = accuracies(together, truth)[0]
        if self.probabilistic:
            found |= probability_scores(answer[:, 0], truth)
            found["disagreement"] = disagreement(voting)
        return found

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
    def _other(self) -> str:
        return "ensemble" if self.groups else "average"

    def _each(self, outputs: Outputs, truth: np.ndarray) -> list[dict[str, float]]:
        if self.target is None:
            return [{"accuracy": accuracy} for accuracy in accuracies(outputs, truth).tolist()]
        in_units = self.target.in_units
        return [value_scores(one, in_units(truth)) for one in in_units(outputs).swapaxes(0, 1)]


def _own(outputs: Outputs, owners: np.ndarray) -> Outputs:
    return outputs if outputs.shape[1] == 1 else outputs[np.arange(len(owners)), owners, None]
