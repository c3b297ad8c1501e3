"""One cell's search for its initialisation and learning rate."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from cstar_experiments.records.metrics import Metric, best_of
from cstar_experiments.settings import Search

#: While a rate at an edge wins, the search takes up to so many steps past that edge.
MOST_EXTENSIONS = 2


class Choice(NamedTuple):
    """A point of the search. A key that is not searched is None."""

    init: str | None
    lr: float | None

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value is not None}


def next_step(
    search: Search, keys: Sequence[str], scores: Mapping[Choice, float], metric: Metric
) -> tuple[list[Choice], Choice | None]:
    """The trials that `scores` still lacks; or none, and the winner.

    A trial that diverged scores NaN. If all did, there is no winner.
    """
    inits: Sequence[Any] = search.init if "init" in keys else [None]
    rates: list[Any] = sorted(set(search.lr)) if "lr" in keys else [None]
    extensions = 0
    while True:
        # Ties go to the rates inside, so that they extend nothing.
        inside_first = [*rates[1:-1], *dict.fromkeys([rates[0], rates[-1]])]
        choices = [Choice(init, lr) for lr, init in product(inside_first, inits)]
        if missing := [choice for choice in choices if choice not in scores]:
            return missing, None
        winner = choices[best_of([scores[choice] for choice in choices], metric)]
        if math.isnan(scores[winner]):
            return [], None
        if len(rates) == 1 or winner.lr in rates[1:-1] or extensions == MOST_EXTENSIONS:
            return [], winner
        rates = sorted([*rates, beyond(winner.lr or 0, upwards=winner.lr == rates[-1])])
        extensions += 1


def beyond(rate: float, upwards: bool) -> float:
    """The nearest of …, 1e-3, 3e-3, 1e-2, … to a step of √10 from `rate`."""
    power, half = divmod(round(2 * math.log10(rate)) + (1 if upwards else -1), 2)
    return float(f"{3 if half else 1}e{power}")
