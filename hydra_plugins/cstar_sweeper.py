"""The sweeper of `cstar-train -m`. Every Hydra program imports this file, so it stays light."""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class CstarSweeper(Sweeper):
    """Runs an experiment's grid: checks every cell, skips finished ones, starts with cheap ones."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._parts = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> Any:
        from cstar_experiments.sweeps.sweep import sweep

        return sweep(*self._parts, arguments)


class OptunaSweeper(CstarSweeper):
    """Lets Optuna pick each trial. It reads its keys from the config that `setup` is given."""

    def __init__(self, **keys: Any) -> None:
        pass

    def sweep(self, arguments: list[str]) -> Any:
        from cstar_experiments.sweeps.study import study

        return study(*self._parts, arguments)
