"""Fixed changes of basis along an array's first axis, as chains of cheap stages."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

#: A stage is an order of rows, or the stacked blocks of a block-diagonal matrix.
Stages = Sequence[np.ndarray]


class Transform:
    """The product of `stages`, applied first to last."""

    def __init__(self, stages: Stages) -> None:
        self._stages = list(stages)
        self._inverses = [
            np.argsort(stage) if stage.ndim == 1 else np.linalg.inv(stage)
            for stage in reversed(self._stages)
        ]

    @property
    def cost(self) -> int:
        """Multiply-adds for each coordinate."""
        return sum(stage.shape[-1] for stage in self._stages if stage.ndim > 1)

    def forward(self, x: Array) -> Array:
        return _solve(self._stages, self._inverses, x)

    def inverse(self, x: Array) -> Array:
        return _solve(self._inverses, self._stages, x)


def factorise(matrix: np.ndarray, orbits: np.ndarray, characters: np.ndarray) -> Transform:
    """A transform, given that each row of `matrix` belongs to one character of a subgroup.

    Column c of `orbits` lists the coset cH. After the subgroup's own transform on every coset,
    the rest is one block for each character, which divides the work by the order of H.
    """
    order, index = orbits.shape
    if order == 1:
        return Transform([] if np.array_equal(matrix, np.eye(index)) else [matrix[None]])
    rest = np.einsum("fhc,hs->fsc", matrix[:, orbits], np.linalg.inv(characters))
    owners = abs(rest).sum(-1).argmax(-1)
    rows = np.argsort(owners, kind="stable")
    blocks = rest[rows, owners[rows]].reshape(order, index, index)
    by_character = np.arange(len(matrix)).reshape(index, order).T.ravel()
    on_cosets = np.tile(characters, (index, 1, 1))
    return Transform([orbits.T.ravel(), on_cosets, by_character, blocks, np.argsort(rows)])


def combine(matrix: np.ndarray, x: Array, axis: int = 0) -> Array:
    """`matrix @ x` along `axis` by sums, which beat a product for a few rows."""
    if np.array_equal(matrix, np.eye(len(matrix))):
        return x
    rows = jnp.unstack(x, axis=axis)
    sums = [
        [
            row if weight == 1 else weight * row
            for weight, row in zip(w, rows, strict=True)
            if weight
        ]
        for w in matrix.tolist()
    ]
    return jnp.stack([sum(terms[1:], terms[0]) for terms in sums], axis)


def _solve(stages: Stages, inverses: Stages, x: Array) -> Array:
    if not stages:
        return x
    if any(map(np.iscomplexobj, stages)):
        x = x.astype(jnp.result_type(x, 1j))
    transposes = [np.argsort(s) if s.ndim == 1 else s.mT for s in reversed(stages)]
    # Left to itself, differentiation would turn each reordering into a scatter, and transpose the
    # data after each product. Posed as a linear system, the backward pass is a chain of stages too.
    return jax.lax.custom_linear_solve(
        partial(_run, inverses),
        x,
        solve=lambda _, b: _run(stages, b),
        transpose_solve=lambda _, b: _run(transposes, b),
    )


def _run(stages: Stages, x: Array) -> Array:
    shape = x.shape
    x = x.reshape(len(x), -1)
    for stage in stages:
        if stage.ndim == 1:
            x = x.reshape(len(stage), -1)[stage]
        else:
            x = stage.astype(x.dtype) @ x.reshape(*stage.shape[:2], -1)
    return x.reshape(shape)
