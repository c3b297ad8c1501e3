"""Waiting for a training process."""

import time

import pytest


def saved_step(runs):
    names = (path.name for path in runs.glob("*/checkpoints/*"))
    return max((int(name) for name in names if name.isdigit()), default=0)


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.002)


def started(cstar, *arguments, **options):
    """A process that has got past the last checkpoint."""
    before = saved_step(cstar.runs)
    process = cstar.start(*arguments, "checkpoint_seconds=0", **options)
    wait_for(lambda: saved_step(cstar.runs) > before, process)
    return process


def stopped(run, step):
    """Ends the run as a kill would, once it has saved at `step` or later."""
    batches = run.task.batches

    def until(start, count):
        if start >= step:
            raise KeyboardInterrupt
        return batches(start, count)

    run.task.batches = until
    with pytest.raises(KeyboardInterrupt):
        run.execute()
