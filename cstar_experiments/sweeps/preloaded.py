"""What the server of `forking` imports for its workers. No other process imports this module."""

import gc
import signal
import sys
from importlib import import_module
from types import TracebackType

MODULES = (
    "cstar_experiments.sweeps.job",
    "cstar_experiments.sweeps.sweep",
    "hydra_plugins.hydra_joblib_launcher._core",
    "wandb",
)


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Prints why a worker could not start, unless its sweep has stopped in the meantime."""
    pipe_is_closed = isinstance(error, EOFError)
    semaphore_is_gone = isinstance(error, FileNotFoundError) and error.filename is None
    if not (pipe_is_closed or semaphore_is_gone):
        sys.__excepthook__(kind, error, trace)


# If the server died, joblib would take its workers for dead, and kill them while they save. It
# ends by itself once the sweep and the workers have.
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
gc.disable()
for module in MODULES:
    import_module(module)
gc.freeze()
sys.excepthook = _report
