"""The arithmetic of the layers for sequences, between their dense layers. linen and NNX share it.

Attention and the gates work on real numbers. `as_reals` lays elements out so, and Flax's own
attention then does the rest.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from cstar_experiments.algebras import Algebra, AlgebraError, TableAlgebra
from cstar_experiments.layers.operands import checked_input
from cstar_experiments.layers.parameters import Initializer

Activation = Callable[[Array], Array]
#: An LSTM's memory and its output, in Flax's order.
LSTMCarry = tuple[Array, Array]


def as_reals(x: Array) -> Array:
    """From (..., features, dim) to (..., numbers). A complex coordinate makes two neighbours."""
    if jnp.iscomplexobj(x):
        return jax.lax.collapse(jnp.stack([x.real, x.imag], -1), x.ndim - 2)
    return jax.lax.collapse(x, x.ndim - 2)


def as_elements(reals: Array, like: Array) -> Array:
    """Undoes `as_reals`, for elements of the algebra and the field of `like`."""
    *batch, numbers = reals.shape
    dim = like.shape[-1]
    if jnp.iscomplexobj(like):
        pairs = reals.reshape(*batch, numbers // (2 * dim), dim, 2)
        return jax.lax.complex(*jnp.unstack(pairs, axis=-1))
    return reals.reshape(*batch, numbers // dim, dim)


def orthonormal(algebra: Algebra, x: Array) -> Array:
    """`x` in coordinates whose dot product is the algebra's inner product, if it has one.

    In a C*-algebra that is the trace of a* b. Our own algebras have such coordinates already, up
    to a factor, but a user's table may have any basis.
    """
    if not isinstance(algebra, TableAlgebra) or not algebra.laws.cstar:
        return x
    factor = _inner_product_factor(algebra)
    return jnp.matmul(x, factor.astype(x.dtype), precision="highest")


@cache
def _inner_product_factor(algebra: TableAlgebra) -> np.ndarray:
    """F, such that F Fᵀ holds the traces of e_i* e_j, scaled so that their diagonal averages 1."""
    constants = algebra.structure_constants()
    with jax.ensure_compile_time_eval():
        stars = np.asarray(algebra.star(np.eye(algebra.dim))).real
    traces = stars @ (constants @ np.trace(constants, axis1=1, axis2=2))
    return np.linalg.cholesky(traces / np.diag(traces).mean())


def checked_sequences(
    algebra: Algebra, query: ArrayLike, key: ArrayLike | None, value: ArrayLike | None
) -> list[Array]:
    """Attention's three inputs. As in Flax, the key defaults to the query, and the value to it."""
    if key is None and value is not None:
        raise AlgebraError("inputs_v needs inputs_k. To use one array for both, pass inputs_k.")
    key = query if key is None else key
    value = key if value is None else value
    return [checked_input(algebra, x, axes=1) for x in (query, key, value)]


def attend(
    algebra: Algebra, query: Array, key: Array, value: Array, num_heads: int, **options: Any
) -> Array:
    """Attention on elements (..., length, features, dim). Each head takes a run of the features.

    The `options`, such as `mask`, are those of `flax.linen.dot_product_attention`.
    """
    dtype = jnp.result_type(query, key, value)
    query, key, value = (x.astype(dtype) for x in (query, key, value))

    def in_heads(x: Array) -> Array:
        *batch, features, dim = x.shape
        return as_reals(x.reshape(*batch, num_heads, features // num_heads, dim))

    query, key = orthonormal(algebra, query), orthonormal(algebra, key)
    mixed = nn.dot_product_attention(in_heads(query), in_heads(key), in_heads(value), **options)
    return as_elements(jax.lax.collapse(mixed, mixed.ndim - 2), like=value)


def cached(cache: Array, new: Array, index: Array) -> Array:
    """The keys or values (..., length, features, dim), with those of one more position."""
    wanted = (*cache.shape[:-3], 1, *cache.shape[-2:])
    if new.shape != wanted:
        raise AlgebraError(
            f"Decoding takes one position at a time. For this cache its keys and values have the "
            f"shape {wanted}; got {new.shape}."
        )
    return jax.lax.dynamic_update_slice_in_dim(cache, new.astype(cache.dtype), index, -3)


def decoding_mask(cache: Array, index: Array, mask: Array | None) -> Array:
    """`mask`, without the positions that the cache does not hold yet."""
    is_filled = jnp.arange(cache.shape[-3]) <= index
    is_filled = jnp.expand_dims(is_filled, range(cache.ndim - 2))
    return is_filled if mask is None else jnp.logical_and(is_filled, mask)


def embed(table: Array, tokens: ArrayLike) -> Array:
    """The table's rows. As in Flax, a token past its end gives NaN."""
    tokens = jnp.asarray(tokens)
    if not jnp.issubdtype(tokens.dtype, jnp.integer):
        raise AlgebraError(f"Tokens must be integers; got {tokens.dtype}.")
    rows: Callable[..., Array] = partial(jnp.take, axis=0)
    sharding = jax.typeof(tokens).sharding
    if axes := sharding.mesh.explicit_axes:  # JAX would not know how to shard the rows.
        rows = jax.sharding.auto_axes(rows, axes=axes, out_sharding=sharding)
    return rows(table, tokens)


def similarities(algebra: Algebra, table: Array, query: ArrayLike) -> Array:
    """(..., rows): the real part of the inner product of `query` with each row of the table."""
    query = checked_input(algebra, query)
    if query.shape[-2] != table.shape[-2]:
        raise AlgebraError(f"The query must have {table.shape[-2]} features; got {query.shape}.")
    dtype = jnp.result_type(query, table)
    query, table = (as_reals(orthonormal(algebra, x.astype(dtype))) for x in (query, table))
    return query @ table.T


def initial_state(
    algebra: Algebra,
    features: int,
    input_shape: tuple[int, ...],
    init: Initializer,
    key: Array | None,
    dtype: DTypeLike,
) -> Array:
    """A cell's state, for inputs (..., in, dim) at one position."""
    state = init(key, (*input_shape[:-2], features, algebra.dim), dtype)
    return state if algebra.field == "real" else state + 0j


def gru_step(
    state: Array, from_input: Array, from_state: Array, gate: Activation, activation: Activation
) -> Array:
    """The next state. Both dense layers give the reset gate, the update gate and the candidate."""
    dtype = jnp.result_type(state, from_input, from_state)
    state = state.astype(dtype)
    reset_x, update_x, candidate_x = jnp.split(as_reals(from_input.astype(dtype)), 3, -1)
    reset_h, update_h, candidate_h = jnp.split(as_reals(from_state.astype(dtype)), 3, -1)
    candidate = activation(candidate_x + gate(reset_x + reset_h) * candidate_h)
    update = gate(update_x + update_h)
    return as_elements((1 - update) * candidate + update * as_reals(state), like=state)


def lstm_step(memory: Array, signals: Array, gate: Activation, activation: Activation) -> LSTMCarry:
    """The `signals` are for the input gate, the forget gate, the candidate and the output gate."""
    dtype = jnp.result_type(memory, signals)
    memory = memory.astype(dtype)
    admit, forget, candidate, emit = jnp.split(as_reals(signals.astype(dtype)), 4, -1)
    kept = gate(forget) * as_reals(memory) + gate(admit) * activation(candidate)
    return as_elements(kept, like=memory), as_elements(gate(emit) * activation(kept), like=memory)
