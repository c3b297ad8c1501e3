"""The `dataset.*` keys of labelled data."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cstar_experiments.data.scaling import ScalingName
from cstar_experiments.settings import Count, Dataset, added

#: The keys that apply only to tables.
TABLE_KEYS = (
    "target",
    "group",
    "ignore",
    "categorical",
    "decimal",
    "encoding",
    "missing",
    "columns",
)
#: The keys that apply to tables and to arrays.
ARRAY_KEYS = ("predict", "shape", "channels", "keep", "scaling")


def _name(value: Any) -> Any:
    """Hydra reads a column's name such as 2024 as a number, and the mark null as None."""
    if value is None:
        return "null"
    return str(value) if isinstance(value, int | float) else value


Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[
    tuple[Name, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]


@dataclass(frozen=True, kw_only=True)
class LabelledDataset(Dataset):
    """conf/dataset/keys/labelled.yaml says what each key means."""

    resolution: Count | None = None
    target: Name | None = added(None)
    group: Name | None = added(None)
    ignore: Names | None = added(None)
    categorical: Names | None = added(None)
    predict: Literal["classes", "values"] | None = added(None)
    shape: Annotated[tuple[Count, ...], Field(min_length=2, max_length=3)] | None = added(None)
    channels: Literal["first", "last"] | None = added(None)
    decimal: Literal["point", "comma"] | None = added(None)
    encoding: str | None = added(None)
    missing: Names | None = added(None)
    columns: Names | None = added(None)
    keep: Names | None = added(None)
    scaling: ScalingName | None = added(None)


#: For a format that holds classified pictures with their channels last, and nothing else.
PICTURES = LabelledDataset(name="custom", predict="classes", channels="last")
