"""Timing two pieces of work in turn, each in a process of its own.

This module needs the standard library alone, so that a peer can run in another environment.
"""

import importlib
import json
import math
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

#: A sample repeats quick work for about this long.
SAMPLE_SECONDS = 0.3
#: A row takes more than the fewest samples while they fit in this time.
ROW_SECONDS, FEWEST_SAMPLES, MOST_SAMPLES = 20, 3, 15
#: In place of a peer's package: the side runs on the checkout of this one that `--release` names.
RELEASE = "release"


class Timed(NamedTuple):
    #: Does the work once and waits for it. Its first call, which compiles, is timed apart.
    call: Callable[[], object]
    #: The time of a call is multiplied by this: 1/8 if it takes eight steps, say.
    factor: float = 1.0


class Side(NamedTuple):
    """One side of a comparison: the function that sets up its work, and its arguments."""

    label: str
    #: A function at the top level of a module here, and its arguments as JSON values.
    build: Callable[..., Timed]
    arguments: dict[str, Any] = {}
    #: For a peer, the package that it needs.
    peer: str | None = None
    #: Variables that its process starts with.
    environment: dict[str, str] = {}


class Group(NamedTuple):
    """Rows that the table shows as two lines: their ratios' geometric mean, and the worst row."""

    work: str
    mean_target: float
    worst_target: float


class Row(NamedTuple):
    """One comparison: some work, done by our code and by a baseline."""

    #: What `make bench ARGS=NAME` selects it by.
    name: str
    work: str
    ours: Side
    baseline: Side
    #: The least ratio that we aim for, of the baseline's time to ours.
    target: float | None = None
    #: An axis of the plot, "Sub-models" or "Group order", and this row's place along it.
    plot: tuple[str, int] | None = None
    group: Group | None = None


class Measured(NamedTuple):
    first_call: float
    seconds: list[float]
    peak_bytes: int


class Unavailable(Exception):
    """A side's process ended before it was measured."""


def measure(row: Row, peers: str, release: str = "") -> list[Measured]:
    """Our side, then the baseline. `peers` is the Python that has the peers."""
    with _worker(row.ours, peers) as ours:
        firsts = [ours()["seconds"]]
        with _worker(row.baseline, peers, release) as baseline:
            firsts.append(baseline()["seconds"])
            rounds: list[list[dict[str, Any]]] = []
            end = time.monotonic() + ROW_SECONDS
            while len(rounds) < (MOST_SAMPLES if time.monotonic() < end else FEWEST_SAMPLES):
                rounds.append([ours(), baseline()])
    return [
        Measured(first, [sample["seconds"] for sample in samples], samples[-1]["peak"])
        for first, *samples in zip(firsts, *rounds, strict=True)
    ]


@contextmanager
def _worker(side: Side, peers: str, release: str = "") -> Iterator[Callable[[], dict[str, Any]]]:
    job = json.dumps([side.build.__module__, side.build.__name__, side.arguments])
    with subprocess.Popen(
        [sys.executable if side.peer in (None, RELEASE) else peers, "-m", __name__, job],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parents[1],
        env=os.environ
        | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        | side.environment
        | ({"PYTHONPATH": release} if side.peer == RELEASE else {}),
        bufsize=0,
    ) as process:

        def sample() -> dict[str, Any]:
            assert process.stdin and process.stdout
            process.stdin.write(b"\n")
            if not (line := process.stdout.readline()):
                raise Unavailable(f"{side.label} ended with status {process.wait()}")
            return json.loads(line)

        yield sample


def _serve(module: str, function: str, arguments: dict[str, Any]) -> None:
    # Whatever the work prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    call, factor = getattr(importlib.import_module(module), function)(**arguments)
    repeats = 1
    for number, _ in enumerate(sys.stdin):
        began = time.perf_counter()
        for _repeat in range(repeats):
            call()
        seconds = (time.perf_counter() - began) / repeats
        peak = max(
            resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )
        answer = {"seconds": seconds * (factor if number else 1), "peak": peak}
        if number == 0 and seconds < 10:
            began = time.perf_counter()
            call()
            seconds = time.perf_counter() - began
        repeats = math.ceil(SAMPLE_SECONDS / seconds)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
