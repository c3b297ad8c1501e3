"""The scores that a run on a table stores for its net and its baselines, as they are printed."""

from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

BASELINE_NAMES = {"constant": "Constant", "linear": "Linear model", "trees": "Gradient boosting"}
HEADERS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "nll": "Log loss",
    "r2": "R²",
    "rmse": "RMSE",
}


def beside_baselines(table: Mapping[str, Any]) -> str:
    """From the entry `table` of a record's details."""
    metrics = [name for name in HEADERS if name in table["net"]]
    models = {"This net": table["net"]}
    models |= {label: table["baselines"].get(key, {}) for key, label in BASELINE_NAMES.items()}
    rows = [[name, *map(scores.get, metrics)] for name, scores in models.items()]
    styles = ["", *(".4g" if name == "rmse" else ".3f" for name in metrics)]
    headers = ["On the test rows", *(HEADERS[name] for name in metrics)]
    return tabulate(rows, headers, floatfmt=styles, missingval="too large")
