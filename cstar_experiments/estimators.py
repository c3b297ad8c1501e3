"""scikit-learn estimators that train as `cstar-train` does on a table, in memory."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from cstar_experiments.errors import InputError
from cstar_experiments.inference.in_memory import TableNet, fit_table
from cstar_experiments.tasks.parts.scores import log_probabilities

__all__ = ["SubmodelClassifier", "SubmodelRegressor"]
#: The parameters that are config keys of the same name.
KEYS = ("algebra", "coupling", "width", "depth", "lr", "epochs", "dropout", "weight_decay")


class _SubmodelEstimator(BaseEstimator):
    def __init__(
        self,
        group: str | int | None = None,
        coupling: str | None = None,
        *,
        algebra: str | None = None,
        width: int | None = None,
        depth: int | None = None,
        lr: float | None = None,
        epochs: int | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        overrides: Sequence[str] = (),
        random_state: Any = 0,
    ) -> None:
        self.group, self.coupling, self.algebra = group, coupling, algebra
        self.width, self.depth, self.lr, self.epochs = width, depth, lr, epochs
        self.dropout, self.weight_decay = dropout, weight_decay
        self.overrides, self.random_state = overrides, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, frame: pd.DataFrame, targets: np.ndarray, classes: int = 0) -> Self:
        check_consistent_length(frame, targets)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        settings: Mapping[str, Any] = self.get_params()
        typed = [f"{key}={settings[key]}" for key in KEYS if settings[key] is not None]
        typed += [f"seed={seed}", *self.overrides]
        try:
            self.net_: TableNet = fit_table(frame, targets, classes, self._group_in(frame), typed)
        except InputError as error:
            raise ValueError(str(error)) from error
        return self

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        try:
            return self.net_.scores(self._frame(X, reset=False))
        except InputError as error:
            raise ValueError(str(error)) from error

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """A frame keeps its columns of text. An array has to hold numbers."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            checks = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 2 if reset else 1}
            X = pd.DataFrame(validate_data(self, X, reset=reset, **checks))
        names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(X.shape[1])])
        return X.set_axis(list(names), axis=1).reset_index(drop=True)

    def _group_in(self, frame: pd.DataFrame) -> str | None:
        if not isinstance(self.group, int | np.integer):
            return self.group
        if not -frame.shape[1] <= self.group < frame.shape[1]:
            raise ValueError(f"group is {self.group}, but X has {frame.shape[1]} columns.")
        return frame.columns[self.group]


class SubmodelClassifier(ClassifierMixin, _SubmodelEstimator):
    """Predicts classes from a frame or an array, with a sub-model for each group if there are any.

    A frame may have columns of text, and both may have gaps. Every column is used. `fit` holds out
    validation rows, and writes no file.

    Args:
        group: The name or the position of the column that says whose row it is.
        coupling: As the config key. So are `algebra`, `width`, `depth`, `lr`, `epochs`, `dropout`
            and `weight_decay`. None takes the default for a table of that size.
        overrides: Any other keys, as on the command line: `["class_weights=balanced"]`.
        random_state: The run's seed.
    """

    def fit(self, X: Any, y: Any) -> Self:
        frame, y = self._frame(X, reset=True), column_or_1d(_given(y), warn=True)
        check_classification_targets(y)
        self.classes_, positions = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class.")
        return self._fit(frame, positions, len(self.classes_))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows × classes, in the order of `classes_`."""
        return np.exp(log_probabilities(self._scores(X), self.net_.settings.loss))

    def predict(self, X: Any) -> np.ndarray:
        best = self._scores(X).argmax(1)
        return self.classes_[best]


class SubmodelRegressor(RegressorMixin, _SubmodelEstimator):
    """Predicts one value for each row, or several. Its arguments are `SubmodelClassifier`'s."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        frame, y = self._frame(X, reset=True), check_array(_given(y), ensure_2d=False, dtype=float)
        self.target_shape_ = y.shape[1:]
        return self._fit(frame, y.reshape(len(y), -1))

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X).reshape(-1, *self.target_shape_)


def _given(y: Any) -> Any:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    return y
