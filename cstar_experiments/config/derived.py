"""The settings that the data and the coupling decide, so that a record holds what is trained.

A derived value fills a key that is null, and the config files refer to it as `derived.KEY`. So a
value that a user types, or puts in a file of their own, is never overruled.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cstar_experiments.config.arguments import group_files
from cstar_experiments.config.compose import Composed
from cstar_experiments.config.values import hints, validated, values_of
from cstar_experiments.data.labelled.loading import is_official, load_examples
from cstar_experiments.data.labelled.stored_runs import aligned_names
from cstar_experiments.errors import InputError
from cstar_experiments.records.record import read_record
from cstar_experiments.records.weights import run_folder
from cstar_experiments.tasks.parts.labelled import LabelledSettings
from cstar_experiments.tasks.parts.models import coupling_class

#: These come with a package, and so have no files for a path to replace.
_WITHOUT_FILES = ("digits", "photos", "simple_chairs")


def with_derived(composed: Composed, data_dir: Path) -> tuple[Composed, Sequence[str]]:
    """The config with its derived values, and the data's groups in the order of their sub-models.

    It reads a labelled data set at `dataset.path`, and no other data.
    """
    cfg, settings_type = composed.config, composed.task_class.settings_type
    path, raw = cfg.dataset.get("path"), dict(composed.raw)
    derived: dict[str, Any] = {}
    groups: Sequence[str] = ()
    # The calibration was fitted to the paper's data and net. Elsewhere it is a handicap.
    is_papers = not path and coupling_class(cfg) is None
    if not is_papers and not cfg.get("init_from") and "_target_" not in cfg.model:
        derived["init"] = "standard"
    if path and not cfg.dataset.get("parts"):
        path, name = Path(str(path)).expanduser(), cfg.dataset.get("name")
        is_named_right = path.resolve() == (data_dir / str(name)).resolve()
        if issubclass(settings_type, LabelledSettings):
            # The task reports bad data, unless it is a subclass that reads the data its own way.
            with suppress(InputError):
                node = values_of(cfg, settings_type)["dataset"] | {"path": path}
                dataset = validated(hints(settings_type)["dataset"], node)
                examples = load_examples(dataset, data_dir)
                derived |= settings_type.derived_from(examples)
                groups = _in_source_order(examples.groups, cfg.get("init_from"))
                is_named_right |= is_official(dataset, data_dir)
        if _borrows_a_name(composed, is_named_right):
            raw["dataset"] = raw["dataset"] | {"name": "custom"}
    raw |= {key: value for key, value in derived.items() if key in raw and raw[key] is None}
    raw["derived"] = derived
    return (composed if raw == composed.raw else replace(composed, raw=raw)), groups


def _in_source_order(groups: Sequence[str], init_from: Any) -> Sequence[str]:
    """A warm start keeps each group at the sub-model that it had."""
    if not (groups and init_from):
        return groups
    return aligned_names(groups, read_record(run_folder(str(init_from))).details.get("groups", ()))[
        0
    ]


def _borrows_a_name(composed: Composed, is_named_right: bool) -> bool:
    """Whether the data would go by the name of one of our sets, which nobody asked for."""
    dataset = composed.config.dataset
    if dataset.get("name") in _WITHOUT_FILES or dataset.get("target"):
        return True
    is_typed = not composed.typed.isdisjoint({"dataset", "dataset.name"})
    return dataset.get("name") in group_files("dataset") and not (is_named_right or is_typed)
