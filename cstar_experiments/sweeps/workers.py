"""joblib's worker processes: their threads or GPUs, and saving when the sweep is stopped."""

import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import psutil
from filelock import BaseFileLock, FileLock, Timeout
from joblib.externals.loky import get_reusable_executor

from cstar_experiments import temporary
from cstar_experiments.records.record import is_running
from cstar_experiments.sweeps.forking import NO_BARS, NUMPY_THREADS
from cstar_experiments.training.signals import exit_on

#: Names a folder with one file per worker's share of the GPUs, called after their numbers.
SLOTS = "CSTAR_GPU_SLOTS"
#: XLA reads the first when it opens the CPU.
THREADS = ("PJRT_NPROC", *NUMPY_THREADS)
STOPS = (signal.SIGINT, signal.SIGTERM)
SAVE_SECONDS = 120
#: A worker holds it while it has a job.
_BUSY = threading.Lock()


@contextmanager
def pool(folders: Sequence[Path]) -> Iterator[None]:
    """Surrounds the launch of the runs in `folders`, in the sweep's own process."""

    def stop(number: int, frame: object) -> None:
        # joblib kills its workers as soon as this process starts to exit.
        busy = [folder for folder in folders if is_running(folder)]
        signal.signal(number, exit_on)
        for worker in multiprocessing.active_children():
            with suppress(OSError):
                os.kill(worker.pid or 0, signal.SIGTERM)
        deadline = time.monotonic() + SAVE_SECONDS
        while (busy := list(filter(is_running, busy))) and time.monotonic() < deadline:
            time.sleep(0.1)
        exit_on(number, frame)

    handlers = {number: signal.signal(number, stop) for number in STOPS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def threads(count: int) -> AbstractContextManager[None]:
    """Limits the workers that start within."""
    return temporary.environment(dict.fromkeys(THREADS, str(count)))


def without_bars() -> AbstractContextManager[None]:
    """The workers that start within leave the progress bar to the sweep."""
    return temporary.environment({NO_BARS: "1"})


def say(line: str, file: TextIO | None = None) -> None:
    """Prints at once. In a worker on a terminal, the line takes the place of the sweep's bar."""
    file = file or sys.stdout
    erase_line = "\r\x1b[K" if NO_BARS in os.environ and file.isatty() else ""
    print(f"{erase_line}{line}\n", end="", file=file, flush=True)


def end_all() -> None:
    """Frees the memory of the idle workers."""
    get_reusable_executor(reuse=True).shutdown()


def start_up() -> dict[str, Any]:
    """The arguments with which `joblib.Parallel` prepares each worker of this process's sweep."""
    limits = {name: os.environ[name] for name in THREADS if name in os.environ}
    return {"initializer": _start_worker, "initargs": (os.getpid(), limits)}


@contextmanager
def gpu_slots(gpus: int, each: int, workers: int) -> Iterator[int]:
    """Offers the GPUs to the workers that start within, and gives their number."""
    with tempfile.TemporaryDirectory() as slots, temporary.environment({SLOTS: slots}):
        yield offer_gpus(Path(slots), gpus, each, workers)


@contextmanager
def in_worker() -> Iterator[None]:
    """Surrounds one job. Does nothing outside a worker process."""
    if multiprocessing.parent_process() is None:
        yield
        return
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    for number in STOPS:
        signal.signal(number, exit_on)
    try:
        with _BUSY:
            yield
    finally:
        _ignore_stops()


def _start_worker(sweep: int, thread_limits: dict[str, str]) -> None:
    """If the process `sweep` is killed, this worker saves its job, if it has one, and ends."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(sweep)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        if not _BUSY.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGTERM)
            _BUSY.acquire(timeout=SAVE_SECONDS)
        os._exit(128 + signal.SIGTERM)

    _ignore_stops()
    # A fork has the variables and the random state of its server.
    os.environ.update(thread_limits)
    np.random.seed()
    threading.Thread(target=watch, daemon=True).start()
    gc.disable()  # Until JAX is imported, as in `cstar-train`.
    if SLOTS in os.environ:
        claim_gpus(Path(os.environ[SLOTS]))


def _ignore_stops() -> None:
    """If an idle worker died, joblib would kill the others while they save."""
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)


def offer_gpus(slots: Path, gpus: int, each: int, workers: int) -> int:
    """Makes one slot per worker, or per `each` GPUs if `workers` is negative; returns how many."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    numbers = visible.split(",") if visible else [str(number) for number in range(gpus)]
    shares = [numbers[start : start + each] for start in range(0, gpus - each + 1, each)]
    count = workers if workers > 0 else len(shares)
    for slot, share in zip(range(count), cycle(shares)):
        (slots / f"{slot}.gpus").write_text(",".join(share))
    return count


@cache
def claim_gpus(slots: Path) -> BaseFileLock:
    """Takes a free slot for the life of this process. It must come before JAX's first use."""
    for slot in cycle(sorted(slots.glob("*.gpus"))):
        with suppress(Timeout):
            lock = FileLock(slot.with_suffix(".lock"))
            lock.acquire(timeout=0.1)
            os.environ["CUDA_VISIBLE_DEVICES"] = slot.read_text()
            return lock
    raise FileNotFoundError(f"{slots} offers no GPU.")
