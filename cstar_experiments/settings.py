"""The typed form of the config keys. The entry point checks values against these annotations."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_cache_path
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo

from cstar_experiments.errors import InputError


def _number(value: Any) -> Any:
    if isinstance(value, bool):  # Pydantic would read true as 1.
        raise ValueError("should be a number")
    return value


def _count_or_share(value: float) -> float:
    if value > 1 and value % 1:
        raise ValueError("should be a whole number, or a share below 1")
    return value if value % 1 else int(value)


def _chosen_file(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str):
        override = f"- override /{info.field_name}: {value}"
        raise ValueError(f"is a config group. In a YAML file, write `{override}` under defaults")
    return value


_NUMBER = BeforeValidator(_number)
#: What the chosen file of a config group holds.
GroupFile = Annotated[dict[str, Any], BeforeValidator(_chosen_file)]
Count = Annotated[int, Field(ge=1, lt=2**31), _NUMBER]
Natural = Annotated[int, Field(ge=0, lt=2**31), _NUMBER]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER]
CountOrShare = Annotated[NonNegative, AfterValidator(_count_or_share)]
Depth = Annotated[int, Field(ge=1, le=100), _NUMBER]
Init = Literal["standard", "calibrated"]
Nonlinearity = Literal["leaky_relu", "relu", "tanh", "gelu", "silu", "elu", "sigmoid", "softplus"]
#: The losses of a task whose targets are values, and of one whose targets are classes.
ValueLoss = Literal["squared", "huber"]
ClassLoss = Literal["squared", "huber", "cross_entropy"]
Schedule = Literal["constant", "linear", "cosine"]
DropRate = Annotated[NonNegative, Field(lt=1)]
Augment = Annotated[
    tuple[Literal["flip", "shift", "rotate"], ...],
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
    AfterValidator(lambda names: tuple(sorted(set(names)))),
]
#: What conf/optimizer/adam.yaml composes to.
ADAM = {"_target_": "optax.scale_by_adam", "b1": 0.9, "b2": 0.999, "eps": 1e-8, "name": "adam"}
#: What conf/coupling/dense.yaml composes to.
DENSE = {"name": "dense"}
#: The settings that a user's model is given, if it has fields of these names.
MODEL_KEYS = ("algebra", "width", "depth", "nonlinearity", "dropout")
#: What a wide search tries besides `init` and `lr`, in its order.
REGULARISERS = ("schedule", "input_dropout", "dropout", "weight_decay", "penalty")


def added(earlier: Any) -> Any:
    """Declares a key that is newer than some runs, with the value that they had in effect.

    That value is the default, and a run hash leaves it out, so those runs keep their hashes. Where
    it depends on other settings, `earlier` is a function of the settings.
    """
    default = None if callable(earlier) else earlier
    return field(default_factory=lambda: default, metadata={"earlier": earlier})


def earlier_values(settings: Any) -> dict[str, Any]:
    """For each of a dataclass's keys that is declared by `added`, its earlier value."""
    values = {f.name: f.metadata["earlier"] for f in fields(settings) if "earlier" in f.metadata}
    return {key: value(settings) if callable(value) else value for key, value in values.items()}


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

    Every field but those of type `Path` goes into the run's record and its hash. A key that is
    null in the config takes its field's default.
    """

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)

    seed: Annotated[int, Field(ge=0, lt=2**31), _NUMBER]
    lr: Positive
    steps: Annotated[int, Field(ge=1, lt=2**31), _NUMBER] | None
    precision: Literal["highest", "default", "bfloat16"]
    curve_points: Count
    #: Whether the result is that of the curve's best validation point, and not of its last.
    keep_best: bool = False

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        """The keys that have no effect, given the others."""
        return set()


@dataclass(frozen=True, kw_only=True)
class NetSettings(Settings):
    """The keys of a net's hidden units."""

    nonlinearity: Nonlinearity = added("leaky_relu")
    dropout: DropRate = added(0.0)

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        idle = super().idle(config)
        if config.get("nonlinearity") not in (None, "leaky_relu"):
            idle.add("slope")
        if config.get("depth") == 1:  # There are no hidden units.
            idle |= {"nonlinearity", "dropout"}
        return idle


@dataclass(frozen=True, kw_only=True)
class EpochSettings(Settings):
    epochs: Count
    min_steps: Annotated[int, Field(ge=0, lt=2**31), _NUMBER] = 0

    def length(self, per_epoch: int) -> int:
        """The run's steps, given those of one epoch."""
        steps = self.steps or max(self.epochs * per_epoch, self.min_steps)
        if steps >= 2**31:
            raise InputError(f"epochs is {self.epochs}, which makes more than 2³¹ steps.")
        return steps


@dataclass(frozen=True, kw_only=True)
class Training:
    """The keys that the loop applies to every task. They too decide a run's result."""

    #: An Optax transformation, as its YAML file describes it.
    optimizer: GroupFile = added(ADAM)
    weight_decay: NonNegative = added(0.0)
    #: Zero clips nothing.
    clip_norm: NonNegative = added(0.0)
    #: None is the task's own.
    schedule: Schedule | None = added(None)
    warmup_steps: Natural = added(0)
    #: A finished run, whose weights take the place of the initial ones.
    init_from: Path | None = added(None)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    path: Path | None = None

    def location(self, data_dir: Path) -> Path:
        return self.path or data_dir / self.name


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str
    #: For a user's model, its class with the arguments that its YAML file gives.
    build: Callable[..., Any] | None = None

    def takes(self, key: str) -> bool:
        """Whether the run's value of one of `MODEL_KEYS` reaches the model."""
        build: Any = self.build
        if build is None:
            return True
        return key in inspect.signature(build).parameters and key not in build.keywords


@dataclass(frozen=True, kw_only=True)
class Search:
    """What a sweep tries for each cell, on a seed of its own."""

    seed: Annotated[int, Field(ge=0, lt=2**31), _NUMBER]
    init: Annotated[list[Init], Field(min_length=1)]
    lr: Annotated[list[Positive], Field(min_length=1, max_length=100)]
    #: Whether it goes on to the keys below, in stages. Each lists values to try besides the cell's.
    wide: bool = False
    schedule: tuple[Schedule, ...] = ()
    input_dropout: tuple[DropRate, ...] = ()
    dropout: tuple[DropRate, ...] = ()
    weight_decay: tuple[NonNegative, ...] = ()
    penalty: tuple[NonNegative, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Wandb:
    #: WANDB_MODE may hold W&B's older names.
    mode: Annotated[
        Literal["offline", "online", "disabled"],
        BeforeValidator(lambda mode: {"dryrun": "offline", "run": "online"}.get(str(mode), mode)),
    ]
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
