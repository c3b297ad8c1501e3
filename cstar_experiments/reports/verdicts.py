"""The rule that turns differences between two nets, paired by seed, into a verdict."""

import math
import statistics
from collections.abc import Sequence

from scipy.special import stdtrit

FEWEST_SEEDS = 3
#: Differences within these count as none.
ACCURACY, DECIBELS = 0.005, 0.2
NO_VERDICT = "too few seeds"
RULE = (
    "A verdict pairs the nets by seed and takes the 95 % t-interval of their difference, over at "
    f"least {FEWEST_SEEDS} seeds. It is 'no difference' if the interval lies within ±{ACCURACY} "
    f"accuracy or ±{DECIBELS} dB; else 'holds' if it lies above zero, 'reversed' if below, and "
    "otherwise 'unclear'."
)


def interval(differences: Sequence[float]) -> tuple[float, float] | None:
    count = len(differences)
    if count < FEWEST_SEEDS:
        return None
    reach = stdtrit(count - 1, 0.975) * statistics.stdev(differences) / math.sqrt(count)
    mean = statistics.fmean(differences)
    return mean - reach, mean + reach


def verdict(differences: Sequence[float], margin: float) -> str:
    """Positive `differences` favour the claim."""
    if (ends := interval(differences)) is None:
        return NO_VERDICT
    low, high = ends
    if -margin <= low and high <= margin:
        return "no difference"
    return "holds" if low > 0 else "reversed" if high < 0 else "unclear"
