"""One net spread over four simulated devices."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from support.commands import composed_run

from cstar_experiments.training.stepper import Stepper

RUN = ("experiment=table1", "scale=smoke", "submodels=8", "depth=4", "width=6", "lr=1e-3")
FOUR = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}


def shares(algebra):
    """Each device's share of the weights and of Adam's moments, after a step."""
    stepper = Stepper(composed_run(*RUN, f"algebra={algebra}").task, devices=4)
    state = stepper.advance(stepper.start(), 1)
    held = np.zeros(4)
    for leaf in jax.tree.leaves(state):
        for shard in leaf.addressable_shards:
            held[shard.device.id] += shard.data.nbytes
    return (held / sum(leaf.nbytes for leaf in jax.tree.leaves(state))).tolist()


@pytest.mark.slow
def test_each_device_holds_its_share():
    code = (
        "from training.test_sharding import shares; print([shares('matrix'), shares('diagonal')])"
    )
    options = {"env": os.environ | FOUR, "cwd": Path(__file__).parents[1], "check": True}
    printed = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, **options).stdout
    np.testing.assert_allclose(json.loads(printed), 0.25, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("nets", ["", "algebra=matrix coupling=hub,ring init=standard"])
def test_sharded_training_equals_training_on_one_device(cstar, nets):
    sweep = "-m", *RUN, "dataset=mnist", *nets.split()
    process = cstar.start(*sweep, "devices=4", "checkpoint_seconds=0", env=os.environ | FOUR)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, output
    sharded = cstar.records()
    cstar.runs.rename("sharded")
    for ours, single in zip(sharded, cstar.train(*sweep), strict=True):
        assert ours.metrics["loss"] == pytest.approx(single.metrics["loss"], rel=1e-5)
        weights = np.load(Path("sharded") / ours.folder.name / "weights.npz")
        for name, array in np.load(single.folder / "weights.npz").items():
            np.testing.assert_allclose(weights[name], array, atol=1e-5)
    assert len(sharded) == 2
