"""Kills `cstar-train` at random and repeats it, then compares its results with unbroken ones."""

import argparse
import itertools
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from tabulate import tabulate

from cstar_experiments.errors import RunError, without_traceback
from cstar_experiments.records.record import CHECKPOINTS, HISTORY, finished_runs, run_folders
from cstar_experiments.records.weights import WEIGHTS
from cstar_experiments.training.run import RERUN

CELL = (
    "dataset=custom dataset.path=../../points.npz algebra=matrix submodels=2 width=8 depth=3 "
    "batch_size=4 dropout=0.1 val_size=40 keep_best=true checkpoint_seconds=0"
)
LONG, SHORT = "steps=120 curve_points=40", "steps=24 curve_points=8"
COMMANDS = {
    "single run": f"{CELL} {LONG} wandb.mode=offline",
    "forced rerun": f"{CELL} {LONG} wandb.mode=disabled force=true",
    "search": f"-m {CELL} {SHORT} wandb.mode=disabled protocol=fair init=standard seed=0,1 "
    "search.wide=false",
    "sweep": f"-m {CELL} {SHORT} wandb.mode=disabled seed=0,1,2,3,4,5",
}
#: A terminal sends Ctrl-C to the whole group. The others go to the command alone, or to all.
BLOWS = {
    "Ctrl-C": [(os.killpg, signal.SIGINT)],
    "SIGTERM": [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM)],
    "SIGKILL": [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGKILL)],
}
MOMENTS = ("start-up", "training", "checkpoint")
#: The most kills that one command takes before it may finish.
CHAIN = 12
#: How long a command may take to finish, and its processes to end after a kill.
RUN_SECONDS, END_SECONDS = 300, 60
#: Marks a command's processes, including those that leave its group.
MARK = "CSTAR_SOAK_FOLDER"


class Kill(NamedTuple):
    command: str
    blow: str
    moment: str


class Attempt:
    """One start of a command, in `folder`."""

    def __init__(self, command: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._log = folder, folder / f"{len([*folder.glob('*.log')])}.log"
        marked = {MARK: str(folder), "XDG_CACHE_HOME": str(folder.parents[1] / "cache")}
        words = [sys.executable, "-m", "cstar_experiments.train", *COMMANDS[command].split()]
        self.began = time.time()
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                words,
                cwd=folder,
                env=os.environ | marked,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def written(self, pattern: str) -> bool:
        """Whether this attempt has written such a file in a run's folder."""
        with suppress(OSError):
            paths = (self._folder.glob(f"runs/*/{inner}{pattern}") for inner in ("", f"{RERUN}/"))
            return any(path.stat().st_mtime > self.began for path in itertools.chain(*paths))
        return False

    def wait_for(self, happened: Callable[[], object]) -> None:
        while self.process.poll() is None and not happened():
            if time.time() > self.began + RUN_SECONDS:
                self.fail("it hangs")
            time.sleep(0.02)

    def check_end(self, killed: bool) -> None:
        self.wait_for(lambda: killed)
        deadline = time.monotonic() + END_SECONDS
        while (left := self._processes()) and time.monotonic() < deadline:
            time.sleep(0.1)
        output = self._log.read_text()
        if left:
            self.fail(f"it left {[' '.join(process.cmdline()) for process in left]}")
        if self.process.wait() and not killed:
            self.fail(f"it exited with {self.process.returncode}")
        # Python itself prints one for a Ctrl-C that comes before a process's first line of ours.
        if re.search(r", in (main|job)\n" if killed else "Traceback", output):
            self.fail("it printed a traceback")

    def fail(self, what: str) -> None:
        for process in self._processes():
            with suppress(psutil.Error):
                process.kill()
        raise RunError(f"{self._log}: {what}")

    def _processes(self) -> list[psutil.Process]:
        everyone = psutil.process_iter(["environ"])
        return [p for p in everyone if (p.info["environ"] or {}).get(MARK) == str(self._folder)]


class Soak:
    def __init__(self, root: Path, seed: int, minutes: float) -> None:
        self._root, self._seed, self._deadline = root, seed, time.monotonic() + 60 * minutes
        self._start_up: dict[str, float] = {}
        self.kills: list[Kill] = []
        self.faults: list[str] = []
        self.compared = 0
        rng = np.random.default_rng(seed)
        np.savez(root / "points.npz", x=rng.random((300, 4, 4)), y=np.arange(300) % 2)

    def unbroken(self, command: str) -> None:
        attempt = Attempt(command, self._root / command / "unbroken")
        attempt.wait_for(lambda: attempt.written(HISTORY))
        self._start_up[command] = time.time() - attempt.began
        attempt.check_end(killed=False)

    def chain(self, command: str, number: int, wanted: int) -> None:
        """Kills the command `wanted` times, from the start again if it finishes too soon."""
        rng = random.Random(f"{self._seed} {number}")
        folder, unbroken = self._root / command / str(number), self._root / command / "unbroken"
        try:
            while wanted and time.monotonic() < self._deadline:
                if "force=true" in COMMANDS[command]:
                    shutil.copytree(unbroken / "runs", folder / "runs")
                while wanted and self._killed(command, folder, rng):
                    wanted -= 1
                if not wanted:
                    Attempt(command, folder).check_end(killed=False)
                found, expected = stored(folder / "runs"), stored(unbroken / "runs")
                if not expected or found != expected:
                    raise RunError(f"{folder}: its results differ from {unbroken}'s")
                self.compared += len(found)
                shutil.rmtree(folder)
        except RunError as error:
            self.faults.append(str(error))
            print(error, file=sys.stderr)
        print(f"{len(self.kills)} kills, {len(self.faults)} faults", file=sys.stderr, flush=True)

    def _killed(self, command: str, folder: Path, rng: random.Random) -> bool:
        """False if the command finished first."""
        kill = Kill(command, rng.choice([*BLOWS]), rng.choice(MOMENTS))
        (send, number), share = rng.choice(BLOWS[kill.blow]), rng.random()
        attempt = Attempt(command, folder)
        if kill.moment == "start-up":
            until = attempt.began + share * self._start_up[command]
            attempt.wait_for(lambda: time.time() > until or attempt.written(HISTORY))
        elif kill.moment == "training":
            attempt.wait_for(lambda: attempt.written(HISTORY))
            until = time.time() + 2 * share
            attempt.wait_for(lambda: time.time() > until)
        else:
            attempt.wait_for(lambda: attempt.written(f"{CHECKPOINTS}/*.orbax-checkpoint-tmp*"))
        if killed := attempt.process.poll() is None:
            send(attempt.process.pid, number)
            self.kills.append(kill)
        attempt.check_end(killed)
        return killed


def stored(runs: Path) -> dict[str, Any]:
    """All that a finished run holds but for its times. An unfinished one is None."""
    found: dict[str, Any] = dict.fromkeys(folder.name for folder in run_folders(runs))
    for record in finished_runs(runs):
        weights = record.folder / WEIGHTS
        arrays = {k: v.tobytes() for k, v in np.load(weights).items()} if weights.exists() else {}
        parts = record.config, record.metrics, record.details, record.history(), arrays
        found[record.folder.name] = parts
    return found


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the signals and their moments")
    parser.add_argument("--commands", nargs="+", choices=[*COMMANDS], default=[*COMMANDS])
    parser.add_argument("--jobs", type=int, default=2, help="commands at a time")
    parser.add_argument("--minutes", type=float, default=180, help="then it fails")
    given = parser.parse_args(argv)
    if min(given.kills, given.jobs) < 1:
        parser.error("--kills and --jobs must be positive")
    # A background job inherits an ignored Ctrl-C, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    root = Path(tempfile.mkdtemp(prefix="cstar-soak-"))
    soak, names = Soak(root, given.seed, given.minutes), given.commands
    chains = len(names) * -(-given.kills // (CHAIN * len(names)))
    sizes = [len(part) for part in np.array_split(range(given.kills), chains)]
    pool = ThreadPoolExecutor(given.jobs)
    try:
        list(pool.map(soak.unbroken, names))
        list(pool.map(soak.chain, names * chains, range(chains), sizes))
    finally:
        pool.shutdown(cancel_futures=True)
    counts = Counter((kill.command, part) for kill in soak.kills for part in kill[1:])
    rows = [[name, *(counts[name, part] for part in (*BLOWS, *MOMENTS))] for name in names]
    print(tabulate(rows, ["kills", *BLOWS, *MOMENTS]))
    print(f"{len(soak.kills)} kills. {soak.compared} runs equal the unbroken ones bit for bit.")
    if soak.faults or len(soak.kills) < given.kills:
        raise RunError("\n".join(soak.faults) or f"{given.minutes:g} minutes were not enough.")
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
