"""The ways to train: `cstar-train`, for one cell or with `-m` a grid of them, and `run`."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cstar_experiments import allocator
from cstar_experiments.errors import InputError, without_traceback
from cstar_experiments.training.signals import exit_on, repeat_swallowed_stops, stopping_at_once

if TYPE_CHECKING:
    from cstar_experiments.records.record import Record


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"
    os.environ.update({**allocator.JAX_SETTING, **os.environ})
    # Importing JAX makes a million objects that all stay, and every collection would walk them.
    gc.disable()
    with stopping_at_once():
        import hydra

        from cstar_experiments.config.arguments import (
            CONFIGS,
            MULTIRUN,
            explained,
            prepared,
            set_environment,
        )
        from cstar_experiments.sweeps.forking import start_server

        set_environment()
        # A program that passes its own arguments may go on to other sweeps, with other settings.
        if argv is None and {*MULTIRUN} & {*sys.argv}:
            start_server(sys.argv[1:])
        from cstar_experiments.sweeps.job import job

    repeat_swallowed_stops()
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGTERM, exit_on)
    with explained():
        sys.argv[1:] = prepared(sys.argv[1:] if argv is None else argv)
        hydra.main(CONFIGS, "config", version_base="1.3")(job)()


def run(*overrides: str, config_dir: str | Path | None = None) -> "Record":
    """Trains the cell that `cstar-train` would, unless it has finished, and returns its record.

    Args:
        overrides: One `key=value` each.
        config_dir: A folder with config groups of your own, as for `--config-dir`.

    Raises:
        InputError: For a setting or a file that has to be corrected.
        RunError: If training could not finish.
    """
    from cstar_experiments.config.arguments import explained, set_environment

    set_environment()  # JAX reads it on import.
    from cstar_experiments.config.compose import compose
    from cstar_experiments.config.runs import single_run
    from cstar_experiments.sweeps.job import executed
    from cstar_experiments.training import compile_cache

    compile_cache.follow_environment()
    with explained():
        cell = single_run(compose(*overrides, config_dir=config_dir))
    if cell.options.dry_run:
        raise InputError("A dry run has no record to return. Use cstar-train for one.")
    return executed(cell)


if __name__ == "__main__":
    main()
