"""The one training loop."""

import math
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from cstar_experiments.errors import Diverged, InputError
from cstar_experiments.records.files import remove_partial_files
from cstar_experiments.records.metrics import best_of
from cstar_experiments.training import checkpoints
from cstar_experiments.training.checkpoints import Progress
from cstar_experiments.training.outputs import PICTURES, save_history, save_picture
from cstar_experiments.training.signals import HeldSignals
from cstar_experiments.training.stepper import CAPACITY, State, Stepper
from cstar_experiments.training.task import Params, Task, metric_of

#: A compiled call cannot be interrupted, so each is sized to last about this long.
CALL_SECONDS = 1.0


def train(
    stepper: Stepper,
    folder: Path,
    checkpoint_seconds: float,
    log: Callable[[Mapping[str, Any]], None],
    initial: Params = None,
) -> Progress:
    """Trains to the end: from the checkpoint in `folder`, or else from the `initial` weights.

    `log` gets every point of the curve once, those before the checkpoint too. The returned state
    holds the weights to score.
    """
    task = stepper.task
    resumed = checkpoints.restore(folder, stepper.layout)
    state, history, earlier, best, timed = resumed or Progress(stepper.start(initial), [], 0.0)
    step, pace = int(state.step), 1
    if resumed:
        print(f"Resuming at step {step} of {task.steps}.", file=sys.stderr)
    for written in (folder, folder / PICTURES):
        remove_partial_files(written)
    save_history(folder, history)
    for point in history:
        log(point)

    began = saved = time.monotonic()

    def progress() -> Progress:
        step_seconds = median(stepper.timings[1:]) if stepper.timings[1:] else timed
        return Progress(state, history, earlier + time.monotonic() - began, best, step_seconds)

    signals = HeldSignals()
    bar = tqdm(total=task.steps, initial=step, unit="step", leave=False, mininterval=1)
    with signals.holding(), bar:
        while step < task.steps:
            mark = _next_mark(step, task.steps, task.settings.curve_points)
            count = min(pace, mark - step)
            state = _advanced(stepper, state, count)
            step, loss = int(state.step), float(state.loss)
            pace = int(np.clip(CALL_SECONDS / stepper.timings[-1], 1, CAPACITY))
            if step == mark:
                history.append({"step": step, "loss": loss})
                scored = stepper.scored(state)
                for name, value in task.curve_point(scored, stepper.data).items():
                    history[-1][name] = (
                        save_picture(folder, f"{name}-{step}", np.asarray(value))
                        if np.ndim(value)
                        else float(value)
                    )
                save_history(folder, history)
                log(history[-1])
                if task.settings.keep_best and best_point(task, history) is history[-1]:
                    best = jax.tree.map(jax.numpy.copy, scored)
            bar.set_postfix(loss=loss, refresh=False)
            bar.update(count)
            if signals.pending or time.monotonic() - saved >= checkpoint_seconds:
                checkpoints.save(folder, progress())
                saved = time.monotonic()
                signals.deliver()
    return progress()._replace(state=state._replace(params=stepper.scored(state)))


def train_in_memory(stepper: Stepper) -> Params:
    """The weights that `train` would score, without its files, its progress bar and its signals."""
    task, state = stepper.task, stepper.start()
    history, best = [], None
    while (step := int(state.step)) < task.steps:
        mark = _next_mark(step, task.steps, task.settings.curve_points)
        state = _advanced(stepper, state, mark - step)
        if task.settings.keep_best:
            history.append(dict(task.curve_point(stepper.scored(state), stepper.data)))
            if best_point(task, history) is history[-1]:
                best = jax.tree.map(jax.numpy.copy, stepper.scored(state))
    return stepper.scored(state) if best is None else best


def _advanced(stepper: Stepper, state: State, count: int) -> State:
    state = stepper.advance(state, count)
    if not math.isfinite(loss := float(state.loss)):
        raise Diverged(f"The loss became {loss} at step {int(state.step)}. Try a lower lr.")
    return state


def best_point(task: Task, history: list[dict[str, Any]]) -> dict[str, Any]:
    name = task.validation_metrics[0]
    if name not in history[-1]:
        raise InputError(f"keep_best goes by {name}, which the task's curve_point does not give.")
    return history[best_of([point[name] for point in history], metric_of(task, name))]


def _next_mark(step: int, steps: int, points: int) -> int:
    """The first of the steps ⌈i · steps / points⌉ that lies after `step`."""
    return -(-(step * points // steps + 1) * steps // points)
