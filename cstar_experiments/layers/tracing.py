"""What the layers need to know about the transformation that is tracing them."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, TypeVar

import jax
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_IS_PLAIN = jax.make_user_context(False)


def plain_operations() -> AbstractContextManager:
    """Layers that are traced within use matrix products and XLA's convolution alone, whatever
    their `method`. A converter to another format knows those, but not our faster routes."""
    return _IS_PLAIN(True)


def wants_plain_operations() -> bool:
    return _IS_PLAIN.value


def is_in_shard_map() -> bool:
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def has_symbolic_shape(x: Array) -> bool:
    """Whether `jax.export` has left the length of an axis open."""
    return any(map(jax.export.is_symbolic_dim, x.shape))


def on_any_mesh(layer: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Lets a layer take arrays that are sharded over a mesh's explicit axes.

    On such axes JAX refuses any reshaping whose sharding it cannot infer, and the fast layers have
    many. So the compiler shards the layer's inside. The output is sharded as the input `x` is,
    but for the last two axes of `x`, and any later ones, which are whole. Without an `x`, all are.
    """
    signature = inspect.signature(layer)

    @functools.wraps(layer)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given = signature.bind(*args, **kwargs).arguments
        arrays = {name: value for name, value in given.items() if isinstance(value, Array)}
        meshes = [jax.typeof(array).sharding.mesh for array in arrays.values()]
        mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
        if mesh is None:
            return layer(*args, **kwargs)

        def inside(arrays: dict[str, Any]) -> Result:
            return layer(**given | arrays)  # type: ignore[call-arg]

        leading = tuple(jax.typeof(arrays["x"]).sharding.spec)[:-2] if "x" in arrays else ()
        sharding = NamedSharding(mesh, PartitionSpec(*leading))
        return jax.sharding.auto_axes(inside, axes=mesh.explicit_axes, out_sharding=sharding)(
            arrays
        )

    return wrapper
