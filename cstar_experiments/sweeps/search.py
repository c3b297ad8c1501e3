"""One cell's search for its initialisation and learning rate."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from cstar_experiments.records.metrics import Metric, best_of
from cstar_experiments.settings import REGULARISERS, Search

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


#: A trial of each stage takes the cell's steps divided by this.
DIVISORS = (9, 3, 1)
FINALISTS = 2
#: A short trial's curve is as dense as the cell's, but has so many points at least.
LEAST_POINTS = 10


class Trial(NamedTuple):
    """The keys that it sets; the others stay as the cell has them."""

    values: tuple[tuple[str, Any], ...]
    divisor: int

    def settings(self) -> dict[str, Any]:
        return dict(self.values)

    def changed(self, **values: Any) -> "Trial":
        return self._replace(values=tuple(sorted((self.settings() | values).items())))

    def length(self, steps: int, warmup: int, points: int) -> dict[str, int]:
        """The keys that shorten a cell with so many steps, warm-up steps and curve points."""
        if self.divisor == 1:
            return {}
        rising, rest = warmup // self.divisor, math.ceil((steps - warmup) / self.divisor)
        points = min(points, max(points // self.divisor, LEAST_POINTS))
        keys = {"steps": rising + rest, "curve_points": points}
        return keys | {"warmup_steps": rising} if warmup else keys


def next_trials(
    search: Search, keys: Sequence[str], scores: Mapping[Trial, float], metric: Metric
) -> tuple[list[Trial], Trial | None]:
    """The trials that `scores` still lacks; or none, and the winner.

    A trial that diverged scores NaN. If all of a stage did, there is no winner.
    """

    def ranked(trials: Sequence[Trial]) -> list[Trial]:
        """Of equal scores, the earlier trial wins, so a key with no effect stays as it was.

        A commutative net ignores `penalty`. Its repeats count once, or both finalists could be
        the same run.
        """
        distinct: dict[tuple[Trial, float], Trial] = {}
        for trial in trials:
            if not math.isnan(scores[trial]):
                distinct.setdefault((trial.changed(penalty=None), scores[trial]), trial)
        return sorted(distinct.values(), key=lambda trial: -metric.sign() * scores[trial])

    for trials in _rounds(search, keys, ranked):
        if missing := [trial for trial in dict.fromkeys(trials) if trial not in scores]:
            return missing, None
        if not ranked(trials):
            return [], None
    return [], ranked(trials)[0]


def planned_divisors(search: Search, keys: Sequence[str]) -> list[int]:
    """One for each trial, in their order. They do not depend on the scores."""
    trials = dict.fromkeys(trial for each in _rounds(search, keys, list) for trial in each)
    return [trial.divisor for trial in trials]


def _rounds(
    search: Search, keys: Sequence[str], ranked: Callable[[Sequence[Trial]], list[Trial]]
) -> Iterator[list[Trial]]:
    """After each round, its stage's trials so far. They are scored before the next is asked for."""
    short, middle, whole = DIVISORS
    rates = sorted(set(search.lr))
    grid: dict[str, Sequence[Any]] = {
        "lr": [*rates[1:-1], rates[0], rates[-1]],
        "init": search.init,
    }
    grid = {key: values for key, values in grid.items() if key in keys}
    vary_rate = "lr" in keys and len(rates) > 1
    empty = Trial((), short)
    trials = [
        empty.changed(**dict(zip(grid, each, strict=True))) for each in product(*grid.values())
    ]
    if len(set(trials)) > 1:
        yield trials
        if vary_rate:
            best = ranked(trials)[0]
            trials += [best.changed(lr=lr) for lr in _further_rates(best.settings()["lr"], rates)]
            yield trials
        trials = ranked(trials)

    trials = [trials[0]._replace(divisor=middle)]
    best = trials[0]
    for key in filter(keys.__contains__, REGULARISERS):
        trials += [best.changed(**{key: value}) for value in getattr(search, key)]
        yield trials
        best = ranked(trials)[0]
    if vary_rate:  # A longer run, a schedule and a regulariser each move the best rate.
        rate = best.settings()["lr"]
        rates = [_rounded(rate / 3), rate, _rounded(rate * 3)]
        trials += [best.changed(lr=lr) for lr in rates[::2]]
        yield trials
        best = ranked(trials)[0]
        trials += [best.changed(lr=lr) for lr in _further_rates(best.settings()["lr"], rates)]
    yield trials
    yield [trial._replace(divisor=whole) for trial in ranked(trials)[:FINALISTS]]


def _further_rates(best: float, rates: Sequence[float]) -> list[float]:
    """Two steps past an edge that won; or else halfway to each neighbour."""
    if best in (rates[0], rates[-1]):
        upwards = best == rates[-1]
        return [first := beyond(best, upwards), beyond(first, upwards)]
    place = rates.index(best)
    return [_rounded(math.sqrt(best * rates[place + side])) for side in (-1, 1)]


def _rounded(rate: float) -> float:
    return float(f"{rate:.1e}")
