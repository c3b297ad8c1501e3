"""What the server of `forking` imports for its workers. No other process imports this module."""

import gc
import signal
from importlib import import_module

MODULES = (
    "cstar_experiments.sweeps.job",
    "cstar_experiments.sweeps.sweep",
    "hydra_plugins.hydra_joblib_launcher._core",
    "wandb",
)

# If the server died, joblib would take its workers for dead, and kill them while they save. It
# ends by itself once the sweep and the workers have.
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
gc.disable()
for module in MODULES:
    import_module(module)
gc.freeze()
