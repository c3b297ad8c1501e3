"""A run's copy in W&B. The record is the truth, so nothing that fails here stops a run."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cstar_experiments.records.identity import flatten
from cstar_experiments.settings import Wandb

PATIENCE_SECONDS = 15
_NAMED: set[str] = set()


class Mirror:
    """One W&B run per cell, grouped by experiment, with a cell's seeds under one job type."""

    def __init__(self, target: Wandb, folder: Path, config: Mapping[str, Any]) -> None:
        self._target, self._folder, self._config = target, folder, config
        self._run: Any = None

    def open(self, name: str, cell: str, run_id: str) -> None:
        if self._target.mode == "disabled" or not _may_log():
            return
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        run_id = os.environ.get("WANDB_RUN_ID", run_id)
        # Offline, W&B cannot resume. The loop logs the whole curve again, into a fresh copy.
        shutil.rmtree(self._folder / "wandb", ignore_errors=True)
        modes: list[Any] = ["online", "offline"] if self._target.mode == "online" else ["offline"]
        for mode in modes:
            fallback = "; logging offline" if mode == "online" else ""
            with _warning(f"W&B is not available{fallback}"):
                self._run = wandb.init(
                    project=self._target.project,
                    entity=self._target.entity,
                    dir=self._folder,
                    # An attempt that has timed out still holds its id.
                    id=run_id if mode == self._target.mode else f"{run_id}-offline",
                    name=os.environ.get("WANDB_NAME", name),
                    group=os.environ.get("WANDB_RUN_GROUP", self._config["experiment"]),
                    job_type=os.environ.get("WANDB_JOB_TYPE", cell),
                    config=flatten(self._config, implied=True),
                    mode=mode,
                    resume="allow" if mode == "online" else None,
                    reinit="create_new",
                    settings=wandb.Settings(
                        silent=True,
                        console="off",
                        init_timeout=PATIENCE_SECONDS,
                        login_timeout=PATIENCE_SECONDS,
                        finish_timeout=4 * PATIENCE_SECONDS,
                        x_disable_stats=mode == "offline",
                        x_disable_meta=mode == "offline",
                        x_save_requirements=False,
                        disable_git=True,
                    ),
                )
                return

    def log(self, point: Mapping[str, Any]) -> None:
        """Of a resumed run's points, the client drops those that the server has."""
        if self._run is not None:
            with _warning("W&B lost a point"):
                self._run.log(self._values(point), step=point["step"], commit=True)

    def summarise(self, results: Mapping[str, Any]) -> None:
        """Final scores go under `final/`, apart from the curve's scores on fewer items."""
        if self._run is not None:
            with _warning("W&B lost the final metrics"):
                self._run.log({f"final/{k}": v for k, v in self._values(results).items()})

    def close(self, failed: bool) -> None:
        if self._run is not None:
            with _warning("W&B did not finish"):
                self._run.finish(exit_code=int(failed))

    def _values(self, point: Mapping[str, Any]) -> dict[str, Any]:
        import wandb

        def picture(place: str) -> Any:
            path = str(self._folder / place)
            return wandb.Video(path, format="gif") if place.endswith("gif") else wandb.Image(path)

        return {k: picture(v) if isinstance(v, str) else v for k, v in point.items()}


def _may_log() -> bool:
    """WANDB_RUN_ID, which a W&B agent sets, names one run: the first of this process."""
    if (named := os.environ.get("WANDB_RUN_ID")) in _NAMED:
        print(f"Warning: WANDB_RUN_ID={named} is taken, so W&B misses this run.", file=sys.stderr)
        return False
    _NAMED.update(filter(None, [named]))
    return True


@contextmanager
def _warning(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"Warning: {what} ({error}). The run's record is not affected.", file=sys.stderr)
