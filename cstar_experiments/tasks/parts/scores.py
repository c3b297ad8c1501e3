"""How well logits classify."""

import numpy as np
from jaxtyping import Float, Int

from cstar_experiments.records.metrics import Better

#: Equal ranges of confidence, for the calibration error.
BINS = 15
#: The metrics of `probability_scores`.
PROBABILITIES: dict[str, Better] = {"nll": "lower", "calibration_error": "lower"}


def accuracies(
    logits: Float[np.ndarray, "items submodels classes"], truth: Int[np.ndarray, " items"]
) -> Float[np.ndarray, " submodels"]:
    right = (logits.argmax(-1) == truth[:, None]).mean(0)
    # argmax would hide a net that has diverged.
    return right if np.isfinite(logits).all() else right * np.nan


def probability_scores(
    logits: Float[np.ndarray, "items classes"], truth: Int[np.ndarray, " items"]
) -> dict[str, float]:
    """The mean negative log-likelihood in nats, and the expected calibration error: the gap
    between confidence and accuracy in each of `BINS`, weighted by its items."""
    if not np.isfinite(logits).all():
        return dict.fromkeys(PROBABILITIES, np.nan)
    log_p = logits - np.logaddexp.reduce(logits.astype(float), axis=1, keepdims=True)
    confidence, right = np.exp(log_p.max(1)), log_p.argmax(1) == truth
    gaps = np.bincount(np.ceil(confidence * BINS).astype(int), confidence - right)
    nll = -log_p[np.arange(len(truth)), truth].mean()
    return {"nll": float(nll), "calibration_error": float(np.abs(gaps).sum() / len(truth))}


def disagreement(logits: Float[np.ndarray, "items submodels classes"]) -> float:
    """How often two different sub-models answer differently."""
    items, size, classes = logits.shape
    places = logits.argmax(-1) + classes * np.arange(items)[:, None]
    agreeing = np.square(np.bincount(places.ravel())).sum() / items
    return float((size**2 - agreeing) / max(size * (size - 1), 1))


#: The metrics of `value_scores`.
VALUES: dict[str, Better] = {"rmse": "lower", "r2": "higher"}


def value_scores(
    predicted: Float[np.ndarray, "items outputs"], truth: Float[np.ndarray, "items outputs"]
) -> dict[str, float]:
    """The root mean squared error, and the mean over the outputs of R² = 1 − error² / variance.

    An output whose truth is constant has no R², and counts as 0.

    >>> value_scores(np.array([[1.0], [3.0]]), np.array([[0.0], [4.0]]))
    {'rmse': 1.0, 'r2': 0.75}
    """
    if not np.isfinite(predicted).all():
        return dict.fromkeys(VALUES, np.nan)
    squares, varies = np.square(predicted - truth).mean(0), np.ptp(truth, axis=0) > 0
    unexplained = np.divide(squares, truth.var(0), out=np.ones_like(squares), where=varies)
    return {"rmse": float(np.sqrt(squares.mean())), "r2": float(1 - unexplained.mean())}
