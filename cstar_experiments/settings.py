"""The typed form of the config keys. The entry point checks values against these annotations."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_cache_path
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field


def _number(value: Any) -> Any:
    if isinstance(value, bool):  # Pydantic would read true as 1.
        raise ValueError("should be a number")
    return value


def _count_or_share(value: float) -> float:
    if value > 1 and value % 1:
        raise ValueError("should be a whole number, or a share below 1")
    return value if value % 1 else int(value)


_NUMBER = BeforeValidator(_number)
Count = Annotated[int, Field(ge=1), _NUMBER]
Natural = Annotated[int, Field(ge=0), _NUMBER]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER]
CountOrShare = Annotated[NonNegative, AfterValidator(_count_or_share)]
Depth = Annotated[int, Field(ge=1, le=100), _NUMBER]
Init = Literal["standard", "calibrated"]


def count_of(size: float, total: int) -> int:
    """The number of items that a `CountOrShare` stands for."""
    return max(1, round(size * total)) if 0 < size < 1 else int(size)


def cache_dir() -> Path:
    return user_cache_path("cstar-experiments")


def default_data_dir() -> Path:
    return Path(os.environ.get("CSTAR_DATA_DIR") or cache_dir() / "data")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What decides a run's result. A task's subclass has one field per config key that it uses.

    Every field but those of type `Path` goes into the run's record and its hash.
    """

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)

    seed: Annotated[int, Field(ge=0, lt=2**31), _NUMBER]
    lr: Positive
    steps: Annotated[int, Field(ge=1, lt=2**31), _NUMBER] | None
    precision: Literal["highest", "default", "bfloat16"]
    curve_points: Count
    #: Whether the result is that of the curve's best validation point, and not of its last.
    keep_best: bool = False


@dataclass(frozen=True, kw_only=True)
class EpochSettings(Settings):
    epochs: Count
    min_steps: Annotated[int, Field(ge=0, lt=2**31), _NUMBER] = 0

    def length(self, per_epoch: int) -> int:
        return self.steps or max(self.epochs * per_epoch, self.min_steps)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    path: Path | None = None

    def location(self, data_dir: Path) -> Path:
        return self.path or data_dir / self.name


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str


@dataclass(frozen=True, kw_only=True)
class Search:
    """What a sweep tries for each cell, on a seed of its own."""

    seed: Annotated[int, Field(ge=0, lt=2**31), _NUMBER]
    init: Annotated[list[Init], Field(min_length=1)]
    lr: Annotated[list[Positive], Field(min_length=1, max_length=100)]


@dataclass(frozen=True, kw_only=True)
class Wandb:
    mode: Literal["offline", "online", "disabled"]
    project: str
    entity: str | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a run is carried out. None of these changes its result."""

    data_dir: Path | None
    runs_dir: Path
    force: bool
    dry_run: bool
    keep_weights: bool
    checkpoint_seconds: NonNegative
    devices: Count
    objective: str | None
    wandb: Wandb
