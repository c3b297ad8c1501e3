"""Neural networks whose weights are elements of an algebra, and the experiments that test them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cstar_experiments.inference.loading import load
    from cstar_experiments.records.frames import read_runs
    from cstar_experiments.train import run

__all__ = ["load", "read_runs", "run"]
#: Imported on first use, so that the algebras and layers need neither Hydra nor pandas.
_HOMES = {"load": "inference.loading", "read_runs": "records.frames", "run": "train"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
