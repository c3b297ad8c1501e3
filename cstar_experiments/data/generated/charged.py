"""Five charged particles: the set of Satorras, Hoogeboom and Welling (2021), simulated here.

The random draws come in the order of the authors' simulator, so these are the published systems.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

PARTICLES, SYSTEMS, SEED, SPEED = 5, 14_000, 43, 0.5
#: The numbers of the systems that each split draws on. The published runs train on the first 3,000.
SPLITS = {"train": range(10_000), "val": range(10_000, 12_000), "test": range(12_000, 14_000)}
#: The time step, the steps before the input state, and those from there to the target.
DT, SETTLING_STEPS, PREDICTED_STEPS = 1e-3, 3100, 1000
#: Each coordinate of a force is clipped to this.
MAX_FORCE = 100
#: The authors' simulator draws so many numbers for each system's noise, and then adds no noise.
_UNUSED_DRAWS = 2 * 49 * 3 * PARTICLES
#: A path has a point after every so many steps.
_PATH_SPACING = 25


class Systems(NamedTuple):
    #: systems × particles, each −1 or 1.
    charges: np.ndarray
    #: At the input state: systems × particles × 3.
    velocities: np.ndarray
    #: systems × times × particles × 3, from the input's positions to the target's.
    paths: np.ndarray


@cache
def charged_systems(split: str, count: int) -> Systems:
    """The first `count` systems of a split. Each is the same whatever `count` is.

    >>> charged_systems("train", 1).paths[0, [0, -1], 0].round(4).tolist()
    [[2.9891, 1.7694, -1.1713], [4.1655, 2.1913, -1.3826]]
    """
    charges, x, v = (np.moveaxis(a[SPLITS[split][:count]], 0, -1).copy() for a in _initial_states())
    # With the systems on the last axis, every operation below runs along it.
    first, second = np.triu_indices(PARTICLES, 1)
    signs = np.eye(PARTICLES)[:, first] - np.eye(PARTICLES)[:, second]
    products, path = charges[first] * charges[second], []
    for step in range(1, SETTLING_STEPS + PREDICTED_STEPS + 1):
        apart = x[:, first] - x[:, second]
        squares = np.square(apart).sum(0)
        forces = signs @ (apart * (products / (squares * np.sqrt(squares))))
        v += DT * forces.clip(-MAX_FORCE, MAX_FORCE)
        x += DT * v
        if step == SETTLING_STEPS:
            velocities = v.T.copy()
        if step >= SETTLING_STEPS and (step - SETTLING_STEPS) % _PATH_SPACING == 0:
            path.append(x.T.copy())
    return Systems(charges.T, velocities, np.stack(path, 1))


@cache
def _initial_states() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Charges (systems × particles), and positions and velocities (systems × 3 × particles)."""
    random, charges, states = np.random.RandomState(SEED), [], []
    for _ in range(SYSTEMS):
        charges.append(random.choice([-1.0, 0.0, 1.0], PARTICLES, p=[0.5, 0, 0.5]))
        states.append(random.randn(2, 3, PARTICLES))
        random.randn(_UNUSED_DRAWS)
    x, v = np.moveaxis(np.array(states), 1, 0)
    return np.array(charges), x, v * SPEED / np.linalg.norm(v, axis=1, keepdims=True)
