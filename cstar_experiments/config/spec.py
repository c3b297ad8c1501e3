"""A run's spec: its config, resolved and checked once. Nothing after it sees Hydra.

The data and the coupling decide some settings. Such a derived value fills a key that is null, and
the config files refer to it as `derived.KEY`. So a value that a user gives is never overruled.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cstar_experiments.algebras.matrices import MAX_SIZE
from cstar_experiments.config.arguments import group_files
from cstar_experiments.config.components import algebra_record, settings_from
from cstar_experiments.config.compose import Composed
from cstar_experiments.config.keys import CHOICES
from cstar_experiments.config.own_files import cloud_defaults, function_defaults
from cstar_experiments.config.tables import default_coupling, defaults_for
from cstar_experiments.config.values import hints, names, validated, values_of
from cstar_experiments.data.edge_lists import numbered_edges, read_edges
from cstar_experiments.data.labelled.examples import Examples
from cstar_experiments.data.labelled.loading import is_official, load_examples
from cstar_experiments.data.labelled.stored_runs import aligned_names
from cstar_experiments.errors import InputError
from cstar_experiments.records.record import read_record
from cstar_experiments.records.weights import run_folder
from cstar_experiments.settings import Options, Search, Training, default_data_dir
from cstar_experiments.tasks.parts.clouds import CloudSettings
from cstar_experiments.tasks.parts.function_data import FunctionMapSettings
from cstar_experiments.tasks.parts.labelled import LabelledSettings
from cstar_experiments.tasks.parts.models import coupling_class
from cstar_experiments.training.task import Task

#: These come with a package, and so have no files for a path to replace.
_WITHOUT_FILES = ("digits", "photos", "simple_chairs")


@dataclass(frozen=True, kw_only=True)
class Spec:
    """All that a command asks of one run."""

    #: The `experiment`, `protocol` and `scale`.
    choices: Mapping[str, str]
    #: The task's class, and its path as the config spells it.
    task_class: type[Task]
    task_path: str
    #: The task's keys, the loop's, and those that leave the result as it is.
    settings: Any
    training: Training
    options: Options
    data_dir: Path
    #: What a sweep tries for the cell; whether this run is one of those trials; and for a winner,
    #: the keys that the search chose.
    search: Search | None
    trial: bool
    tuned: tuple[str, ...]
    #: The keys that were typed, and the top-level keys that the run reads.
    typed: frozenset[str]
    used: frozenset[str]
    #: The task's keys as plain values, in which an algebra or a model is still a `_target_`.
    nodes: Mapping[str, Any]
    #: What the record says of the algebra, if the task has one.
    algebra: Mapping[str, Any] | None


@dataclass
class _Searching:
    """Puts `search.` before the key that an error names."""

    search: Search | None


def resolve(composed: Composed, examples: Examples | None = None) -> Spec:
    """Raises `InputError` for a value that is of the wrong type or out of range.

    `examples` is data in memory, which takes the place of that at `dataset.path`.
    """
    kind, options = composed.task_class, _options(composed.config)
    data_dir = (options.data_dir or default_data_dir()).expanduser()
    composed, groups = _with_derived(composed, data_dir, examples)
    cfg, raw_algebra = composed.config, composed.raw.get("algebra")
    nodes = _nodes(cfg, kind, groups)
    settings = settings_from(kind, nodes, raw_algebra)
    algebra = None
    if "algebra" in nodes:
        algebra = algebra_record(cfg.algebra_name, raw_algebra, nodes, settings.algebra)
    return Spec(
        choices={key: cfg[key] for key in CHOICES},
        task_class=kind,
        task_path=cfg.task,
        settings=settings,
        training=_training(cfg, kind),
        options=options,
        data_dir=data_dir,
        search=validated(_Searching, values_of(cfg, _Searching)).search,
        trial=bool(cfg.trial),
        tuned=tuple(cfg.tuned),
        typed=composed.typed,
        used=composed.used,
        nodes=nodes,
        algebra=algebra,
    )


def _options(cfg: Any) -> Options:
    options = validated(Options, values_of(cfg, Options))
    runs_dir = options.runs_dir.expanduser().absolute()
    if runs_dir.exists() and not runs_dir.is_dir():
        raise InputError(f"runs_dir is {runs_dir}, which is not a folder.")
    return replace(options, runs_dir=runs_dir)


def _training(cfg: Any, kind: type[Task]) -> Training:
    """A key that the task declares is the task's to act on, and not the loop's."""
    own = names(kind.settings_type)
    values = {key: value for key, value in values_of(cfg, Training).items() if key not in own}
    training = validated(Training, values)
    if training.init_from is None:
        return training
    return replace(training, init_from=run_folder(training.init_from).absolute())


def _nodes(cfg: Any, kind: type[Task], groups: Sequence[str]) -> dict[str, Any]:
    values = values_of(cfg, kind.settings_type)
    if "model" not in values and "_target_" in cfg.model:
        raise InputError(f"experiment={cfg.experiment} has a net of its own, and takes no model.")
    coupling = values.get("coupling")
    if isinstance(coupling, dict) and {"path", "edges"} <= coupling.keys():
        values["coupling"] = _with_numbered_edges(coupling, groups)
    if cfg.algebra_name == "block_diagonal" and "algebra" in values:
        values["algebra"]["blocks"] = _blocks(values["algebra"]["blocks"], cfg.submodels)
    if (dataset := values.get("dataset")) and dataset.get("path"):
        dataset["path"] = Path(str(dataset["path"])).expanduser()
    if "source_run" in names(kind.settings_type) and cfg.get("init_from"):
        values["source_run"] = run_folder(str(cfg.init_from)).absolute()
    return values


def _with_numbered_edges(graph: Mapping[str, Any], groups: Sequence[str]) -> dict[str, Any]:
    """A graph's node, with the edges of its file or its list as pairs of sub-models' numbers."""
    path, edges = graph["path"], graph["edges"]
    if (path is None) == (edges is None) or not isinstance(edges, list | None):
        raise InputError(
            "A graph needs either coupling.path, a file with an edge on each line, or "
            "coupling.edges, such as [[0,1],[1,2]]."
        )
    if edges is None:
        numbered = read_edges(Path(str(path)).expanduser(), groups)
    else:
        numbered = numbered_edges(((edge, "coupling.edges") for edge in edges), groups)
    return {key: value for key, value in graph.items() if key != "path"} | {"edges": numbered}


def _blocks(blocks: Any, submodels: Any) -> Any:
    """One number stands for equal blocks."""
    if type(blocks) is not int or type(submodels) is not int or not 0 < submodels <= MAX_SIZE:
        return blocks
    if blocks < 1 or submodels % blocks:
        raise InputError(f"blocks is {blocks}, but must divide submodels, which is {submodels}.")
    return [blocks] * (submodels // blocks)


def _with_derived(
    composed: Composed, data_dir: Path, examples: Examples | None
) -> tuple[Composed, Sequence[str]]:
    """The config with its derived values, and the data's groups in the order of their sub-models.

    It reads labelled data, functions or clouds at `dataset.path`, and no other data.
    """
    cfg, settings_type = composed.config, composed.task_class.settings_type
    path, raw = cfg.dataset.get("path"), dict(composed.raw)
    derived: dict[str, Any] = {}
    groups: Sequence[str] = ()
    # The calibration was fitted to the paper's data and net. Elsewhere it is a handicap.
    is_papers = not (path or examples) and coupling_class(cfg) is None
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
                is_named_right |= is_official(dataset, data_dir)
        if issubclass(settings_type, FunctionMapSettings):
            with suppress(InputError):
                derived["functions"] = function_defaults(composed, path)
        if issubclass(settings_type, CloudSettings):
            with suppress(InputError):
                derived["clouds"] = cloud_defaults(path)
        if _borrows_a_name(composed, is_named_right):
            raw["dataset"] = raw["dataset"] | {"name": "custom"}
    if examples and issubclass(settings_type, LabelledSettings):
        derived |= settings_type.derived_from(examples)
        groups = _in_source_order(examples.groups, cfg.get("init_from"))
        derived["table"] = defaults_for(composed, examples)
        if groups and derived["table"] and (coupling := default_coupling(composed)):
            raw["coupling"] = coupling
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
