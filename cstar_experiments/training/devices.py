"""What the devices can hold and spreading a net over several."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding

from cstar_experiments.errors import InputError
from cstar_experiments.memory import free_memory
from cstar_experiments.training.hardware import chunk_bytes, hardware
from cstar_experiments.training.task import Predicting, Task, divided

#: Copies of each weight in a step: itself, its gradient, Adam's two moments, and working space.
COPIES = 5
#: Adam is bound by memory traffic. One weight's update takes about as long as this many operations.
UPDATE_FLOPS = 400


def variable_shapes(task: Predicting) -> Any:
    return jax.eval_shape(lambda: task.init(jax.random.key(0)))


def weight_shapes(task: Task) -> Any:
    return divided(task, variable_shapes(task))[0]


def loss_program(task: Task) -> str:
    """The loss of the first step, as StableHLO."""
    batch = jax.tree.map(lambda rows: rows[0], task.batches(0, 1))
    arguments = variable_shapes(task), task.data(), batch, jax.random.key(0)
    return jax.jit(task.loss).lower(*arguments).as_text()


def parameters(weights: Any) -> int:
    """The number of real parameters; a complex weight counts twice."""
    leaves = jax.tree.leaves(weights)
    return sum(2 * leaf.size if leaf.dtype.kind == "c" else leaf.size for leaf in leaves)


def work(task: Task, weights: Any) -> float:
    """The operations in the whole run."""
    return task.steps * (task.cost().flops + UPDATE_FLOPS * parameters(weights))


def memory_needed(task: Task, weights: Any, devices: int = 1) -> float:
    """The bytes on each accelerator; or on the host, which all of a CPU's devices share."""
    shares = 1 if hardware().platform == "cpu" else devices
    copies = COPIES + 1 if task.settings.keep_best else COPIES
    return 4 * copies * parameters(weights) / shares + task.cost().memory


def check_fit(task: Task, weights: Any, devices: int) -> None:
    found = hardware()
    if devices > found.devices:
        raise InputError(f"devices is {devices}, but JAX sees {found.devices}.")
    _split_axes(weights, task.submodel_axes, devices)
    free = free_memory() if found.platform == "cpu" else found.memory
    # An accelerator scores in chunks that follow its size.
    count, needed = parameters(weights), memory_needed(task, weights, devices) + chunk_bytes(0)
    if needed > free:
        raise InputError(
            f"This model has {count:,} parameters and needs about {needed / 1e9:,.1f} GB of memory "
            f"to train; the {found.kind} has {free / 1e9:,.1f} GB. Lower width, submodels "
            "or batch_size, use method=auto, or spread it over GPUs with devices=."
        )


def device_names(count: int) -> str:
    kind = hardware().kind
    return kind if count == 1 else f"{count} × {kind}"


def replicated(devices: int) -> Sharding:
    if devices == 1:
        return jax.sharding.make_single_device_sharding(jax.local_devices()[0])
    return NamedSharding(_mesh(devices), PartitionSpec())


def state_shardings(shapes: Any, axes: Sequence[int], devices: int) -> Any:
    """Splits each array along the first of `axes` that divides among the devices."""
    places = [
        replicated(devices)
        if axis is None
        else NamedSharding(_mesh(devices), PartitionSpec(*[None] * axis, "submodels"))
        for axis in _split_axes(shapes, axes, devices)
    ]
    return jax.tree.unflatten(jax.tree.structure(shapes), places)


def _split_axes(shapes: Any, axes: Sequence[int], devices: int) -> list[int | None]:
    def first(leaf: Any) -> int | None:
        even = (axis for axis in axes if axis < leaf.ndim and leaf.shape[axis] % devices == 0)
        return next(even, None) if devices > 1 else None

    found = list(map(first, jax.tree.leaves(shapes)))
    if devices > 1 and set(found) <= {None}:
        raise InputError(
            f"This net cannot be split over devices={devices}. That takes sub-models, and a "
            "number of blocks or a block size that is a multiple of devices."
        )
    return found


def _mesh(devices: int) -> Mesh:
    if devices > jax.local_device_count():
        raise InputError(f"devices is {devices}, but JAX sees {jax.local_device_count()}.")
    return Mesh(jax.local_devices()[:devices], ("submodels",))
