"""NNX modules for sequences: embedding, attention and recurrent cells."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from cstar_experiments.algebras import Algebra, AlgebraError
from cstar_experiments.layers import parameters, sequences
from cstar_experiments.layers.operands import check_heads, common_type
from cstar_experiments.layers.parameters import Initializer
from cstar_experiments.layers.sequences import Activation, LSTMCarry
from cstar_experiments.nnx.linear import AlgebraDense, Options, Weighted

Keys = nnx.Rngs | nnx.RngStream


class AlgebraEmbed(Weighted):
    """From integer tokens (...) to elements (..., features, dim)."""

    def __init__(
        self,
        algebra: Algebra,
        num_embeddings: int,
        features: int,
        *,
        embedding_init: Initializer | None = None,
        dtype: DTypeLike | None = None,
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        wanted = parameters.embedding(algebra, num_embeddings, features, embedding_init)
        super().__init__(algebra, wanted, param_dtype, rngs, {"dtype": dtype})

    def __call__(self, inputs: ArrayLike) -> Array:
        return sequences.embed(self._table(), inputs)

    def attend(self, query: ArrayLike) -> Array:
        """A real score for each token, from (..., features, dim): logits with tied weights."""
        return sequences.similarities(self.algebra, self._table(), query)

    def _table(self) -> Array:
        own = self._arguments()
        return own["embedding"].astype(common_type(own["dtype"], own["embedding"]))


class AlgebraAttention(nnx.Module):
    """Multi-head attention on (..., length, in_features, dim), as `nnx.MultiHeadAttention`.

    To decode one position at a time, call `init_cache`, and then pass or set `decode=True`. Dropout
    is on until `eval()` or `deterministic=True`.
    """

    def __init__(
        self,
        algebra: Algebra,
        num_heads: int,
        in_features: int,
        qkv_features: int | None = None,
        out_features: int | None = None,
        *,
        in_kv_features: int | None = None,
        dropout_rate: float = 0.0,
        broadcast_dropout: bool = True,
        deterministic: bool = False,
        decode: bool = False,
        method: str = "auto",
        rngs: nnx.Rngs,
        **options: Unpack[Options],
    ) -> None:
        self.qkv_features = qkv_features or in_features
        check_heads(self.qkv_features, num_heads, "qkv_features")
        dense = partial(AlgebraDense, algebra, method=method, rngs=rngs, **options)
        self.query = dense(in_features, self.qkv_features)
        self.key = dense(in_kv_features or in_features, self.qkv_features)
        self.value = dense(in_kv_features or in_features, self.qkv_features)
        self.out = dense(self.qkv_features, out_features or in_features)
        self.algebra, self.num_heads, self.precision = algebra, num_heads, options.get("precision")
        self.dropout_rate, self.broadcast_dropout = dropout_rate, broadcast_dropout
        self.deterministic, self.decode = deterministic, decode
        self.rngs = rngs.dropout.fork() if dropout_rate > 0 else nnx.data(None)
        self.cached_key: Any = nnx.data(None)
        self.cached_value: Any = nnx.data(None)
        self.cache_index: Any = nnx.data(None)

    def __call__(
        self,
        inputs_q: ArrayLike,
        inputs_k: ArrayLike | None = None,
        inputs_v: ArrayLike | None = None,
        *,
        mask: Array | None = None,
        deterministic: bool | None = None,
        decode: bool | None = None,
        rngs: Keys | None = None,
    ) -> Array:
        """`mask` broadcasts to (..., heads, queries, keys), and is false where none may attend."""
        query, key, value = sequences.checked_sequences(self.algebra, inputs_q, inputs_k, inputs_v)
        query, key, value = self.query(query), self.key(key), self.value(value)
        if self.decode if decode is None else decode:
            key, value, mask = self._through_cache(key, value, mask)
        if deterministic is None:
            deterministic = self.deterministic
        is_dropping = self.dropout_rate > 0 and not deterministic
        keys = self.rngs if rngs is None else rngs
        mixed = sequences.attend(
            self.algebra,
            query,
            key,
            value,
            self.num_heads,
            mask=mask,
            dropout_rng=_next_key(keys, "dropout") if is_dropping else None,
            dropout_rate=self.dropout_rate,
            broadcast_dropout=self.broadcast_dropout,
            deterministic=not is_dropping,
            precision=self.precision,
        )
        return self.out(mixed)

    def init_cache(self, input_shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> None:
        """Starts an empty cache, for sequences of shape (..., length, in_features, dim)."""
        shape = (*input_shape[:-2], self.qkv_features, self.algebra.dim)
        if self.algebra.field == "complex":
            dtype = jnp.promote_types(dtype, jnp.complex64)
        self.cached_key = nnx.Cache(jnp.zeros(shape, dtype))
        self.cached_value = nnx.Cache(jnp.zeros(shape, dtype))
        self.cache_index = nnx.Cache(jnp.zeros((), jnp.int32))

    def set_view(self, deterministic: bool | None = None, decode: bool | None = None) -> None:
        """What `nnx.view` may switch."""
        if deterministic is not None:
            self.deterministic = deterministic
        if decode is not None:
            self.decode = decode

    def _through_cache(
        self, key: Array, value: Array, mask: Array | None
    ) -> tuple[Array, Array, Array]:
        if self.cache_index is None:
            raise AlgebraError("Call init_cache before decoding.")
        index = self.cache_index[...]
        key = self.cached_key[...] = sequences.cached(self.cached_key[...], key, index)
        value = self.cached_value[...] = sequences.cached(self.cached_value[...], value, index)
        self.cache_index[...] = index + 1
        return key, value, sequences.decoding_mask(key, index, mask)


class _Cell(nnx.RNNCellBase):
    #: How many gates and candidates each dense layer feeds, and whether `dense_i` has a bias.
    _signals: int
    _input_has_bias: bool

    def __init__(
        self,
        algebra: Algebra,
        in_features: int,
        hidden_features: int,
        *,
        gate_fn: Activation = nnx.sigmoid,
        activation_fn: Activation = nnx.tanh,
        kernel_init: Initializer | None = None,
        recurrent_kernel_init: Initializer | None = None,
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
        **options: Any,
    ) -> None:
        """The other `options` are `bias_init`, `dtype`, `precision` and `method`."""
        self.algebra, self.hidden_features, self.param_dtype = algebra, hidden_features, param_dtype
        self.gate_fn, self.activation_fn = gate_fn, activation_fn
        outputs, has_bias = self._signals * hidden_features, self._input_has_bias
        options |= {"param_dtype": param_dtype, "rngs": rngs}
        dense: Callable[..., AlgebraDense] = partial(AlgebraDense, algebra, **options)
        self.dense_i = dense(in_features, outputs, kernel_init=kernel_init, use_bias=has_bias)
        self.dense_h = dense(hidden_features, outputs, kernel_init=recurrent_kernel_init)

    @property
    def num_feature_axes(self) -> int:
        """The features and the coordinates. `nnx.RNN` takes the axis before them for time."""
        return 2

    def _initial_state(
        self, input_shape: tuple[int, ...], rngs: Keys | None, init: Initializer | None
    ) -> Array:
        key = None if rngs is None else _next_key(rngs, "carry")
        sizes = self.algebra, self.hidden_features, input_shape
        return sequences.initial_state(
            *sizes, init or nnx.initializers.zeros, key, self.param_dtype
        )


class AlgebraGRUCell(_Cell):
    """A GRU for `nnx.RNN`, whose weights are in the algebra. Its gates act on each coordinate."""

    _signals, _input_has_bias = 3, True

    def __call__(self, carry: Array, inputs: Array) -> tuple[Array, Array]:
        signals = self.dense_i(inputs), self.dense_h(carry)
        state = sequences.gru_step(carry, *signals, self.gate_fn, self.activation_fn)
        return state, state

    def initialize_carry(
        self,
        input_shape: tuple[int, ...],
        rngs: Keys | None = None,
        carry_init: Initializer | None = None,
    ) -> Array:
        return self._initial_state(input_shape, rngs, carry_init)


class AlgebraLSTMCell(_Cell):
    """An LSTM for `nnx.RNN`, whose weights are in the algebra. Its gates act on each coordinate."""

    _signals, _input_has_bias = 4, False

    def __call__(self, carry: LSTMCarry, inputs: Array) -> tuple[LSTMCarry, Array]:
        memory, output = carry
        signals = self.dense_i(inputs) + self.dense_h(output)
        memory, output = sequences.lstm_step(memory, signals, self.gate_fn, self.activation_fn)
        return (memory, output), output

    def initialize_carry(
        self,
        input_shape: tuple[int, ...],
        rngs: Keys | None = None,
        carry_init: Initializer | None = None,
    ) -> LSTMCarry:
        state = partial(self._initial_state, input_shape, rngs, carry_init)
        return state(), state()


def _next_key(keys: Any, stream: str) -> Array:
    return keys[stream]() if isinstance(keys, nnx.Rngs) else keys()
