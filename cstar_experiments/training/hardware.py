"""The devices that runs will train on. As a program, it prints this machine's as JSON."""

import json
import math
import subprocess
import sys
import time
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import jax
import jax.numpy as jnp

from cstar_experiments.errors import RunError

#: The share of an accelerator's memory that one chunk's activations take, and the memory that is
#: assumed of one that does not tell.
CHUNK_SHARE, UNTOLD_MEMORY = 1 / 32, 8e9


class Hardware(NamedTuple):
    platform: str
    kind: str
    devices: int
    #: The bytes that JAX may take of one accelerator. Under some of XLA's allocators, none tells.
    memory: float = math.inf
    capability: str | None = None
    #: As `product_rate`, where that has been measured.
    rate: float | None = None


_assumed: list[Hardware] = []


def hardware() -> Hardware:
    if _assumed:
        return _assumed[-1]
    device = jax.local_devices()[0]
    memory = (device.memory_stats() or {}).get("bytes_limit", math.inf)
    capability = getattr(device, "compute_capability", None)
    return Hardware(
        device.platform, device.device_kind, jax.local_device_count(), memory, capability
    )


def assume(elsewhere: Hardware) -> None:
    """This process plans for other processes' devices, and itself opens the CPU alone."""
    jax.config.update("jax_platforms", "cpu")
    _assumed.append(elsewhere)


@cache
def accelerators() -> Hardware | None:
    """This machine's, as a short-lived process sees them: JAX holds every GPU that it opens."""
    if not find_spec("jax_plugins"):
        return None
    asked = subprocess.run([sys.executable, "-m", __name__], capture_output=True, text=True)
    if asked.returncode:
        raise RunError(f"JAX cannot open its devices: {asked.stderr.strip().splitlines()[-1:]}")
    found = Hardware(*json.loads(asked.stdout.splitlines()[-1]))
    return None if found.platform == "cpu" else found


def chunk_bytes(on_cpu: float) -> float:
    """The activations in one chunk of a split batch. A CPU gains from chunks that stay in its
    cache; an accelerator needs larger ones to keep busy."""
    found = hardware()
    if found.platform == "cpu":
        return on_cpu
    return CHUNK_SHARE * (found.memory if math.isfinite(found.memory) else UNTOLD_MEMORY)


@cache
def product_rate() -> float:
    """Operations per second in one large matrix product, at the usual `precision`."""
    if rate := hardware().rate:
        return rate
    size = 1024 if jax.default_backend() == "cpu" else 8192
    matrix = jnp.ones((size, size))
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        jnp.matmul(matrix, matrix, precision="highest").block_until_ready()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


if __name__ == "__main__":
    print(json.dumps(hardware()._replace(rate=product_rate())))
