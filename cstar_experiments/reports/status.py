"""Which runs are finished, running, interrupted or failed."""

from collections import Counter
from pathlib import Path

from cstar_experiments.errors import InputError
from cstar_experiments.records import record as records
from cstar_experiments.reports.items import Table

STATES = ("finished", "running", "interrupted", "failed", "damaged")


def status(runs_dir: Path) -> Table:
    """A row for each run folder below `runs_dir`, in the order of `STATES`."""
    rows = [
        (folder.relative_to(runs_dir).as_posix(), *_state(folder))
        for folder in records.run_folders(runs_dir)
    ]
    rows.sort(key=lambda row: STATES.index(row[1]))
    counts = Counter(state for _, state, _ in rows)
    total = ", ".join(f"{count} {state}" for state, count in counts.items()) or "No runs"
    return Table("Runs", ["Run", "State", "Detail"], rows, [f"{total}."])


def _state(folder: Path) -> tuple[str, str]:
    if records.is_running(folder):
        return "running", ""
    try:
        if (folder / records.RESULT).exists():
            records.whole_record(folder)
            return "finished", ""
        stored = records.read_status(folder)
        if "error" in stored:
            return "failed", str(stored["error"])
        saved = [int(p.name) for p in (folder / records.CHECKPOINTS).glob("*") if p.name.isdigit()]
        return "interrupted", f"saved at step {max(saved, default=0)} of {stored['steps']}"
    except (InputError, OSError, ValueError, KeyError, TypeError) as error:
        return "damaged", str(error)
