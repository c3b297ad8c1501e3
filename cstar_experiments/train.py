"""`cstar-train`: the one Hydra entry point. It runs one cell, or with `-m` a grid of them."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from cstar_experiments.errors import without_traceback
from cstar_experiments.training.signals import exit_on, repeat_swallowed_stops, stopping_at_once


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # Importing JAX makes a million objects that all stay, and every collection would walk them.
    gc.disable()
    with stopping_at_once():
        import hydra

        from cstar_experiments.config.arguments import CONFIGS, explained, prepared, set_environment

        set_environment()
        from cstar_experiments.sweeps.job import job
    repeat_swallowed_stops()
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGTERM, exit_on)
    with explained():
        sys.argv[1:] = prepared(sys.argv[1:] if argv is None else argv)
        hydra.main(CONFIGS, "config", version_base="1.3")(job)()


if __name__ == "__main__":
    main()
