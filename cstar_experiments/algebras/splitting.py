"""An algebra as a direct sum of matrix algebras, and its product in that form.

Arrays here have the algebra's axis first, so that a change of basis is one matrix product.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cstar_experiments.algebras.numerics import widened
from cstar_experiments.algebras.transforms import Transform, combine

#: Multiplies two stacks of matrices, each of shape (stack, rows, columns, ...).
MatrixProduct = Callable[[Array, Array], Array]


class Blocks(NamedTuple):
    """`count` copies of the `size` × `size` matrices.

    An entry has `parts` coordinates: 1 for a scalar, 2 for a complex number held as two real
    ones, 4 for a quaternion. The components are ordered (parts, count, size, size).
    """

    parts: int
    count: int  # type: ignore[assignment]
    size: int

    @property
    def dim(self) -> int:
        return self.parts * self.count * self.size**2


class _Scheme(NamedTuple):
    """A product of entries in few scalar products: ab = out @ ((left @ a) * (right @ b))."""

    left: np.ndarray
    right: np.ndarray
    out: np.ndarray


_GAUSS = np.array([[1, 0], [0, 1], [1, 1]])
_HADAMARD = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]])
_SCHEMES = {
    1: _Scheme(np.eye(1), np.eye(1), np.eye(1)),
    2: _Scheme(_GAUSS, _GAUSS, np.array([[1, -1, 0], [-1, -1, 1]])),
    # With K the Klein-four product, which the Hadamard matrix diagonalises, a quaternion product
    # is (2 a₀b₀ − K₀, K₁ − 2 a₃b₂, K₂ − 2 a₁b₃, K₃ − 2 a₂b₁): 8 products in place of 16.
    4: _Scheme(
        np.vstack([_HADAMARD, np.eye(4)[[0, 3, 1, 2]]]),
        np.vstack([_HADAMARD, np.eye(4)[[0, 2, 3, 1]]]),
        np.diag([-1, 1, 1, 1]) @ np.hstack([_HADAMARD / 4, -2 * np.eye(4)]),
    ),
}


class Splitting:
    """A basis in which an algebra is block-diagonal matrices: its Fourier transform."""

    def __init__(self, blocks: Sequence[Blocks], transform: Transform | None = None) -> None:
        self.blocks = tuple(blocks)
        self._transform = transform or Transform([])

    @property
    def products(self) -> int:
        """Scalar products in one product of elements; by table there are dim²."""
        return sum(len(_SCHEMES[b.parts].left) * b.count * b.size**3 for b in self.blocks)

    @property
    def transform_cost(self) -> int:
        """Multiply-adds in the transform of an element, for each coordinate."""
        return self._transform.cost

    def transform(self, a: Array) -> Array:
        """Coordinates to Fourier components, on the first axis."""
        return self._transform.forward(a)

    def inverse_transform(self, components: Array) -> Array:
        """Fourier components to coordinates, on the first axis."""
        return self._transform.inverse(components)

    def mul(self, a: ArrayLike, b: ArrayLike) -> Array:
        """The product ab through the blocks, with coordinates last as in `Algebra.mul`."""
        a, b = (jnp.moveaxis(x, -1, 0) for x in jnp.broadcast_arrays(a, b))
        product = self.multiply(a, b, lambda x, y: jnp.einsum("srk...,skc...->src...", x, y))
        return jnp.moveaxis(self.inverse_transform(product), 0, -1)

    def multiply(self, a: Array, b: Array, product: MatrixProduct) -> Array:
        """The Fourier components of ab, where `product` says how the later axes combine."""
        results = []
        for block, x, y in zip(self.blocks, self._cut(a), self._cut(b), strict=True):
            scheme = _SCHEMES[block.parts]
            x, y = combine(scheme.left, x), combine(scheme.right, y)
            z = product(jax.lax.collapse(x, 0, 2), jax.lax.collapse(y, 0, 2))
            z = combine(scheme.out, z.reshape(len(x), block.count, *z.shape[1:]))
            results.append(z.reshape(block.dim, *z.shape[4:]))
        return jnp.concatenate(results)

    def norm(self, a: Array) -> Array:
        """The largest singular value of any block, with coordinates last."""
        norms = []
        for block, x in zip(self.blocks, self._cut(jnp.moveaxis(a, -1, 0)), strict=True):
            # An entry acts on the others as a parts × parts matrix.
            units = np.einsum("mu,mv,wm->uwv", *_SCHEMES[block.parts]).astype(x.dtype)
            matrices = jnp.einsum("uwv,usrc...->...srwcv", units, x)
            side = block.size * block.parts
            matrices = matrices.reshape(*matrices.shape[:-4], side, side)
            norms.append(jnp.linalg.matrix_norm(matrices, ord=2))
        return jnp.concatenate(norms, axis=-1).max(axis=-1)

    def _cut(self, a: Array) -> list[Array]:
        a = a.astype(jnp.result_type(a, float))
        pieces = jnp.split(self.transform(a), list(accumulate(b.dim for b in self.blocks))[:-1])
        return [
            piece.reshape(*block, block.size, *a.shape[1:])
            for piece, block in zip(pieces, self.blocks, strict=True)
        ]


class CyclicSplitting(Splitting):
    """The discrete Fourier transform, by FFT.

    Over the reals, component k stands for its conjugate n − k as well. The real components
    (k = 0 and n / 2) come first.
    """

    def __init__(self, order: int, real: bool) -> None:
        self._order, self._real = order, real
        self._pairs = (order - 1) // 2 if real else 0
        blocks = [Blocks(1, order - 2 * self._pairs, 1), Blocks(2, self._pairs, 1)]
        super().__init__([block for block in blocks if block.count])

    @property
    def transform_cost(self) -> int:
        return 8 * self._order.bit_length()

    def transform(self, a: Array) -> Array:
        if not self._real:
            return jnp.fft.fft(a, axis=0)
        first, pairs, last = jnp.split(jnp.fft.rfft(widened(a), axis=0), [1, 1 + self._pairs])
        return jnp.concatenate([first.real, last.real, pairs.real, pairs.imag]).astype(
            jnp.result_type(a, float)
        )

    def inverse_transform(self, components: Array) -> Array:
        if not self._real:
            return jnp.fft.ifft(components, axis=0)
        ends = [1, self._order - 2 * self._pairs, self._order - self._pairs]
        first, last, real, imaginary = jnp.split(widened(components), ends)
        spectrum = jnp.concatenate([first, real + 1j * imaginary, last])
        return jnp.fft.irfft(spectrum, self._order, axis=0).astype(
            jnp.result_type(components, float)
        )
