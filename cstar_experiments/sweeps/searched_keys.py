"""Which keys a cell's search tries."""

import copy
from typing import Any

from cstar_experiments.config.cells import build_run, search_of
from cstar_experiments.config.keys import is_as_packaged
from cstar_experiments.errors import InputError
from cstar_experiments.settings import REGULARISERS
from cstar_experiments.sweeps.search import Choice


def searched_keys(cfg: Any, used: set[str], typed: set[str]) -> tuple[list[str], list[str]]:
    """The keys to try, and those that the winner's record counts as searched.

    A key that is `typed`, on the command line or in the grid, is in neither; nor is a regulariser
    that a YAML file sets. One that the net lacks is in the second, so that all nets share a table.
    """
    if cfg.search is None:
        return [], []
    search = search_of(cfg)
    tuned = [key for key in Choice._fields if key in used - typed]
    for key in REGULARISERS if search.wide else ():
        values = getattr(search, key)
        if values and key not in typed and is_as_packaged(cfg, key):
            tuned += [key] * (key not in used or _takes(cfg, key, values[0]))
    return [key for key in tuned if key in used], tuned


def _takes(cfg: Any, key: str, value: Any) -> bool:
    """A user's task may not heed the key, or their optimiser's file may have set it."""
    changed = copy.deepcopy(cfg)
    changed[key] = value
    try:
        build_run(changed)
    except InputError:
        return False
    return True
