"""Comparing two nets seed by seed: the lead in score or in steps, and the verdict on it."""

import math
import statistics
from collections.abc import Sequence

from scipy.special import stdtrit

from cstar_experiments.records.record import Record
from cstar_experiments.reports.items import differences

FEWEST_SEEDS = 3
#: Differences within these count as none.
ACCURACY, DECIBELS = 0.005, 0.2
NO_VERDICT = "too few seeds"
RULE = (
    "A verdict takes the 95 % t-interval of the nets' difference, paired by seed, over at "
    f"least {FEWEST_SEEDS} seeds. It is 'no difference' if the interval lies within ±{ACCURACY} "
    f"accuracy or ±{DECIBELS} dB; else 'holds' if it lies above zero, 'reversed' if below, and "
    "otherwise 'unclear'."
)
STEPS_RULE = (
    "A net's steps are those that its curve takes to reach the lower of the two nets' final "
    "scores, to the spacing of its points."
)


def interval(gaps: Sequence[float]) -> tuple[float, float] | None:
    """The 95 % t-interval of the mean of `gaps`, or None with fewer than `FEWEST_SEEDS`."""
    count = len(gaps)
    if count < FEWEST_SEEDS:
        return None
    reach = stdtrit(count - 1, 0.975) * statistics.stdev(gaps) / math.sqrt(count)
    mean = statistics.fmean(gaps)
    return mean - reach, mean + reach


def verdict(gaps: Sequence[float], margin: float) -> str:
    """The verdict by `RULE`. Positive `gaps` favour the claim, and `margin` bounds a tie."""
    if (ends := interval(gaps)) is None:
        return NO_VERDICT
    low, high = ends
    if -margin <= low and high <= margin:
        return "no difference"
    return "holds" if low > 0 else "reversed" if high < 0 else "unclear"


def lead(
    ours: Sequence[Record], theirs: Sequence[Record], metric: str, margin: float, style: str = ".3f"
) -> str | None:
    """A table entry: our mean lead in `metric` over the shared seeds ± the half-width of its 95
    % interval, and the verdict. None if no seed is shared."""
    gaps = differences(ours, theirs, metric)
    if not gaps:
        return None
    mean, ends = sum(gaps) / len(gaps), interval(gaps)
    reach = f" ± {ends[1] - mean:{style}}" if ends else ""
    return f"{mean:+z{style}}{reach}: {verdict(gaps, margin)}"


def steps_saved(metric: str, ours: Record, theirs: Record) -> float:
    """How many steps sooner our run reaches the lower of the two runs' final scores.

    For a run that is scored at its best validation point, the final score is the one there.
    """
    curves = [{p["step"]: p[metric] for p in run.history()} for run in (ours, theirs)]
    ends = zip((ours, theirs), curves, strict=True)
    goal = min(curve[run.details.get("best_step", max(curve))] for run, curve in ends)
    first, second = (min(step for step in curve if curve[step] >= goal) for curve in curves)
    return second - first
