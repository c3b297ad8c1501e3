"""Sets the defaults for tables beside a linear model and gradient boosting, over several splits.

The defaults were chosen on the suite `choose`. The suite `check` played no part in that.
"""

import argparse
import time
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler

from cstar_experiments.config.arguments import set_environment

GROUP = "site"
#: Generated tables are tested on so many further rows, or on a fifth if they have groups.
TEST_ROWS = 3000


class Data(NamedTuple):
    x: pd.DataFrame
    y: np.ndarray
    test_rows: float = 0.2


def linear_truth(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    weights = rng.normal(size=x.shape[1])
    return x @ weights / np.linalg.norm(weights)


def wavy_truth(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    return np.sin(2 * x[:, 0]) + 0.7 * x[:, 1] * x[:, 2] + 0.4 * x[:, 3]


def kinked_truth(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    return abs(x[:, 0] - x[:, 1]) + (x[:, 2] > 0.5) * x[:, 3] + 0.4 * x[:, 4] - 1


def no_truth(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    return np.zeros(len(x))


def generated(
    truth: Callable[..., np.ndarray],
    rows: int,
    inputs: int,
    noise: float,
    rng: np.random.Generator,
    above: float | None = None,
) -> Data:
    """Values; or with `above`, whether they exceed it."""
    x = rng.normal(size=(rows + TEST_ROWS, inputs))
    y = truth(rng, x) + noise * rng.normal(size=len(x))
    return Data(pd.DataFrame(x).add_prefix("x"), y if above is None else y > above, TEST_ROWS)


def grouped(
    truth: Callable[..., np.ndarray],
    groups: int,
    sizes: tuple[int, int],
    noise: float,
    rng: np.random.Generator,
    slopes: float = 0.0,
    above: float | None = None,
) -> Data:
    """Each group has an intercept of its own, and with `slopes` a slope on the first input."""
    owners = np.repeat(np.arange(groups), rng.integers(sizes[0], sizes[1] + 1, groups))
    x = rng.normal(size=(len(owners), 6))
    own = rng.normal(size=(2, groups))[:, owners]
    y = truth(rng, x) + 0.6 * own[0] + slopes * own[1] * x[:, 0] + noise * rng.normal(size=len(x))
    frame = pd.DataFrame(x).add_prefix("x").assign(**{GROUP: [f"g{n}" for n in owners]})
    return Data(frame, y if above is None else y > above)


def bundled(name: str, rng: np.random.Generator) -> Data:
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return Data(pd.DataFrame(x).add_prefix("x"), y)


SUITES: dict[str, dict[str, Callable[..., Data]]] = {
    "choose": {
        "coin flips, 200 rows": partial(generated, no_truth, 200, 10, 1.0, above=0),
        "noise, 200 rows": partial(generated, no_truth, 200, 10, 1.0),
        "linear values, 120 rows of 30": partial(generated, linear_truth, 120, 30, 0.7),
        "linear values, 100 rows": partial(generated, linear_truth, 100, 10, 1.0),
        "linear classes, 300 rows": partial(generated, linear_truth, 300, 20, 1.0, above=0),
        "wavy values, 200 rows": partial(generated, wavy_truth, 200, 6, 0.5),
        "wavy classes, 1,000 rows": partial(generated, wavy_truth, 1000, 10, 0.5, above=0.5),
        "wavy values, 3,000 rows": partial(generated, wavy_truth, 3000, 20, 0.5),
        "wavy values, 100,000 rows": partial(generated, wavy_truth, 100_000, 20, 0.5),
        "60 small groups, linear": partial(grouped, linear_truth, 60, (3, 20), 1.0),
        "60 small groups, wavy": partial(grouped, wavy_truth, 60, (5, 40), 0.5),
        "8 groups with slopes": partial(grouped, linear_truth, 8, (30, 300), 0.7, slopes=0.8),
        "wine": partial(bundled, "wine"),
        "diabetes": partial(bundled, "diabetes"),
    },
    "check": {
        "coin flips, 300 rows": partial(generated, no_truth, 300, 6, 1.0, above=0),
        "noise, 150 rows": partial(generated, no_truth, 150, 12, 1.0),
        "linear values, 150 rows of 25": partial(generated, linear_truth, 150, 25, 0.8),
        "linear values, 2,000 rows": partial(generated, linear_truth, 2000, 15, 1.5),
        "linear classes, 100 rows": partial(generated, linear_truth, 100, 8, 0.7, above=0),
        "imbalanced classes, 1,000 rows": partial(generated, linear_truth, 1000, 8, 0.7, above=1.8),
        "kinked values, 500 rows": partial(generated, kinked_truth, 500, 8, 0.5),
        "kinked classes, 5,000 rows": partial(generated, kinked_truth, 5000, 12, 0.4, above=0),
        "100 groups of 2 to 30, linear": partial(grouped, linear_truth, 100, (2, 30), 1.2),
        "100 groups of 2 to 30, classes": partial(grouped, linear_truth, 100, (2, 30), 1, above=0),
        "100 groups of 2 to 30, kinked": partial(grouped, kinked_truth, 100, (2, 30), 0.6),
        "20 groups with slopes": partial(grouped, linear_truth, 20, (20, 150), 0.8, slopes=0.7),
        "iris": partial(bundled, "iris"),
        "breast cancer": partial(bundled, "breast_cancer"),
        "digits": partial(bundled, "digits"),
    },
}


def scores(data: Data, split: int, overrides: list[str]) -> Iterator[float]:
    """Ours, the linear model's and boosting's accuracy or R². The latter two get an indicator for
    each group, and all rows that are not tested."""
    from cstar_experiments.estimators import SubmodelClassifier, SubmodelRegressor

    rows = np.arange(len(data.y))
    train, test = train_test_split(rows, test_size=data.test_rows, random_state=split)
    group = GROUP if GROUP in data.x else None
    if group:
        test = test[data.x[group].iloc[test].isin(data.x[group].iloc[train])]
    numbers = data.x.select_dtypes("number")
    plain = StandardScaler().fit(numbers.iloc[train]).transform(numbers)
    if group:
        plain = np.hstack([plain, pd.get_dummies(data.x[group])])
    penalties = np.logspace(-2, 3, 11)
    models: list[Any]
    if data.y.dtype.kind == "f":
        models = [SubmodelRegressor, RidgeCV(penalties), HistGradientBoostingRegressor()]
    else:
        logistic = LogisticRegression(max_iter=1000)
        search = GridSearchCV(logistic, {"C": 1 / penalties}, scoring="neg_log_loss")
        models = [SubmodelClassifier, search, HistGradientBoostingClassifier()]
    ours = models[0](group, overrides=overrides, random_state=split)
    yield ours.fit(data.x.iloc[train], data.y[train]).score(data.x.iloc[test], data.y[test])
    for rival in models[1:]:
        fitted = getattr(rival.fit(plain[train], data.y[train]), "best_estimator_", rival)
        yield fitted.score(plain[test], data.y[test])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("overrides", nargs="*", help="key=value, for our net")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--only", default="", help="tables whose names hold this")
    arguments = parser.parse_intermixed_args()
    set_environment()
    print("| table | ours | linear | boosting | ours − linear | seconds |\n" + "| --- " * 6 + "|")
    for name, make in SUITES[arguments.suite].items():
        if arguments.only in name:
            began, found = time.monotonic(), []
            for split in range(arguments.splits):
                data = make(np.random.default_rng([zlib.crc32(name.encode()), split]))
                found.append(list(scores(data, split, arguments.overrides)))
            ours, linear, boosting = np.mean(found, axis=0)
            seconds = (time.monotonic() - began) / arguments.splits
            row = f"{ours:.3f} | {linear:.3f} | {boosting:.3f} | {ours - linear:+.3f}"
            print(f"| {name} | {row} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
