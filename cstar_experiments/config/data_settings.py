"""The settings that the data and the coupling decide, so that a record holds what is trained.

The config files refer to `derived.KEY` for these. So a value that a user types, or puts in a file
of their own, replaces the reference and is never overruled.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from omegaconf import open_dict, read_write

from cstar_experiments.config.keys import hints, validated, values_of
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.loading import is_official, load_examples
from cstar_experiments.data.labelled.stored_runs import in_places
from cstar_experiments.errors import InputError
from cstar_experiments.records.weights import run_folder
from cstar_experiments.tasks.classification import Classification
from cstar_experiments.tasks.labelled_task import LabelledTask, stored_run
from cstar_experiments.tasks.packed_images import PackedImages

#: These come with a package, and so have no files for a path to replace.
_WITHOUT_FILES = ("digits", "photos", "simple_chairs")


def follow_data(cfg: Any, kind: type, data_dir: Path) -> Sequence[str]:
    """Sets `derived`, the data's name, and `loss` where the usual one is for classes.

    Returns the names of the data's groups, in the order of their sub-models.
    """
    has_path, groups = bool(cfg.dataset.get("path")), list[str]()
    is_coupled = isinstance(cfg.get("coupling"), Mapping) and "_target_" in cfg.coupling
    with read_write(cfg), open_dict(cfg):
        # The calibration was fitted to the paper's data and net. Elsewhere it is a handicap.
        if (has_path or is_coupled) and not cfg.get("init_from") and "_target_" not in cfg.model:
            cfg.derived.init = "standard"
        if not has_path or cfg.dataset.get("parts"):
            return groups
        usual = data_dir / str(cfg.dataset.get("name"))
        is_named_right = Path(str(cfg.dataset.path)).expanduser().resolve() == usual.resolve()
        # The task reports bad data, unless it is a subclass that reads the data in its own way.
        with suppress(InputError):
            if dataset := _labelled_dataset(cfg, kind):
                is_named_right |= is_official(dataset, data_dir)
                groups = _follow_examples(cfg, kind, dataset, data_dir)
        if _is_borrowed(cfg, is_named_right):
            cfg.dataset.name = "custom"
    return groups


def _labelled_dataset(cfg: Any, kind: type) -> LabelledDataset | None:
    if not issubclass(kind, LabelledTask):
        return None
    node = values_of(cfg, kind.settings_type)["dataset"]
    node["path"] = Path(str(node["path"])).expanduser()
    return validated(hints(kind.settings_type)["dataset"], node)


def _follow_examples(cfg: Any, kind: type, dataset: LabelledDataset, data_dir: Path) -> list[str]:
    examples = load_examples(dataset, data_dir)
    if issubclass(kind, PackedImages) and cfg.get("loss") is None and not examples.classes:
        cfg.loss = "squared"
    if not (issubclass(kind, Classification) and examples.groups):
        return []
    cfg.derived.submodels = len(examples.groups)
    source = stored_run(run_folder(str(cfg.init_from))) if cfg.get("init_from") else None
    return in_places(examples.groups, source.details.get("groups", ()) if source else ())[0]


def _is_borrowed(cfg: Any, is_named_right: bool) -> bool:
    """Whether the data would go by the name of one of our sets, which nobody asked for."""
    name = cfg.dataset.get("name")
    if name in _WITHOUT_FILES or cfg.dataset.get("target"):
        return True
    is_ours = (files("cstar_experiments.conf") / "dataset" / f"{name}.yaml").is_file()
    return is_ours and not (is_named_right or cfg.derived.get("dataset_is_typed"))
