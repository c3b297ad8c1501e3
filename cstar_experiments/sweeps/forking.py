"""Starting a sweep's workers in no time, as forks of a server that has done their imports.

The server starts with the command, so it imports while the command itself imports and plans.
"""

import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from multiprocessing import forkserver

from cstar_experiments import temporary

#: By these, NumPy's libraries choose their numbers of threads.
NUMPY_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
#: tqdm reads this, when it is imported, as the default of `disable`.
NO_BARS = "TQDM_DISABLE"
#: A sweep with one of these arguments has no use for a server.
WITHOUT_WORKERS = {"hydra/launcher=basic", "hydra/launcher=slurm", "hydra/sweeper=optuna"}


def start_server(arguments: Sequence[str]) -> None:
    """Has joblib fork its workers from now on, for a sweep with these arguments on Linux's CPUs.

    Elsewhere they start as new processes: forking is unsafe on macOS, and untried with a GPU.
    """
    if WITHOUT_WORKERS & {*arguments} or sys.platform != "linux" or find_spec("jax_plugins"):
        return
    forkserver.set_forkserver_preload(["cstar_experiments.sweeps.preloaded"])
    # A process that forks must have no threads, and NumPy would start some on import.
    variables = dict.fromkeys(NUMPY_THREADS, "1") | {NO_BARS: "1"}
    # Left alone, the server would look for modules in the working folder first.
    variables |= {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        with temporary.environment(variables):
            forkserver.ensure_running()
    except OSError:  # The path of its socket, under TMPDIR, may be too long.
        return

    from joblib.externals.loky.backend.context import set_start_method

    set_start_method("forkserver")
