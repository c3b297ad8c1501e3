"""A stand-in for `jax.jit` that compiles each call for H100s, and returns zeros unrun."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import numpy as np
from jax.experimental.topologies import get_topology_desc
from jax.sharding import Sharding

NAME, CARDS, MEMORY = "NVIDIA H100 80GB HBM3", 8, 84_942_979_072
#: As XLA's GpuDeviceInfoProto names them.
FACTS = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": MEMORY,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{major: 9 feature_extension: ACCELERATED_FEATURES}",
}
_jit = jax.jit


class Program(NamedTuple):
    """Its bytes on one card."""

    arguments: int
    #: Working space, and the results that do not take an argument's place.
    more: int


class Compiler:
    """Make it before any module applies `jax.jit`."""

    def __init__(self) -> None:
        facts = " ".join(f"{name}: {value}" for name, value in FACTS.items())
        target = (
            f'platform_name: "CUDA" device_description_str: "{NAME}" gpu_device_info {{{facts}}} '
            "dnn_version_info {major: 9 minor: 10}"
        )
        topology = get_topology_desc(platform="cuda", target_config=target, topology=f"1x1x{CARDS}")
        self._cards = topology.devices
        self._programs: dict[Any, tuple[Program, Any]] = {}
        self._usual: Sharding | None = None
        self._places: dict[int, tuple[np.ndarray, Sharding]] = {}
        patch.object(jax, "jit", self._jit).start()

    def _jit(self, function: Callable | None = None, **how: Any) -> Callable:
        return _Jitted(self, function, how) if function else partial(self._jit, **how)

    @contextmanager
    def pretending(self) -> Iterator[None]:
        """Within, the machine seems to have the cards."""
        answers: dict[str, Callable] = {
            "local_devices": lambda: self._cards,
            "local_device_count": lambda: CARDS,
            "default_backend": lambda: "gpu",
            "device_put": lambda tree, *place: tree,
        }
        with ExitStack() as stack:
            for name, answer in answers.items():
                stack.enter_context(patch.object(jax, name, answer))
            yield

    @contextmanager
    def compiling(self, usual: Sharding) -> Iterator[list[Program]]:
        """Collects the programs that are called within. Arrays of no known place get `usual`."""
        programs: list[Program] = []
        self._usual = usual
        try:
            yield programs
            programs += [program for program, _ in self._programs.values()]
        finally:
            self._usual, self._programs, self._places = None, {}, {}

    def zeros(self, like: Any, place: Sharding) -> np.ndarray:
        """Takes no memory."""
        array = np.broadcast_to(np.zeros((), like.dtype), like.shape)
        self._places[id(array)] = array, place
        return array

    def call(self, jitted: Any, *args: Any, **kwargs: Any) -> Any:
        leaves, tree = jax.tree.flatten((args, kwargs))
        if self._usual is None or not jax._src.core.trace_state_clean():
            return jitted(*args, **kwargs)
        shapes = tuple(map(self._shape, leaves))
        if (key := (jitted, shapes)) not in self._programs:
            args, kwargs = jax.tree.unflatten(tree, shapes)
            compiled = jitted.lower(*args, **kwargs).compile()
            held = compiled.memory_analysis()
            more = held.temp_size_in_bytes + held.output_size_in_bytes - held.alias_size_in_bytes
            outputs = jax.tree.map(self.zeros, compiled.out_info, compiled.output_shardings)
            self._programs[key] = Program(held.argument_size_in_bytes, more), outputs
        return self._programs[key][1]

    def _shape(self, leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | np.generic | jax.Array):
            return leaf
        place = self._places.get(id(leaf), (None, self._usual))[1]
        kind = jax.dtypes.canonicalize_dtype(leaf.dtype, allow_extended_dtype=True)
        return jax.ShapeDtypeStruct(leaf.shape, kind, sharding=place)


class _Jitted:
    def __init__(self, compiler: Compiler, function: Callable, how: dict[str, Any]) -> None:
        self._compiler, self._jitted = compiler, _jit(function, **how)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiler.call(self._jitted, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._jitted, name)
