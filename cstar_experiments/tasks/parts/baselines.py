"""The models that a user would try first on a table: a constant, a linear one, and boosted trees.

scikit-learn takes a second to import, so only the functions that fit import it.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import joblib
import numpy as np

#: From rows × inputs, and each row's group, to rows × outputs.
Answer = Callable[[np.ndarray, np.ndarray], np.ndarray]

#: What cross-validation chooses among: the L2 penalties, and the values of a group's indicator.
#: A smaller indicator draws the groups' intercepts closer together.
PENALTIES, INDICATORS = np.logspace(3.5, -2, 12), (0.1, 0.3, 1.0, 3.0)
FOLDS = 5
#: Rows × inputs × outputs: the most that cross-validation reads, the most that a linear model is
#: fitted to, and the most for which trees are boosted at all.
SEARCHED_CELLS, LINEAR_CELLS, BOOSTED_CELLS = 10**5, 3 * 10**8, 3 * 10**7
#: A sample has at least so many rows.
FEWEST_ROWS = 2000
#: scikit-learn's trees take a column of at most so many categories.
MOST_CATEGORIES = 255
#: The probability of a class that a model rules out, so that its logit is finite.
UNLIKELY = 1e-9


@dataclass(frozen=True, eq=False)
class Sample:
    """Encoded rows to fit a model to. Samples with equal contents are equal, as keys of a cache."""

    x: np.ndarray
    #: Each row's class, or rows × outputs in standard units.
    y: np.ndarray
    outputs: int
    #: Each row's group, and the number of groups. Without groups, there is one.
    owners: np.ndarray
    groups: int
    weights: np.ndarray

    @property
    def has_classes(self) -> bool:
        return self.y.ndim == 1

    @property
    def cells(self) -> int:
        return self.x.size * self.outputs

    def at_most(self, cells: int) -> "Sample":
        """A random sample of that size, and the first row of each class."""
        count = max(FEWEST_ROWS, len(self.y) * cells // self.cells)
        if count >= len(self.y):
            return self
        rows = np.random.default_rng(0).choice(len(self.y), count, replace=False)
        if self.has_classes:
            rows = np.union1d(rows, np.unique(self.y, return_index=True)[1])
        x, y, owners, weights = (a[rows] for a in (self.x, self.y, self.owners, self.weights))
        return Sample(x, y, self.outputs, owners, self.groups, weights)

    @cached_property
    def _digest(self) -> str:
        return joblib.hash((self.x, self.y, self.outputs, self.owners, self.groups, self.weights))

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sample) and self._digest == other._digest


class Linear(NamedTuple):
    """An `Answer` with an intercept for each group."""

    #: inputs × outputs.
    kernel: np.ndarray
    #: groups × outputs.
    bias: np.ndarray

    def __call__(self, x: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return x @ self.kernel + self.bias[owners]


def constant(sample: Sample) -> Answer:
    """The mean value, or the logarithms of the classes' shares."""
    if sample.has_classes:
        shares = np.bincount(sample.y, sample.weights, sample.outputs) / sample.weights.sum()
        answer = np.log(np.maximum(shares, UNLIKELY))
    else:
        answer = sample.y.mean(0)
    return lambda x, owners: np.tile(answer, (len(x), 1))


@lru_cache(maxsize=4)
def linear(sample: Sample) -> Linear:
    """Logistic or ridge regression, with penalties that are chosen by cross-validation."""
    from sklearn.exceptions import ConvergenceWarning

    indicators = INDICATORS if sample.groups > 1 else (0.0,)
    search = _logistic_search if sample.has_classes else _ridge_search
    searched, sample = sample.at_most(SEARCHED_CELLS), sample.at_most(LINEAR_CELLS)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        _, penalty, indicator = min((*search(searched, one), one) for one in indicators)
        kernel, bias = _coefficients(sample, penalty, indicator)
    inputs = sample.x.shape[1]
    own = indicator * kernel[inputs:] if sample.groups > 1 else np.zeros((1, 1))
    return Linear(kernel[:inputs].astype(np.float32), (bias + own).astype(np.float32))


@lru_cache(maxsize=4)
def boosted(sample: Sample) -> Answer | None:
    """scikit-learn's histogram gradient boosting with its defaults. None for too large a table."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    if sample.cells > BOOSTED_CELLS:
        return None

    def inputs(x: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return np.column_stack([owners, x])

    options: dict[str, Any] = {"random_state": 0}
    if sample.groups <= MOST_CATEGORIES:
        options["categorical_features"] = [0]
    x = inputs(sample.x, sample.owners)
    if not sample.has_classes:
        each = [HistGradientBoostingRegressor(**options).fit(x, y) for y in sample.y.T]
        return lambda *rows: np.column_stack([trees.predict(inputs(*rows)) for trees in each])
    if np.unique(sample.y, return_counts=True)[1].min() < 2:
        options["early_stopping"] = False  # Its stratified split needs two rows of each class.
    trees = HistGradientBoostingClassifier(**options).fit(x, sample.y, sample.weights)

    def logits(x: np.ndarray, owners: np.ndarray) -> np.ndarray:
        shares = np.zeros((len(x), sample.outputs))
        shares[:, trees.classes_] = trees.predict_proba(inputs(x, owners))
        return np.log(np.maximum(shares, UNLIKELY))

    return logits


def _design(sample: Sample, indicator: float) -> Any:
    """The inputs, and then a column for each group."""
    from scipy import sparse

    x = sample.x.astype(float)
    if sample.groups == 1:
        return x
    own = indicator * sparse.eye_array(sample.groups, format="csr")[sample.owners]
    return sparse.hstack([x, own], format="csr")


def _ridge_search(sample: Sample, indicator: float) -> tuple[float, float]:
    """The least leave-one-out error, and its penalty."""
    from sklearn.linear_model import RidgeCV

    found = RidgeCV(PENALTIES).fit(_design(sample, indicator), sample.y)
    return -found.best_score_, found.alpha_


def _logistic_search(sample: Sample, indicator: float) -> tuple[float, float]:
    """The least held-out log loss, and its penalty. Penalties fall until the loss rises."""
    from sklearn.linear_model import LogisticRegression

    x, y, weights = _design(sample, indicator), sample.y, sample.weights
    folds = np.random.default_rng(0).permutation(len(y)) % FOLDS
    classes, firsts, places = np.unique(y, return_index=True, return_inverse=True)
    folds[firsts] = -1  # Every fold trains on every class.
    models = {fold: LogisticRegression(warm_start=True) for fold in np.unique(folds[folds >= 0])}
    if not models or len(classes) < 2:
        return 0.0, 1.0
    best = (np.inf, PENALTIES[0])
    for penalty in PENALTIES:
        loss = 0.0
        for fold, model in models.items():
            held = folds == fold
            model.set_params(C=1 / penalty).fit(x[~held], y[~held], weights[~held])
            shares = model.predict_proba(x[held])[np.arange(held.sum()), places[held]]
            loss -= weights[held] @ np.log(np.maximum(shares, UNLIKELY))
        if loss > best[0]:
            break
        best = (loss, penalty)
    return best


def _coefficients(sample: Sample, penalty: float, indicator: float) -> tuple[Any, Any]:
    """The kernel, columns of the design × outputs, and the intercepts."""
    from sklearn.linear_model import LogisticRegression, Ridge

    x = _design(sample, indicator)
    if not sample.has_classes:
        ridge = Ridge(penalty, tol=1e-6).fit(x, sample.y)
        return ridge.coef_.reshape(sample.outputs, -1).T, ridge.intercept_
    kernel, bias = np.zeros((x.shape[1], sample.outputs)), np.full(sample.outputs, np.log(UNLIKELY))
    classes = np.unique(sample.y)
    bias[classes] = 0
    if len(classes) > 1:
        model = LogisticRegression(C=1 / penalty, max_iter=300).fit(x, sample.y, sample.weights)
        # Of two classes, only the second has coefficients.
        fitted = classes[-len(model.coef_) :]
        kernel[:, fitted], bias[fitted] = model.coef_.T, model.intercept_
    return kernel, bias
