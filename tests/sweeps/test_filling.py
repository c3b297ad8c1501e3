"""By default a sweep fills the machine, and gets the results of a serial one."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from joblib import cpu_count
from support.commands import composed_run

from cstar_experiments.records.record import finished_runs
from cstar_experiments.records.weights import WEIGHTS
from cstar_experiments.sweeps import filling
from cstar_experiments.sweeps.filling import Pool, pool_for, trains_alone
from cstar_experiments.training.estimates import Needs, check

CELL = "scale=smoke algebra=matrix steps=5 curve_points=1"
SWEEP = f"-m {CELL} seed=0,1 width=4,8"


def needs(step_flops=1e6, gigabytes=0.1):
    return Needs(100 * step_flops, step_flops, gigabytes * 1e9)


@pytest.mark.parametrize(
    ("gigabytes", "sweep_size", "pool"),
    [
        ([0.1] * 20, 20, Pool(8, 1)),
        ([0.1] * 2, 2, Pool(2, 4)),
        # A resumed sweep has fewer workers, with the same threads.
        ([0.1], 20, Pool(1, 1)),
        ([0.1] * 10 + [4, 4], 12, Pool(2, 1)),
        ([9.5] * 3, 3, Pool(1, 2)),
    ],
)
def test_workers_follow_the_memory_and_threads_the_command(
    monkeypatch, gigabytes, sweep_size, pool
):
    monkeypatch.setattr(filling, "cpu_count", lambda: 8)
    monkeypatch.setattr(filling, "free_memory", lambda: 10e9)
    assert pool_for([needs(gigabytes=size) for size in gigabytes], sweep_size) == pool
    assert trains_alone(needs(), 1) and trains_alone(needs(2e10), 20)
    assert not trains_alone(needs(), sweep_size)


@pytest.mark.slow
@pytest.mark.skipif(cpu_count() < 2, reason="One core has no workers.")
def test_small_cells_in_workers_and_large_ones_here_end_as_in_a_serial_sweep(cstar, monkeypatch):
    serial = cstar.train(*SWEEP.split())
    wide = check(composed_run(*CELL.split(), "width=8")).step_flops
    monkeypatch.setattr(filling, "LARGE_STEP_FLOPS", 0.99 * wide / cpu_count())
    cstar.output()
    cstar.train(*SWEEP.split(), "hydra/launcher=auto", "runs_dir=filled")
    printed_here, filled = cstar.output(), finished_runs(cstar.runs.with_name("filled"))
    assert [r.folder.name for r in filled] == [r.folder.name for r in serial]
    for ours, theirs in zip(filled, serial, strict=True):
        assert (ours.folder.name in printed_here) == (ours.config["width"] == 8)
        with np.load(ours.folder / WEIGHTS) as found, np.load(theirs.folder / WEIGHTS) as expected:
            for name in expected:
                np.testing.assert_allclose(found[name], expected[name], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("temporary", ["tmp", "long" * 30], ids=["short", "too long for a socket"])
def test_workers_import_what_the_command_does_whatever_the_temporary_folder(
    cstar, tmp_path, temporary
):
    (tmp_path / "optax.py").write_text("raise RuntimeError('A script of the user.')")
    (tmp_path / temporary).mkdir()
    command = [Path(sys.executable).with_name("cstar-train"), "-m", *CELL.split(), "seed=0,1"]
    variables = os.environ | {"TMPDIR": str(tmp_path / temporary)}
    subprocess.run([*command, "wandb.mode=disabled"], env=variables, check=True, timeout=120)
    assert len(cstar.records()) == 2
