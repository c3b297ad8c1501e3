"""A damaged file, a dead process or a wrong device costs one run at most, and says so."""

import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest
from filelock import FileLock
from support.commands import composed_run
from support.generated import labelled
from support.paths import ROOT
from support.processes import saved_step, stopped, wait_for
from support.stored import FIXTURE, RUN

from cstar_experiments.memory import free_memory
from cstar_experiments.records.record import is_running
from cstar_experiments.sweeps.plan import Plan

SWEEP = ("-m", *RUN, "algebra=matrix")
LONG = ("-m", *RUN[:3], "algebra=matrix", "curve_points=15", "checkpoint_seconds=0", "steps=30")


@pytest.fixture
def finished(cstar):
    shutil.copytree(FIXTURE / "finished", cstar.runs)
    return next(cstar.runs.iterdir())


@pytest.mark.parametrize(("name", "left"), [("result.json", '{"for'), ("history.jsonl", "")])
def test_a_damaged_run_is_set_aside_and_trained_again(cstar, finished, name, left):
    (before,) = cstar.records()
    (finished / name).write_text(left)
    assert "1 damaged" in cstar.report("status") and not cstar.records()
    (after,) = cstar.train(*SWEEP, "seed=0")
    (aside,) = finished.glob("damaged-*")
    assert str(aside) in cstar.errors() and (aside / name).read_text() == left
    assert after.metrics["loss"] == pytest.approx(before.metrics["loss"], rel=1e-4)


def test_a_sweep_waits_for_a_run_that_trains_elsewhere(cstar, finished, monkeypatch):
    record = (finished / "result.json").rename("kept.json")
    lock = FileLock(finished / "lock")
    lock.acquire()

    def the_other_finishes(seconds):
        record.rename(finished / "result.json")
        lock.release()

    written = record.stat().st_mtime_ns
    monkeypatch.setattr("cstar_experiments.sweeps.sweep.sleep", the_other_finishes)
    assert len(cstar.train(*SWEEP, "seed=0,1")) == 2 and "Waiting for 1" in cstar.output()
    assert (finished / "result.json").stat().st_mtime_ns == written


def test_data_that_changes_during_a_sweep_is_an_error(cstar, monkeypatch):
    def save(seed):
        np.savez("own.npz", **dict(zip("xy", labelled(100, seed, (3, 3)), strict=True)))

    save(0)
    monkeypatch.setattr(Plan, "summary", lambda plan: save(1))
    keys = *SWEEP, "seed=0", "dataset.path=own.npz", "batch_size=4"
    assert "The data or the code changed" in cstar.fails(cstar.train, *keys)


def test_paths_count_from_where_the_command_was_typed(cstar):
    assert len(cstar.train(*SWEEP, "seed=0", "hydra.job.chdir=true")) == 1
    assert not list(cstar.runs.glob(".sweeps/**/result.json"))


def test_a_forced_run_that_is_stopped_resumes(cstar, finished):
    stopped(composed_run(*RUN, "force=true", "checkpoint_seconds=0", "wandb.mode=disabled"), 20)
    cstar.train(*RUN, "force=true")
    assert "Resuming at step" in cstar.errors()


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("experiment=algebras algebra=real algebra.field=complex precision=bfloat16", "imaginary"),
        ("experiment=table1 dataset.resolution=40000", "Lower dataset.resolution"),
        ("experiment=image2d resolution=4096 submodels=1000", "Lower resolution"),
        ("experiment=table5 resolution=4096 turntable_frames=360", "Lower resolution"),
    ],
)
def test_what_would_go_wrong_is_refused_first(cstar, typed, words):
    assert words in cstar.refused("scale=smoke", *typed.split())


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used"),
    [
        ("0::/slurm/job/step", "slurm/job", "memory.max", "anon"),
        ("4:memory:/job", "memory/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_jobs_memory_limit_counts(tmp_path, line, folder, limit, used):
    files = {"proc/self/cgroup": f"1:cpu:/\n{line}\n", f"sys/fs/cgroup/{folder}/{limit}": "5000\n"}
    files[f"sys/fs/cgroup/{folder}/memory.stat"] = f"file 3000\n{used} 1200\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert free_memory(tmp_path) == 3800


def test_make_passes_its_variables_as_typed():
    def make(*words):
        command = ["make", "-n", "-o", ".venv/installed-dev", "demo", *words]
        unset = {"MAKEFLAGS": "", "MAKEOVERRIDES": ""}
        return subprocess.run(
            command, cwd=ROOT, capture_output=True, text=True, env=os.environ | unset
        )

    printed = make("RUNS=a$b", "SEEDS=range(2)").stdout
    assert "'runs_dir=a$b' 'seed=range(2)'" in printed and "--runs 'a$b'" in printed
    assert "as RUNS=" in make("ARGS=runs_dir=x").stderr


@pytest.mark.slow
def test_a_damaged_compile_cache_is_repaired(cstar, tmp_path):
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled")}
    cstar.start(*RUN, env=env).communicate()
    entries = [*tmp_path.glob("compiled/*-cache")]
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    output = cstar.start(*RUN, "force=true", env=env).communicate()[0]
    largest = max(tmp_path.glob("compiled/*-cache"), key=lambda entry: entry.stat().st_size)
    assert "Error reading" not in output and largest in entries and largest.stat().st_size > 100


@pytest.mark.slow
def test_ctrl_c_while_starting_stops(cstar):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for seconds in (0.5, 1.1, 1.7):
        process = cstar.start(*RUN[:3], "steps=1000000")
        time.sleep(seconds)
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=60)[0]
        assert process.returncode == 130 and "Traceback" not in output, output


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), SystemExit(143)], ids=["Ctrl-C", "SIGTERM"])
def test_a_stop_while_hydra_opens_a_file_stays_a_stop(cstar, monkeypatch, stop):
    """Hydra's clean-up then raises an UnboundLocalError."""
    usual = Path.open

    def interrupted(path, *arguments, **options):
        if sys._getframe(1).f_code.co_name == "_read_config":
            raise stop
        return usual(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", interrupted)
    with pytest.raises(SystemExit) as end:
        cstar.train(*SWEEP, "seed=0,1")
    assert end.value.code == getattr(stop, "code", 130) and not cstar.output()


def test_a_stop_that_a_dependency_wraps_ends_the_sweep(cstar, monkeypatch):
    started = []

    def interrupted(run, alone):
        started.append(run)
        try:
            raise KeyboardInterrupt
        except BaseException as error:
            raise RuntimeError("wrapped") from error

    monkeypatch.setattr("cstar_experiments.sweeps.job.executed", interrupted)
    assert "Failed" not in cstar.fails(cstar.train, *SWEEP, "seed=0,1") and len(started) == 1


@pytest.mark.slow
def test_a_stop_waits_until_orbax_has_read_the_checkpoint(cstar, monkeypatch):
    from orbax.checkpoint import Checkpointer

    stopped(composed_run(*RUN, "checkpoint_seconds=0"), 10)
    usual, read = Checkpointer.restore, []

    def interrupted(*arguments, **options):
        signal.raise_signal(signal.SIGTERM)
        read.append(usual(*arguments, **options))
        return read[0]

    monkeypatch.setattr(Checkpointer, "restore", interrupted)
    with pytest.raises(SystemExit) as end:
        cstar.train(*RUN)
    assert end.value.code == 128 + signal.SIGTERM and read and not cstar.records()


STOPPED_BEFORE_THE_FORK = """
import multiprocessing, signal
from cstar_experiments.sweeps.forking import start_server
from cstar_experiments.training.signals import exit_on

start_server([])
context = multiprocessing.get_context("forkserver")
worker = context.Process(target=id, args=[context.Lock()])
signal.signal(signal.SIGALRM, exit_on)
signal.setitimer(signal.ITIMER_REAL, 0.2)
worker.start()  # It waits for the server's imports.
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or bool(find_spec("jax_plugins")), reason="No forks")
def test_a_worker_that_starts_after_its_sweep_has_stopped_says_nothing():
    command = [sys.executable, "-c", STOPPED_BEFORE_THE_FORK]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (128 + signal.SIGALRM, "")


@pytest.mark.slow
def test_a_job_that_asked_for_a_gpu_does_not_train_on_a_cpu(cstar):
    launcher = "hydra/launcher=submitit_local", "hydra.launcher.gpus_per_node=1"
    env = os.environ | {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "0"}
    output = cstar.start(*SWEEP, "seed=0", *launcher, env=env).communicate(timeout=120)[0]
    assert "Unset JAX_PLATFORMS" in output and not cstar.records()


def trainer(process, runs):
    """One of the sweep's processes that holds a run's lock."""
    wait_for(lambda: saved_step(runs), process)
    for child in psutil.Process(process.pid).children(recursive=True):
        if any(file.path.endswith("/lock") for file in child.open_files()):
            return child


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["auto", "submitit_local"])
def test_a_killed_job_stops_no_other(cstar, launcher):
    process = cstar.start(*LONG, "seed=0,1", f"hydra/launcher={launcher}")
    trainer(process, cstar.runs).kill()
    output = process.communicate(timeout=300)[0]
    resumed = launcher == "auto"
    assert process.returncode == (not resumed) and "Traceback" not in output, output
    assert len(cstar.records()) == 1 + resumed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGTERM)]
)
def test_workers_save_and_end_when_their_sweep_is_killed(cstar, send, number):
    keys = (
        "steps=100000000",
        "curve_points=100000",
        "hydra/launcher=joblib",
        "hydra.launcher.n_jobs=2",
    )
    process = cstar.start(
        "-m", *RUN[:3], "algebra=matrix", "seed=0,1", *keys, start_new_session=True
    )
    wait_for(
        lambda: sum(p.stat().st_size > 0 for p in cstar.runs.glob("*/history.jsonl")) == 2, process
    )
    children = psutil.Process(process.pid).children()
    forks = [fork for child in children for fork in child.children()]
    send(process.pid, number)
    process.communicate(timeout=120)  # The workers hold its output open.
    assert len(list(cstar.runs.glob("*/checkpoints/[0-9]*"))) == 2
    assert not any(map(is_running, cstar.runs.iterdir()))
    assert len(forks) == (2 if sys.platform == "linux" and not find_spec("jax_plugins") else 0)
