"""What it means for one net to learn sooner than another."""

from cstar_experiments.records.record import Record

DEFINITION = (
    "A net's steps are those that its curve takes to reach the lower of the two nets' final "
    "scores, to the spacing of its points."
)


def steps_saved(metric: str, ours: Record, theirs: Record) -> float:
    """Their steps minus ours. A run that is scored at its best point ends there."""
    curves = [{p["step"]: p[metric] for p in run.history()} for run in (ours, theirs)]
    ends = zip((ours, theirs), curves, strict=True)
    goal = min(curve[run.details.get("best_step", max(curve))] for run, curve in ends)
    first, second = (min(step for step in curve if curve[step] >= goal) for curve in curves)
    return second - first
