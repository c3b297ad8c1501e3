"""From the optimiser, decay, clipping and schedule keys to one step of the weights."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from cstar_experiments.errors import InputError
from cstar_experiments.settings import Training
from cstar_experiments.training.optimiser_file import LINE_SEARCHES, OptimiserFile
from cstar_experiments.training.task import SCHEDULES, Params, Task

#: The transformations that compare the gradient with the loss along their step.
SEARCHES = {*LINE_SEARCHES, "lbfgs"}
#: Those that size their step by the loss, which must then be the loss that the gradient belongs to.
SIZED_BY_LOSS = {*SEARCHES, "polyak_sgd", "scale_by_polyak"}
#: Those that take the rate as their first step size, and never read it again.
OWN_STEP_SIZES = {"rprop", "scale_by_rprop"}


class Optimiser:
    """Any Optax transformation, or several nested, with the loop's rate and decay.

    One that takes a rate or a weight decay is given ours. If none takes the rate, the updates are
    multiplied by minus it. If none takes the decay, it joins the gradient.
    """

    def __init__(self, task: Task, training: Training) -> None:
        self.task, self.training = task, training
        self.file = OptimiserFile(training.optimizer, task.settings.lr, training.weight_decay)
        #: The weight decay that is added to the gradient.
        self.l2 = 0.0 if self.file.takes_decay else training.weight_decay
        if training.warmup_steps >= task.steps:
            raise InputError(
                f"warmup_steps is {training.warmup_steps}, but the run has only {task.steps} steps."
            )
        if self.file.parts & OWN_STEP_SIZES and self._rate_varies():
            raise InputError(
                "rprop takes lr as its first step size and then adapts its own, so it follows no "
                "schedule. Pass schedule=constant, and no warmup_steps."
            )

    def init(self, params: Params) -> Any:
        return self.file.build(self.task.settings.lr).init(params)

    def step(
        self,
        params: Params,
        grads: Params,
        state: Any,
        rate: Array,
        loss: Array,
        loss_at: Callable[[Params], Array],
    ) -> tuple[Params, Any]:
        """The new weights and state. `loss` and `grads` are those of `loss_at` at `params`."""

        def objective(params: Params) -> Array:
            return self._with_penalty(loss_at(params), params)

        def gradient_at(params: Params, _: int) -> Params:
            return self._prepared(jax.grad(loss_at)(params), params, self.training.clip_norm)

        # What line searches and the like read. They refuse any further argument.
        extras: dict[str, Any] = {
            "value": self._with_penalty(loss, params),
            "grad": self._prepared(grads, params, clip_norm=0),
            "value_fn": objective,
        }
        if "sophia" in self.file.parts:
            extras["obj_fn"] = objective
        if "sam" in self.file.parts:
            extras["grad_fn"] = gradient_at
        grads = self._prepared(grads, params, self.training.clip_norm)
        updates, state = self.file.build(rate).update(grads, state, params, **extras)
        if self.file.takes_rate:
            return optax.apply_updates(params, updates), state
        return jax.tree.map(lambda p, update: p - rate * update, params, updates), state

    def factor(self, step: Array) -> Array | float:
        """What the schedule and the warm-up multiply `lr` by."""
        task, name = self.task, self.training.schedule
        schedule = (lambda at: SCHEDULES[name](at / task.steps)) if name else task.schedule
        return warmed_up(schedule, step, task.steps, self.training.warmup_steps)

    def _rate_varies(self) -> bool:
        first, last = (self.factor(jnp.int32(step)) for step in (0, self.task.steps))
        return bool(self.training.warmup_steps or first != last)

    def _prepared(self, grads: Params, params: Params, clip_norm: float) -> Params:
        # For a complex weight, JAX's gradient is the conjugate of the direction of ascent.
        grads = jax.tree.map(jnp.conj, grads)
        if clip_norm:
            grads = optax.clip_by_global_norm(clip_norm).update(grads, ())[0]
        if self.l2:
            grads = jax.tree.map(lambda g, p: g + self.l2 * p, grads, params)
        return grads

    def _with_penalty(self, loss: Array, params: Params) -> Array:
        if self.l2 and self.file.parts & SIZED_BY_LOSS:
            return loss + self.l2 / 2 * optax.tree.norm(params, squared=True)
        return loss


def warmed_up(
    schedule: Callable[[Array], Array | float], step: Array, steps: int, warmup: int
) -> Array | float:
    """Rises linearly over `warmup` steps. The whole `schedule` then runs in the steps left."""
    if not warmup:
        return schedule(step)
    stretched = jnp.maximum(step - warmup, 0) * (steps / (steps - warmup))
    return jnp.minimum((step + 1) / warmup, 1) * schedule(stretched)
