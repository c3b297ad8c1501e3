"""JAX's cache of compiled programs: turning it on, and repairing it."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from cstar_experiments import temporary

_DAMAGED = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


def follow_environment() -> None:
    """Gives JAX the cache's variables, if they were set after its import, when it reads them.

    A cache that the caller's own program has configured stays as it is.
    """
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if not folder or jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    least_seconds = float(os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"])
    xla_caches = os.environ["JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES"]
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", least_seconds)
    jax.config.update("jax_persistent_cache_enable_xla_caches", xla_caches)
    compilation_cache.reset_cache()  # JAX decides at its first compilation whether it has one.


@contextmanager
def repairing() -> Iterator[None]:
    """JAX writes an entry in place and never replaces one, so a write that fails leaves an error in
    every later run. Once such a program's entries are gone, it compiles and writes it anew."""
    show = warnings.showwarning

    def removing(message: Warning | str, *where: Any, **more: Any) -> None:
        if not (damaged := _DAMAGED.match(str(message))):
            return show(message, *where, **more)
        for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{damaged[1]}-*"):
            entry.unlink(missing_ok=True)

    warnings.filterwarnings("always", _DAMAGED.pattern)
    with temporary.attribute(warnings, "showwarning", removing):
        yield
