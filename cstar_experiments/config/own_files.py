"""The defaults for a user's file of functions or of point clouds, which may be small and noisy."""

from pathlib import Path
from typing import Any

from cstar_experiments.config.compose import Composed
from cstar_experiments.data.clouds.files import read_clouds
from cstar_experiments.data.functions.files import read_pairs
from cstar_experiments.records.record import read_record
from cstar_experiments.records.weights import run_folder

VAL_SHARE = 0.15
#: An epoch has about so many steps, unless a batch would then be larger than the usual one.
EPOCH_STEPS, USUAL_BATCH = 4, 32
#: Each is a chance to stop before the net has fitted the noise.
CURVE_POINTS = 50
#: Clouds train for about the n-body benchmark's 400 epochs, within these numbers of steps.
STEPS_PER_CLOUD, FEWEST_STEPS, MOST_STEPS = 3, 1000, 12000
CLOUD_CURVE_POINTS = 100


def function_defaults(composed: Composed, path: Path) -> dict[str, Any]:
    """The values of `derived.functions`: some functions validate, and their best point is kept."""
    cfg, stored = composed.config, len(read_pairs(path)["train"].inputs)
    train_size = cfg.train_size if isinstance(cfg.train_size, int) else None
    val_size = max(0, min(int(VAL_SHARE * stored), stored - (train_size or 0)))
    if cfg.init_from and not read_record(run_folder(str(cfg.init_from))).config.get("val_size"):
        val_size = 0  # Its source may have trained on any of them.
    if "val_size" in composed.typed and isinstance(cfg.val_size, int):
        val_size = cfg.val_size
    batch_size = (train_size or stored - val_size) // EPOCH_STEPS
    return {
        "val_size": val_size,
        "keep_best": val_size > 0,
        "batch_size": max(1, min(batch_size, USUAL_BATCH)),
        "curve_points": CURVE_POINTS,
    }


def cloud_defaults(path: Path) -> dict[str, Any]:
    """The values of `derived.clouds`: the net is validated before it can overfit a small file."""
    steps = STEPS_PER_CLOUD * len(read_clouds(path))
    return {"steps": max(FEWEST_STEPS, min(steps, MOST_STEPS)), "curve_points": CLOUD_CURVE_POINTS}
