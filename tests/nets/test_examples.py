"""The example models, small and for a few steps."""

import os
import runpy
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from support.paths import ROOT

EXAMPLES = ROOT / "examples"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [("quaternion_resnet", {"widths": (3, 4)}), ("hypercomplex_transformer", {"depth": 1})],
)
def test_an_example_is_short_and_learns(name, sizes):
    path = EXAMPLES / f"{name}.py"
    assert len(path.read_text("utf-8").splitlines()) < 80
    assert runpy.run_path(str(path))["main"](steps=60, **sizes) > 0.7  # Chance is 0.1.


@pytest.mark.slow
def test_the_complex_and_the_real_lstm_are_of_one_size_and_learn():
    found = runpy.run_path(str(EXAMPLES / "radio_lstm.py"))["main"](steps=150)
    (ours, our_accuracy), (theirs, their_accuracy) = found["complex"], found["real"]
    assert ours == pytest.approx(theirs, rel=0.03)
    assert min(our_accuracy, their_accuracy) > 0.4  # Chance is 0.25.


@pytest.mark.slow
def test_two_processes_reach_the_weights_of_one(tmp_path):
    script = str(EXAMPLES / "data_parallel.py")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_COORDINATOR_BIND_ADDRESS": address}
    processes = [
        subprocess.Popen([sys.executable, script, n, "2", address], cwd=tmp_path, env=environment)
        for n in "01"
    ]
    try:
        alone = jax.tree.leaves(runpy.run_path(script)["main"]())
        assert [process.wait(180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    for found, wanted in zip(np.load(tmp_path / "weights.npz").values(), alone, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
