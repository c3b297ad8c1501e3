"""What one process must not take from another, or inherit from its user's environment."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.paths import ROOT

from cstar_experiments.errors import InputError
from cstar_experiments.records.files import replacing
from cstar_experiments.records.newcomers import (
    Newcomer,
    load_newcomer,
    newcomer_file,
    save_newcomer,
)

PACKAGE = ROOT / "cstar_experiments"


def test_of_newcomers_with_one_name_one_is_kept_and_the_others_are_refused(tmp_path):
    run, count = {"params": {"w": np.ones(2)}}, 4
    all_have_the_name = threading.Barrier(count)

    def join(number):
        path = newcomer_file(tmp_path, "same")
        all_have_the_name.wait()
        try:
            save_newcomer(path, run, Newcomer("digits", {"w": np.full(2, number)}, None))
        except InputError as error:
            assert "exists. Choose another name" in str(error)
            return None
        return number

    with ThreadPoolExecutor(count) as pool:
        (winner,) = set(pool.map(join, range(count))) - {None}
    (file,) = (tmp_path / "joined").iterdir()
    assert load_newcomer(file, run)[1]["w"].tolist() == [winner, winner]


def test_two_writers_of_one_output_leave_the_whole_file_of_one(tmp_path):
    path = tmp_path / "answers.csv"
    with replacing(path) as last:
        last.write(b"short")
        with replacing(path) as first:
            first.write(b"a longer answer")
    assert path.read_bytes() == b"short" and list(tmp_path.iterdir()) == [path]


def test_the_package_uses_no_test_tool_and_no_deprecated_sharding():
    for file in PACKAGE.rglob("*.py"):
        text = file.read_text("utf-8")
        assert "unittest" not in text and "SingleDeviceSharding" not in text, file


@pytest.mark.slow
@pytest.mark.parametrize("own_cache", [False, True])
def test_a_program_that_has_used_jax_gets_the_compile_cache_unless_it_has_one(tmp_path, own_cache):
    program = ["import jax"]
    if own_cache:
        program.append("jax.config.update('jax_compilation_cache_dir', 'own')")
        program.append("jax.config.update('jax_persistent_cache_min_compile_time_secs', 0)")
    program += ["jax.numpy.ones(3).sum()", "import cstar_experiments as cs"]
    program.append("cs.run('scale=smoke', 'steps=2', 'wandb.mode=disabled')")
    variables = {k: v for k, v in os.environ.items() if not k.startswith("JAX_COMPILATION")}
    variables["XDG_CACHE_HOME"] = str(tmp_path)
    subprocess.run(
        [sys.executable, "-c", ";".join(program)], cwd=tmp_path, env=variables, check=True
    )
    assert any(tmp_path.glob("own/jit__steps*")) == own_cache
    assert any(tmp_path.glob("cstar-experiments/compiled/jit__steps*")) != own_cache
