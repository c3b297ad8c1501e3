"""Small data in the real formats, and the commands as users run them."""

import gc
import os
import sys
from pathlib import Path

from support import shape_checks

shape_checks.install()

import jax
import pytest
from absl import logging
from support.commands import Commands
from support.generated import write_idx_set
from support.tiers import SLOW, THOROUGH

import cstar_experiments as cs

pytest_plugins = ["support.fixtures"]

# The tests mostly compile, which takes less time without LLVM's optimisations, on one thread, and
# with the older code generator where there is one. `XLA_FLAGS= make test` does without all this.
QUICK = ["--xla_backend_optimization_level=0", "--xla_cpu_parallel_codegen_split_count=1"]
QUICK += ["--xla_cpu_use_fusion_emitters=false"] * (jax.__version_info__ < (0, 11))
os.environ.setdefault("XLA_FLAGS", " ".join(QUICK))
# Test workers and the commands that they start may share a GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# A GPU would otherwise round products more coarsely than the oracles allow.
jax.config.update("jax_default_matmul_precision", "highest")
# Hydra's logging set-up closes absl's handler, and with it pytest's stand-in for stderr.
logging.get_absl_handler().python_handler.setStream(sys.__stderr__)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.name.startswith(SLOW + THOROUGH):
            item.add_marker("slow")
        if item.name.startswith(THOROUGH):
            item.add_marker("thorough")


def pytest_collection_finish():
    """Tracing makes many objects, and each full collection would walk all that was imported."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def data_dir(tmp_path_factory) -> Path:
    """Stand-ins for the three MNIST-like sets. Every command reads them unless told otherwise."""
    root = tmp_path_factory.mktemp("data")
    for seed, name in enumerate(("mnist", "kmnist", "fashion_mnist")):
        write_idx_set(root / name, seed)
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ.update(
        CSTAR_DATA_DIR=str(root),
        XDG_CACHE_HOME=str(shared / "cache"),
        WANDB_ERROR_REPORTING="false",
        # A download that no test has set up ends at a closed port of this machine.
        **dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:9"),
        no_proxy="127.0.0.1",
    )
    jax.config.update("jax_compilation_cache_dir", str(shared / "cache/cstar-experiments/compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    return root


@pytest.fixture
def cstar(tmp_path, capsys, monkeypatch) -> Commands:
    monkeypatch.chdir(tmp_path)
    return Commands(tmp_path, capsys)


@pytest.fixture(scope="session")
def shared_run(data_dir):
    """The record for some overrides. All tests share the runs, so none may change them."""
    runs = Path(os.environ["XDG_CACHE_HOME"]).with_name("runs")
    return lambda *overrides: cs.run(*overrides, f"runs_dir={runs}", "wandb.mode=disabled")
