"""Whether a run fits, and roughly how long a set of them takes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cstar_experiments.algebras import AlgebraError
from cstar_experiments.errors import InputError
from cstar_experiments.training import devices
from cstar_experiments.training.hardware import hardware, product_rate
from cstar_experiments.training.run import Run
from cstar_experiments.training.task import Task

#: Training's share of the rate of one large matrix product, and the seconds around each run.
EFFICIENCY, OVERHEAD_SECONDS = 0.7, 4
#: Past this, even the weights' shapes may overflow.
MOST_FLOPS = 1e18


class Needs(NamedTuple):
    """Estimates for one run."""

    #: The operations of the whole run, and of one step.
    work: float
    step_flops: float
    #: In bytes.
    memory: float


def check(run: Run, here: bool = True) -> Needs:
    """What the run needs. If it is to train `here`, it has to fit this machine."""
    if (flops := run.task.cost().flops) > MOST_FLOPS:
        raise InputError(
            f"One step would take {flops:.0e} operations, and more GB of memory than any machine "
            "has. Lower width, submodels or batch_size."
        )
    try:
        weights = devices.weight_shapes(run.task)
    except AlgebraError as error:
        raise InputError(str(error)) from error
    if run.task.settings.precision == "bfloat16":
        _check_bfloat16(run.task, here)
    if here:
        devices.check_fit(run.task, weights, run.options.devices)
    work = devices.work(run.task, weights)
    return Needs(work, work / run.task.steps, devices.memory_needed(run.task, weights))


def _check_bfloat16(task: Task, here: bool) -> None:
    if here and re.fullmatch(r"[1-7]\.\d", str(hardware().capability)):
        raise InputError("precision=bfloat16 needs a GPU from Ampere on. Pass precision=highest.")
    if re.search(r"(dot_general|convolution).*complex<", devices.loss_program(task)):
        raise InputError(
            "This net multiplies complex matrices, whose imaginary parts precision=bfloat16 would "
            "drop. Pass precision=default or precision=highest."
        )


def summary(work: Sequence[float], finished: int, what: str = "runs") -> str:
    counts = f"{len(work)} of {len(work) + finished} {what} to do"
    if not work:
        return f"{counts}."
    seconds = sum(work) / (EFFICIENCY * product_rate()) + OVERHEAD_SECONDS * len(work)
    unit, size = ("hours", 3600) if seconds > 5400 else ("minutes", 60)
    unit, size = (unit, size) if seconds > 90 else ("seconds", 1)
    return f"{counts}: roughly {seconds / size:,.0f} {unit} on this device ({hardware().kind})."
