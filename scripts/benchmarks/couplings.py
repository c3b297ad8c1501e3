"""Hubs beside the paper's net, and how each coupling's cost grows with the sub-models."""

import json

from benchmarks.harness import Row, Side
from benchmarks.submodels import table1
from benchmarks.training import steps

SHARING = ("experiment=sharing", "dataset=custom", "images=50", "shift=none")


def sharing(coupling: str, d: int) -> Side:
    """In the graph, each sub-model has four neighbours."""
    edges = [[j, (j + reach) % d] for j in range(d) for reach in (1, 7)]
    graph = [f"coupling.edges={json.dumps(edges)}"] if coupling == "graph" else []
    overrides = *SHARING, f"coupling={coupling}", f"submodels={d}", *graph
    return steps(f"{d:,} sub-models", *overrides, count=4, images=60_000)


ROWS = [
    Row(
        "hub-40",
        "Table 1 step through hubs, d = 40",
        steps("hubs", *table1(40, "coupling=hub"), count=8, images=60_000),
        steps("coupling=dense", *table1(40), images=60_000),
        25,
    ),
    *(
        Row(
            f"growth-{name}",
            f"{name} step, 100 sub-models",
            sharing(name, 100),
            sharing(name, 1000),
        )
        for name in ("ring", "graph", "mixture", "hub", "trunk", "fedavg")
    ),
]
