"""Whole sweeps as they are typed, from start to exit, beside the last release."""

import os
import subprocess
import sys
import tempfile

from benchmarks.harness import RELEASE, Row, Side, Timed


def sweep(overrides: list[str], is_cache_warm: bool) -> Timed:
    """The harness does not count the first call, which warms the cache of compiled programs."""
    cache = tempfile.TemporaryDirectory()

    def call() -> None:
        with tempfile.TemporaryDirectory() as folder:
            compiled = cache.name if is_cache_warm else f"{folder}/compiled"
            subprocess.run(
                [sys.executable, "-m", "cstar_experiments.train", "-m", *overrides],
                cwd=folder,
                env=os.environ | {"JAX_COMPILATION_CACHE_DIR": compiled},
                check=True,
                capture_output=True,
            )

    return Timed(call)


def _row(name: str, work: str, overrides: str, target: float, is_cache_warm: bool = True) -> Row:
    ours = Side("ours", sweep, {"overrides": overrides.split(), "is_cache_warm": is_cache_warm})
    return Row(f"sweep-{name}", work, ours, ours._replace(label="0.1.0", peer=RELEASE), target)


ROWS = [
    _row("table2", "Table 2 with two seeds: 12 runs", "experiment=table2 seed=0,1", 1.6),
    _row(
        "search",
        "A fair search of the learning rate for the demo's nets, with two seeds",
        "protocol=fair search.wide=false init=standard seed=0,1",
        1.6,
    ),
    _row("demo", "The demo's 6 runs, with nothing compiled yet", "experiment=demo", 1.3, False),
]
