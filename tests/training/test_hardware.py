"""Planning for a GPU: what follows its memory, what it refuses, and who may open it."""

import json
import os
import subprocess
import sys

import pytest
from support.commands import composed_run
from support.paths import ROOT
from support.stored import RUN

import check_gpu
from cstar_experiments.errors import InputError
from cstar_experiments.training import hardware
from cstar_experiments.training.estimates import check
from cstar_experiments.training.hardware import Hardware

V100 = Hardware("gpu", "V100", 4, 12e9, "7.0", 1e13)


def assume(monkeypatch, **changes):
    monkeypatch.setattr(hardware, "_assumed", [V100._replace(**changes)])


def test_chunks_follow_the_cards_memory(monkeypatch):
    chunks = []
    for memory in (4e9, 8e9, float("inf")):
        assume(monkeypatch, memory=memory)
        chunks.append(
            composed_run(
                "experiment=image2d", "dataset=photos", "submodels=2"
            ).task.parts.model.chunk
        )
    assert chunks[0] < chunks[1] == chunks[2] and chunks[1] < 3 * chunks[0]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("precision=bfloat16", "from Ampere on"),
        ("width=1000 submodels=40", "the V100 has 12.0 GB"),
        ("devices=8 submodels=8", "JAX sees 4"),
    ],
)
def test_what_the_card_cannot_do_is_refused(monkeypatch, typed, words):
    assume(monkeypatch)
    with pytest.raises(InputError, match=words):
        check(composed_run("experiment=table1", "batch_size=4", *typed.split()))


def test_every_experiment_is_compiled_for_a_gpu():
    experiments = {path.stem for path in ROOT.glob("conf/experiment/*.yaml")}
    assert {cell.split()[0] for cell in check_gpu.ON_ONE_CARD} == experiments


#: A plugin that leaves word of each process that opens JAX's devices, and calls the CPU a GPU in
#: the one that is only asked about them.
PLUGIN = f"""
import os, sys, jax
def initialize():
    if jax.config.jax_persistent_cache_enable_xla_caches != "none":
        os._exit(1)  # Workers would share a file of autotuning results.
    if jax.config.jax_platforms != "cpu":
        with open("opened", "a") as file:
            print(os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES"), file=file)
    if sys.argv[0].endswith("hardware.py"):
        print({str(list(V100._replace(devices=2))).replace("'", '"')!r}, flush=True)
        os._exit(0)
"""


@pytest.mark.slow
def test_a_sweep_leaves_the_gpus_to_its_workers(cstar, tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/spy.py").write_text(PLUGIN)
    env = {
        k: v for k, v in os.environ.items() if k not in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES")
    }
    sweep = cstar.start("-m", *RUN, "algebra=matrix", "seed=0,1", "hydra/launcher=joblib", env=env)
    printed = sweep.communicate(timeout=200)[0]
    assert sweep.returncode == 0 and "(V100)" in printed and len(cstar.records()) == 2, printed
    opened = dict(map(str.split, (tmp_path / "opened").read_text().splitlines()))
    assert str(sweep.pid) not in opened and sorted(opened.values()) == ["0", "1", "None"]


@pytest.mark.slow
def test_the_devices_can_be_asked_about_from_outside():
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    asked = subprocess.run([sys.executable, "-m", hardware.__name__], env=env, capture_output=True)
    found = Hardware(*json.loads(asked.stdout))
    assert found[:3] == ("cpu", "cpu", 3) and found.rate > 0
