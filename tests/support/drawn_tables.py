"""Tables drawn at random, with all that has made a split or a reader go wrong."""

import numpy as np
import pandas as pd


def drawn_table(seed, plain=False, planted=False):
    """A table and its `dataset` keys. Its labels are coin flips, unless a rule is `planted`."""
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(200, 400))

    def happens():
        return rng.random() < 0.5 and not plain

    frame, keys = pd.DataFrame(rng.normal(size=(rows, 4)).round(4), columns=[*"abcd"]), {}
    frame["colour"] = rng.choice(["red", "green", "None" if happens() else "blue"], rows)
    chances = [0.87, 0.1, 0.03] if happens() else [0.5, 0.5, 0]
    frame["label"] = rng.choice(3, rows, p=chances)
    if happens():
        frame["d"] = frame.d.mask(rng.random(rows) < 0.3)
    if planted:
        frame["label"] = ((frame.a > 0) | frame.d.isna()).astype(int)
    if happens():
        frame["site"], keys["group"] = rng.integers(0, 3 if planted else 30, rows), "site"
    if happens():
        frame["unit"] = 50_000
    if happens():
        frame = frame.loc[np.r_[:rows, rng.integers(0, rows, rows)]]
    if happens():
        frame = frame.sort_values("label")
    if happens():
        frame.insert(0, rng.choice(["No.", "row", "#"]), np.arange(len(frame)) + 1)
    return frame.reset_index(drop=True), keys


def lead(predicted, truth):
    """By how many standard errors the answers beat the same answers in a random order."""
    classes = max(predicted.max(), truth.max()) + 1
    ours, theirs = (np.eye(classes)[labels] for labels in (predicted, truth))
    ours, theirs = ours - ours.mean(0), theirs - theirs.mean(0)
    variance = np.square(ours @ theirs.T).sum() / max(len(truth) - 1, 1)
    return (ours * theirs).sum() / np.sqrt(variance) if variance else 0.0


def nearest_neighbour_lead(x, y, train, scored):
    """Copies count once, as they would make the error look smaller than it is."""
    x = x.reshape(len(x), -1)
    scored = scored[np.unique(x[scored], axis=0, return_index=True)[1]]
    distances = np.square(x[scored, None] - x[train]).sum(-1)
    return lead(y[train][distances.argmin(1)], y[scored])
