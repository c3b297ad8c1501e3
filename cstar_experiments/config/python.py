"""`run`: one cell from Python, as in a notebook."""

from pathlib import Path

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from cstar_experiments.config.arguments import CONFIGS, explained, parsed, prepared, set_environment
from cstar_experiments.errors import InputError
from cstar_experiments.records.record import Record


def run(*overrides: str, config_dir: str | Path | None = None) -> Record:
    """Trains the cell that `cstar-train` would, unless it has finished, and returns its record.

    Args:
        overrides: One `key=value` each.
        config_dir: A folder with config groups of your own, as for `--config-dir`.

    Raises:
        InputError: For a setting or a file that has to be corrected.
        RunError: If training could not finish.
    """
    set_environment()
    from cstar_experiments.sweeps.job import checked, executed
    from cstar_experiments.training import compile_cache

    compile_cache.follow_environment()
    with explained():
        cell = checked(*composed(*overrides, config_dir=config_dir))
    if cell.options.dry_run:
        raise InputError("A dry run has no record to return. Use cstar-train for one.")
    return executed(cell)


def composed(*overrides: str, config_dir: str | Path | None = None) -> tuple[DictConfig, list[str]]:
    """The config, and the overrides as Hydra read them."""
    from cstar_experiments.config.cells import complete

    arguments = parsed(prepared(overrides))
    if arguments.multirun:
        raise InputError("run trains one cell. Call it in a loop, or sweep with cstar-train -m.")
    # Hydra's public compose keeps one global state, which the caller's own program may be using.
    places = create_config_search_path(CONFIGS)
    if folder := config_dir or arguments.config_dir:
        if not Path(folder).expanduser().is_dir():
            raise InputError(f"There is no config folder {folder}.")
        place = f"file://{Path(folder).expanduser().absolute()}"
        places.prepend("command-line", place, SearchPathQuery(provider="schema"))
    cfg = ConfigLoaderImpl(places).load_configuration("config", arguments.overrides, RunMode.RUN)
    own = OmegaConf.masked_copy(cfg, [str(key) for key in cfg if key != "hydra"])
    return complete(own, cfg.hydra.runtime, arguments.overrides), arguments.overrides
