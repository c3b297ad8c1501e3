"""What FedAvg needs besides its coupling: batches in rounds, and fine-tuning after the last."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.nets.couplings.net import FINE_TUNED
from cstar_experiments.tasks.parts.composed import DataPart
from cstar_experiments.tasks.parts.submodels import SubmodelModel
from cstar_experiments.training.task import Params

#: Fine-tuning tries each of these. Without validation data it takes the first.
FINE_TUNING_RATES = (0.03, 0.01, 0.1)


class InRounds(DataPart):
    """A step of the loop is a round, whose batch is a list of `local_steps` batches of `plain`."""

    def __init__(self, plain: DataPart, local_steps: int) -> None:
        self.plain, self.local_steps = plain, local_steps
        self.info, self.description = plain.info, plain.description
        self.steps, self.memory = plain.steps, plain.memory

    def arrays(self) -> Any:
        return self.plain.arrays()

    def draw(self, start: int, count: int) -> np.ndarray:
        rows = self.plain.draw(start * self.local_steps, count * self.local_steps)
        return rows.reshape(count, self.local_steps, *rows.shape[1:])

    def batch(self, arrays: Any, drawn: Array, key: Array) -> list[Any]:
        return [
            self.plain.batch(arrays, drawn[number], jax.random.fold_in(key, number))
            for number in range(self.local_steps)
        ]

    def seen_rows(self) -> Mapping[str, np.ndarray]:
        return self.plain.seen_rows()


def in_rounds(data: DataPart, model: SubmodelModel) -> DataPart:
    """The data as the model's steps take it."""
    return InRounds(data, model.local_steps) if model.local_steps else data


def fine_tuning(
    model: SubmodelModel,
    data: DataPart,
    per_epoch: int,
    params: Params,
    arrays: Any,
    validate: Callable[[Params], float] | None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each sub-model's own weights, and details for the record. Both are empty without fine-tuning.

    Args:
        data: Of single batches, not rounds. `per_epoch` of them make one pass.
        validate: Scores weights, higher being better, and so chooses the rate.
    """
    passes = model.local_steps and model.net.coupling.fine_tuning
    if not passes:
        return {}, {}

    @jax.jit
    def tuned(params: Params, arrays: Any, rows: Array, key: Array, rate: float) -> Any:
        def loss(own: Any, drawn: Array, key: Array) -> Array:
            return model.loss(params | own, data.batch(arrays, drawn, key), key)[0]

        def step(own: Any, drawn_and_key: tuple[Array, Array]) -> tuple[Any, None]:
            grads = jax.grad(loss)(own, *drawn_and_key)
            return jax.tree.map(lambda weight, grad: weight - rate * grad, own, grads), None

        copies = jax.tree.map(
            lambda weight: jnp.broadcast_to(weight, (model.nets, *weight.shape)), params["params"]
        )
        return jax.lax.scan(step, {FINE_TUNED: copies}, (rows, jax.random.split(key, len(rows))))[0]

    rows = data.draw(data.steps * model.local_steps, passes * per_epoch)
    best_score, best_rate, best = -np.inf, 0.0, {}
    for rate in FINE_TUNING_RATES:
        own = tuned(params, arrays, rows, jax.random.key(model.settings.seed), rate)
        if validate is None:
            return own, {"fine_tuning_rate": rate}
        if (score := validate(params | own)) > best_score:  # Never so for a NaN
            best_score, best_rate, best = score, rate, own
    return best, {"fine_tuning_rate": best_rate}
