"""Runs `on_two_devices.py`, which takes every layer through each of JAX's transformations."""

import os
import subprocess
import sys

import pytest
from support.paths import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("share", ["values_and_gradients", "not values_and_gradients"])
def test_every_layer_on_two_devices(share):
    """In two shares, which two workers can take at once."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-k", share]
    done = subprocess.run(
        [*command, "tests/layers/on_two_devices.py"],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
