"""However a run is stopped, repeating the command ends where an unbroken run would."""

import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support.cells import TASKS
from support.paths import ROOT
from support.processes import saved_step, started, wait_for

#: The loop is the same for all tasks, which test_training_keys.py resumes one by one.
KILLED = {
    "adam": "experiment=table1",
    "best": "experiment=sensitivity bias=per_input width=4 protocol=fair lr=0.1",
    "study": "experiment=image2d submodels=2 optimizer=adamw schedule=cosine dropout=0.1",
}
KILLS = 3
#: A checkpoint follows each point of the curve, so most of the time is spent writing them.
PACE = ("scale=smoke", "steps=80", "curve_points=40")
TINY = ("experiment=table1", *PACE)


def writing(runs):
    return any(not path.name.isdigit() for path in runs.glob("*/checkpoints/*"))


def assert_resumes_to_the_unbroken_result(cstar, *arguments):
    step = saved_step(cstar.runs)
    (resumed,) = cstar.train(*arguments)
    assert f"Resuming at step {step} of" in cstar.errors()
    cstar.runs.rename("resumed")
    folder = Path("resumed") / resumed.folder.name
    (unbroken,) = cstar.train(*arguments)
    assert (resumed.metrics, resumed.details) == (unbroken.metrics, unbroken.details)
    for path in [unbroken.folder / "history.jsonl", *unbroken.folder.glob("pictures/*")]:
        assert (folder / path.relative_to(unbroken.folder)).read_bytes() == path.read_bytes()
    np.testing.assert_equal(*(dict(np.load(f / "weights.npz")) for f in (folder, unbroken.folder)))
    assert not (folder / "checkpoints").exists()


def test_every_task_is_listed():
    """`GroupedTable` needs a file, and has the parts of `Classification`."""
    configs = (ROOT / "conf").rglob("*.yaml")
    named = [re.findall(r"(?m)^task: .*\.(\w+)", path.read_text("utf-8")) for path in configs]
    assert {name for names in named for name in names} == {*TASKS, "GroupedTable"}


@pytest.mark.slow
@pytest.mark.parametrize("name", KILLED)
def test_kills_at_random_moments(cstar, name):
    arguments, rng = (*KILLED[name].split(), *PACE), random.Random(name)
    for kill in range(KILLS):
        with started(cstar, *arguments) as process:
            if kill == 0:
                wait_for(lambda: writing(cstar.runs), process)
            time.sleep(rng.uniform(0, 0.1 if kill else 0.005))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert "1 interrupted" in cstar.report("status")
    assert_resumes_to_the_unbroken_result(cstar, *arguments)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_request_to_stop_saves_first(cstar, number):
    arguments = "experiment=table1", "scale=smoke", "steps=8000", "curve_points=40"
    # Tests that run in the background ignore SIGINT, and a process would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process = cstar.start(*arguments)
    wait_for(lambda: any(p.stat().st_size for p in cstar.runs.glob("*/history.jsonl")), process)
    process.send_signal(signal.SIGSTOP)  # Or the run may end while the report is made.
    status = cstar.report("status")
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    assert "1 running" in status
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 128 + number and "Traceback" not in output
    assert saved_step(cstar.runs) >= 200
    assert_resumes_to_the_unbroken_result(cstar, *arguments)


@pytest.mark.slow
@pytest.mark.parametrize("checkpoint_seconds", [0, 300])
def test_a_full_disk_harms_no_record(cstar, checkpoint_seconds):
    (record,) = cstar.train(*TINY)
    kept = {p: p.read_bytes() for p in record.folder.iterdir() if p.is_file()}
    del kept[record.folder / "paths.json"]  # It lists the modules that other tests imported here.
    process = cstar.start(
        *TINY,
        "force=true",
        f"checkpoint_seconds={checkpoint_seconds}",
        under=("sh", "-c", 'ulimit -f 20; exec "$@"', "sh"),
    )
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 1 and "Error: Cannot write" in output, output
    assert "Traceback" not in output
    assert {path: path.read_bytes() for path in kept} == kept
    assert "1 finished" in cstar.report("status")


FAILING_SAVES = """
import gc, pathlib, resource, sys, jax, optax
from cstar_experiments.errors import RunError
from cstar_experiments.training import checkpoints, stepper

weights = {str(n): jax.random.normal(jax.random.key(n), (300, 100)) for n in range(8)}
one = jax.numpy.array(1)
state = stepper.State(one, one, weights, optax.ScaleByAdamState(one, weights, weights))
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
for _ in range(20):
    try:
        checkpoints.save(pathlib.Path(sys.argv[1]), checkpoints.Progress(state, [], 0.0))
    except RunError:
        print("refused")
    gc.collect()
"""


@pytest.mark.slow
def test_writes_that_fail_together_print_no_traceback(tmp_path):
    """Whether a second write fails before Orbax gives up is a race, hence the many saves."""
    command = [sys.executable, "-c", FAILING_SAVES, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert done.stdout.split() == ["refused"] * 20
    assert "Traceback" not in done.stderr
