"""`cstar-train`: the one Hydra entry point. It runs one cell, or with `-m` a grid of them."""

import os
import signal
import sys
from collections.abc import Sequence

import hydra

from cstar_experiments.entry.arguments import explained, prepared
from cstar_experiments.errors import without_traceback
from cstar_experiments.settings import cache_dir
from cstar_experiments.training.signals import exit_on


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    _set_environment()
    from cstar_experiments.entry.job import job

    signal.signal(signal.SIGTERM, exit_on)
    sys.argv[1:] = prepared(sys.argv[1:] if argv is None else argv)
    with explained():
        hydra.main("pkg://cstar_experiments.conf", "config", version_base="1.3")(job)()


def _set_environment() -> None:
    """JAX reads these when it is imported, and launchers pass them on to their workers."""
    os.environ["HYDRA_FULL_ERROR"] = "1"
    defaults = {
        # Workers and the process that plans their sweep may share a GPU.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_COMPILATION_CACHE_DIR": str(cache_dir() / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.05",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


if __name__ == "__main__":
    main()
