"""The built wheel, and what each part of the package imports."""

import os
import subprocess
import sys
import tomllib
import zipfile

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from importlinter.cli import lint_imports
from packaging.requirements import Requirement
from support.paths import ROOT

from cstar_experiments.tasks.parts.scores import accuracies


def python(code, **options):
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "import cstar_experiments.algebras, cstar_experiments.nets",
            {"hydra", "omegaconf", "wandb", "tensorflow_datasets", "matplotlib"},
        ),
        ("from cstar_experiments.cli.report import all_reports; all_reports()", {"jax"}),
        (
            "import cstar_experiments.sweeps.job",
            {"wandb", "tensorflow_datasets", "scipy.interpolate"},
        ),
    ],
)
def test_imports_stay_light(code, absent):
    assert not absent & set(python(f"{code}; import sys; print(*sys.modules)").split())


@pytest.mark.parametrize(
    ("python_version", "name", "broken"),
    [
        ("3.13", "jax", "0.12.2"),  # No Flax imports NNX beside it.
        ("3.13", "flax", "0.12.8"),  # It cannot beside JAX 0.12.1.
        ("3.11", "hydra-core", "1.3.1"),
        ("3.11", "numpy", "2.0.0"),
        ("3.11", "pillow", "11.2.1"),
        ("3.11", "trimesh", "4.12.2"),
        ("3.11", "wandb-workspaces", "0.4.3"),
    ],
)
def test_the_bounds_leave_out_versions_that_do_not_work(python_version, name, broken):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    bounds = [
        one.specifier
        for one in map(Requirement, project["dependencies"])
        if one.name == name
        and (one.marker is None or one.marker.evaluate({"python_version": python_version}))
    ]
    assert not all(broken in bound for bound in bounds)


def test_imports_run_one_way(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert lint_imports(no_cache=True) == 0


def test_shapes_are_checked_under_pytest():
    with pytest.raises(TypeError, match="truth is"):
        accuracies(np.zeros((3, 2, 4)), np.zeros(1, int))


@pytest.mark.slow
def test_the_wheel_runs_the_demo_from_any_folder(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    printed = python(
        "from cstar_experiments import conf, train\n"
        "from cstar_experiments.cli import report as command\n"
        "print(conf.__file__)\n"
        "train.main(['-m', 'scale=smoke', 'wandb.mode=disabled']); command.main(['demo'])",
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
    )
    assert printed.startswith(str(tmp_path / "site")) and printed.count("(n=1)") == 4
    assert (tmp_path / "runs/reports/demo.png").exists()
