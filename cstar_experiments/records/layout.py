"""The types in a stored record. A task's own settings and details may be anything."""

import math
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

Seconds = Annotated[float, Field(ge=0, le=1e12)]


def _defined(score: float) -> float:
    if math.isnan(score):
        raise ValueError("a score is never NaN")
    return score


class _Config(TypedDict):
    experiment: str | int | float
    seed: int
    protocol: NotRequired[str]
    scale: NotRequired[str]
    search: NotRequired[dict[str, Any]]
    implied: NotRequired[list[str]]


@with_config(ConfigDict(extra="forbid"))
class _Metric(TypedDict):
    split: Literal["train", "val", "test"]
    better: Literal["higher", "lower"]


class _Source(TypedDict):
    name: str
    place: str


class _Provenance(TypedDict, total=False):
    device: str
    task: str
    algebra: dict[str, Any]
    source: _Source
    data: dict[str, Any]
    marks: dict[str, Any]
    names: dict[str, Any]
    revision: int
    declared: dict[str, _Metric]
    validation: list[str]
    step_seconds: Seconds | None
    seconds: Seconds


class _Record(TypedDict):
    config: _Config
    metrics: Annotated[dict[str, Annotated[float, AfterValidator(_defined)]], Field(min_length=1)]
    provenance: _Provenance
    details: NotRequired[dict[str, Any]]
    notes: NotRequired[list[str]]


_LAYOUT = TypeAdapter(_Record)


def check_layout(stored: Any) -> None:
    """Raises a ValueError that names the first wrong entry."""
    try:
        _LAYOUT.validate_python(stored, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
