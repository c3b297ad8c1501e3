"""Sets the peak memory of whole runs on this host beside our estimates."""

import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from tabulate import tabulate

from cstar_experiments.errors import RunError, without_traceback

#: A tiny run, whose peak is the process's base, and what makes it large.
CELLS = [
    ("demo", "dataset.resolution=600"),
    ("demo depth=4", "submodels=16 width=192"),
    ("image2d dataset=photos submodels=2", "resolution=2048"),
    ("table5 dataset=simple_chairs submodels=2", "resolution=512"),
    ("table5 dataset=simple_chairs submodels=2", "rays=65536 batch_size=16"),
]
MOST = 2


def peak_and_estimate(cell: str) -> tuple[float, float]:
    from cstar_experiments.config.compose import compose
    from cstar_experiments.config.runs import single_run
    from cstar_experiments.sweeps.job import executed
    from cstar_experiments.training.devices import memory_needed, weight_shapes

    usual = "scale=smoke steps=2 curve_points=1 wandb.mode=disabled force=true"
    run = single_run(compose(*f"experiment={cell} {usual}".split()))
    executed(run)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak, memory_needed(run.task, weight_shapes(run.task))


@without_traceback()
def main() -> None:
    rows: list[list[Any]] = []
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        os.environ.update(JAX_PLATFORMS="cpu", CSTAR_DATA_DIR=folder)
        for tiny, more in CELLS:
            cells = f"{tiny} runs_dir={folder}", f"{tiny} runs_dir={folder} {more}"
            (base, _), (peak, estimate) = pool.map(peak_and_estimate, cells)
            sizes = estimate / 1e9, (peak - base) / 1e9, (peak - base) / estimate
            rows.append([f"{tiny.split()[0]} {more}", *sizes])
    print(tabulate(rows, ["GB", "estimate", "peak past the base", "ratio"], floatfmt=".2f"))
    if any(row[-1] > MOST for row in rows):
        raise RunError(f"A peak is more than {MOST} times its estimate.")


if __name__ == "__main__":
    main()
