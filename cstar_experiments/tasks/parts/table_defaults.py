"""The default settings for a user's table, which follow its size.

They were chosen on the tables of `scripts/table_suite.py`, and docs/tables.md lists them. An
experiment's file takes one by referring to `derived.table.KEY`.
"""

import math
from typing import Any

import numpy as np

from cstar_experiments.data.labelled.examples import Examples

#: With fewer rows, none are held out for validation.
FEWEST_VALIDATED = 25
#: About how many rows a step takes from all groups together.
ROWS_PER_STEP = 512
#: The steps of a run on 1,000 rows. They grow with the root of the rows.
STEPS = 800
#: The least weight decay, times the rows. So it acts as a fixed Gaussian prior on the weights.
DECAY = 3


def table_defaults(examples: Examples, loss_terms: int) -> dict[str, Any]:
    """`loss_terms` is the number of mean losses whose sum the weight decay has to balance."""
    rows = examples.sizes["train"]
    is_validated = rows >= FEWEST_VALIDATED + len(examples.classes) + 2 * len(examples.groups)
    defaults: dict[str, Any] = {
        "linear_base": True,
        "depth": 3,
        "penalty": 0.0,
        "lr": 1e-2,
        "schedule": "cosine",
        "weight_decay": float(f"{max(DECAY, loss_terms) / rows:.2g}"),
        "val_size": 0.15 if is_validated else 0,
        "keep_best": is_validated or "val" in examples.sizes,
        "curve_points": 25,
    }
    if examples.classes:
        defaults |= {"loss": "cross_entropy", "best_by": "nll"}
    if examples.owners is None:
        defaults["partition"], batch_size, largest = "shared", 64, rows
    else:
        sizes = np.bincount(examples.owners[:rows])
        defaults["group_weights"] = "rows"
        batch_size, largest = int(np.clip(ROWS_PER_STEP // len(sizes), 4, 64)), int(sizes.max())
    # About 0.7 of the rows are trained on. An epoch is one pass over the largest group.
    per_epoch = max(1, int(0.7 * largest) // batch_size)
    steps = STEPS * math.sqrt(max(rows / 1000, 0.25))
    return defaults | {"batch_size": batch_size, "epochs": math.ceil(steps / per_epoch)}
