"""What the sweep's own process shows of runs that train in other processes."""

import json
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from cstar_experiments.records.record import HISTORY, RESULT, STATUS, read_status

WATCH_SECONDS = 5
BAR = "{percentage:3.0f}%|{bar}| {n:.1f} of {total} runs [{elapsed}]"


@contextmanager
def one_bar(folders: Sequence[Path], workers: int) -> Iterator[None]:
    """On a terminal, counts the runs, which start in this order. One that is in training counts
    for the share of its curve that it has scored."""
    before = {folder: _last_end(folder) for folder in folders}
    waiting = list(folders)

    def update() -> None:
        front = waiting[: 4 * workers]
        training = [folder for folder in front if _last_end(folder) == before[folder]]
        waiting[: len(front)] = training
        bar.n = len(folders) - len(waiting) + sum(map(_share_done, training))
        bar.refresh()

    bar = tqdm(total=len(folders), bar_format=BAR, leave=False, disable=None)
    with bar, _repeating(update, seconds=1):
        yield


@contextmanager
def failures_shown(folders: Sequence[Path]) -> Iterator[None]:
    """Reports the failures of jobs whose output goes to a log file, as they happen."""
    known = {folder: _failure(folder) for folder in folders}

    def show() -> None:
        for folder in folders:
            if (failure := _failure(folder)) and failure != known[folder]:
                known[folder] = failure
                print(f"Failed: {folder.name}: {failure[1]}", file=sys.stderr, flush=True)

    with _repeating(show, WATCH_SECONDS):
        yield


def written(path: Path) -> int | None:
    """When a file last changed, or None if there is none."""
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None


def _last_end(folder: Path) -> tuple[int | None, tuple[int | None, str] | None]:
    """Changes when the run finishes or fails."""
    return written(folder / RESULT), _failure(folder)


@contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls it in a thread, and once more at the end."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            action()
        action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _share_done(folder: Path) -> float:
    if not (folder / RESULT).exists():
        with suppress(OSError, ValueError, LookupError):
            last_point = json.loads((folder / HISTORY).read_bytes().splitlines()[-1])
            return last_point["step"] / read_status(folder)["steps"]
    return 0


def _failure(folder: Path) -> tuple[int | None, str] | None:
    error = read_status(folder).get("error")
    return None if error is None else (written(folder / STATUS), error)
