"""From what a config says of the coupling to what a run's settings hold."""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from cstar_experiments.data.edge_lists import numbered_edges, read_edges
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.settings import DENSE


def name_coupling(cfg: Any, choice: str | None) -> None:
    """Names it after its file. A `choice` that has no file is the value of a task's own key."""
    node = cfg.get("coupling")
    if choice == "auto" and cfg.algebra_name != "matrix":
        del cfg["coupling"]
    elif isinstance(node, DictConfig):
        if choice and "_target_" in node:
            node.setdefault("name", "hub" if choice == "auto" else choice)
    elif choice is not None:
        cfg.coupling = OmegaConf.from_dotlist([f"value={choice}"]).value


def coupling_node(node: Any, groups: Sequence[str]) -> dict[str, Any]:
    """With a graph's edges read and numbered."""
    if not isinstance(node, dict):
        folder = files("cstar_experiments.conf") / "coupling"
        ours = [re.sub(r"\.yaml$", "", file.name) for file in folder.iterdir()]
        if node in ours:
            raise InputError(
                f"In a YAML file, write `- override /coupling: {node}` under defaults."
            )
        raise unknown("coupling", str(node), sorted(ours))
    if "_target_" not in node and node != DENSE:
        raise InputError("This coupling has no _target_. The dense one takes no arguments.")
    if not {"path", "edges"} <= node.keys():
        return node
    path, edges = node.pop("path"), node["edges"]
    if (path is None) == (edges is None) or not isinstance(edges, list | None):
        raise InputError(
            "A graph needs either coupling.path, a file with an edge on each line, or "
            "coupling.edges, such as [[0,1],[1,2]]."
        )
    if edges is None:
        return node | {"edges": read_edges(Path(str(path)).expanduser(), groups)}
    return node | {"edges": numbered_edges(((edge, "coupling.edges") for edge in edges), groups)}
