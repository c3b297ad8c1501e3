"""One cell's hyperparameter search, in rounds of trials.

The narrow search tries each initialisation and learning rate at full length. The wide one goes on
to the schedule and the regularisers, in three stages that are each three times as long as the one
before. Only the best trials go on to the next.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from cstar_experiments.records.metrics import Metric
from cstar_experiments.settings import REGULARISERS, Search

#: While a rate at an edge wins, the narrow search takes up to so many steps past that edge.
MOST_EXTENSIONS = 2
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


#: Orders trials that have been scored, the best first.
Ranking = Callable[[Sequence[Trial]], list[Trial]]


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

    for trials in (_wide_rounds if search.wide else _narrow_rounds)(search, keys, ranked):
        if missing := [trial for trial in dict.fromkeys(trials) if trial not in scores]:
            return missing, None
        if not ranked(trials):
            return [], None
    return [], ranked(trials)[0]


def planned_divisors(search: Search, keys: Sequence[str]) -> list[int]:
    """Of each trial, in their order. A narrow search may take more, if a rate at its edge wins."""
    if not search.wide:
        return [trial.divisor for trial in next(_narrow_rounds(search, keys, list))]
    trials = dict.fromkeys(trial for each in _wide_rounds(search, keys, list) for trial in each)
    return [trial.divisor for trial in trials]


def _grid(search: Search, keys: Sequence[str], rates: Sequence[float], divisor: int) -> list[Trial]:
    """Every rate with every initialisation. Inner rates come first, and so win ties."""
    values: dict[str, Sequence[Any]] = {
        "lr": [*rates[1:-1], rates[0], rates[-1]],
        "init": search.init,
    }
    values = {key: own for key, own in values.items() if key in keys}
    points = (dict(zip(values, each, strict=True)) for each in product(*values.values()))
    return list(dict.fromkeys(Trial((), divisor).changed(**point) for point in points))


def _narrow_rounds(search: Search, keys: Sequence[str], ranked: Ranking) -> Iterator[list[Trial]]:
    """After each round, all trials so far. They are scored before the next round is asked for."""
    rates = sorted(set(search.lr))
    for _ in range(1 + MOST_EXTENSIONS):
        yield (trials := _grid(search, keys, rates, divisor=1))
        rate = ranked(trials)[0].settings().get("lr")
        if len(rates) == 1 or rate not in (rates[0], rates[-1]):
            return
        rates = sorted([*rates, beyond(rate, upwards=rate == rates[-1])])


def _wide_rounds(search: Search, keys: Sequence[str], ranked: Ranking) -> Iterator[list[Trial]]:
    """After each round, its stage's trials so far. The last stage has the finalists."""
    short, middle, whole = DIVISORS
    rates = sorted(set(search.lr))
    vary_rate = "lr" in keys and len(rates) > 1
    trials = _grid(search, keys, rates, short)
    if len(trials) > 1:
        yield trials
        if vary_rate:
            best = ranked(trials)[0]
            trials += [best.changed(lr=lr) for lr in _further_rates(best.settings()["lr"], rates)]
            yield trials
        trials = ranked(trials)

    trials = [trials[0]._replace(divisor=middle)]
    best = trials[0]
    for key in (key for key in REGULARISERS if key in keys):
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


def beyond(rate: float, upwards: bool) -> float:
    """The nearest of …, 1e-3, 3e-3, 1e-2, … to a step of √10 from `rate`."""
    power, half = divmod(round(2 * math.log10(rate)) + (1 if upwards else -1), 2)
    return float(f"{3 if half else 1}e{power}")


def _further_rates(best: float, rates: Sequence[float]) -> list[float]:
    """Two steps past an edge that won; or else halfway to each neighbour."""
    if best in (rates[0], rates[-1]):
        upwards = best == rates[-1]
        return [first := beyond(best, upwards), beyond(first, upwards)]
    place = rates.index(best)
    return [_rounded(math.sqrt(best * rates[place + side])) for side in (-1, 1)]


def _rounded(rate: float) -> float:
    return float(f"{rate:.1e}")
