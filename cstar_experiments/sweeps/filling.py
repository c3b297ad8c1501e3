"""How a sweep fills a machine's cores: which cells train side by side, and how many at once."""

from collections.abc import Sequence
from typing import NamedTuple

from joblib import cpu_count

from cstar_experiments.memory import free_memory
from cstar_experiments.training.estimates import Needs

#: A step with this many operations for each core keeps them all busy, so its cell trains alone.
LARGE_STEP_FLOPS = 2e9
#: What a worker takes before it has a cell: JAX, W&B and the compiler.
WORKER_BYTES = 0.7e9


class Pool(NamedTuple):
    workers: int
    #: Of each worker.
    threads: int


def trains_alone(needs: Needs, sweep_size: int) -> bool:
    """Whether a run gets every core, in the sweep's own process.

    A run's number of threads affects its rounding. So that depends on the command and the cores
    alone, and never on the free memory or on which runs have finished.

    Args:
        sweep_size: The most runs that the command could start at once, finished ones included.
    """
    cores = cpu_count()
    return min(cores, sweep_size) == 1 or needs.step_flops >= cores * LARGE_STEP_FLOPS


def pool_for(runs: Sequence[Needs], sweep_size: int) -> Pool:
    """A worker for each core, as far as the runs that need most memory fit side by side."""
    cores = cpu_count()
    most = min(cores, sweep_size)
    free, workers = float(free_memory()), 0
    for memory in sorted((run.memory for run in runs), reverse=True)[:most]:
        free -= WORKER_BYTES + memory
        if free > 0:
            workers += 1
    return Pool(max(workers, 1), cores // most)
