"""Linen modules for sequences: embedding, attention and recurrent cells."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import PrecisionLike
from jax.typing import ArrayLike, DTypeLike

from cstar_experiments.algebras import Algebra
from cstar_experiments.layers import parameters, sequences
from cstar_experiments.layers.linen import AlgebraDense, declared
from cstar_experiments.layers.operands import check_heads, common_type
from cstar_experiments.layers.parameters import Initializer
from cstar_experiments.layers.sequences import Activation, LSTMCarry


class AlgebraEmbed(nn.Module):
    """From integer tokens (...) to elements (..., features, dim).

    The parameter is `embedding` (num_embeddings, features, dim). By default it is normal, and the
    expected squared length of a token's embedding is 1.
    """

    algebra: Algebra
    num_embeddings: int
    features: int
    _: KW_ONLY
    embedding_init: Initializer | None = None
    dtype: DTypeLike | None = None
    param_dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        sizes = self.algebra, self.num_embeddings, self.features
        wanted = parameters.embedding(*sizes, self.embedding_init)
        table = declared(self, wanted, self.param_dtype)["embedding"]
        self.table = table.astype(common_type(self.dtype, table))

    def __call__(self, inputs: ArrayLike) -> Array:
        return sequences.embed(self.table, inputs)

    def attend(self, query: ArrayLike) -> Array:
        """A real score for each token, from (..., features, dim): logits with tied weights."""
        return sequences.similarities(self.algebra, self.table, query)


class _OfDenseLayers(nn.Module):
    algebra: Algebra
    _: KW_ONLY
    kernel_init: Initializer | None = None
    bias_init: Initializer = nn.initializers.zeros
    dtype: DTypeLike | None = None
    param_dtype: DTypeLike = jnp.float32
    precision: PrecisionLike = None
    method: str = "auto"

    def _dense(self, name: str, features: int, **own: Any) -> AlgebraDense:
        shared = ("kernel_init", "bias_init", "dtype", "param_dtype", "precision", "method")
        options = {key: getattr(self, key) for key in shared} | own
        return AlgebraDense(self.algebra, features, name=name, **options)


class AlgebraAttention(_OfDenseLayers):
    """Multi-head attention on (..., length, features, dim), as `nn.MultiHeadAttention`.

    The dense layers `query`, `key`, `value` and `out` are over the algebra. A score is the real
    part of the algebra's inner product, or the coordinates' dot product where it has none. It is
    summed over the head's features, and divided by the root of the number of its real terms.

    Attributes:
        decode: Takes one position at a time, and keeps keys and values in the collection `cache`.
            `init` on a whole sequence sets its length.

    >>> from cstar_experiments.algebras import Quaternion
    >>> layer, x = AlgebraAttention(Quaternion(), num_heads=2), jnp.ones((3, 7, 6, 4))
    >>> mask = nn.make_causal_mask(x[..., 0, 0])
    >>> jax.eval_shape(partial(layer.init_with_output, mask=mask), jax.random.key(0), x)[0].shape
    (3, 7, 6, 4)
    """

    num_heads: int
    _: KW_ONLY
    qkv_features: int | None = None
    out_features: int | None = None
    use_bias: bool = True
    dropout_rate: float = 0.0
    broadcast_dropout: bool = True
    deterministic: bool | None = None
    decode: bool = False

    @nn.compact
    def __call__(
        self,
        inputs_q: ArrayLike,
        inputs_k: ArrayLike | None = None,
        inputs_v: ArrayLike | None = None,
        *,
        mask: Array | None = None,
        deterministic: bool | None = None,
        dropout_rng: Array | None = None,
    ) -> Array:
        """`mask` broadcasts to (..., heads, queries, keys), and is false where none may attend."""
        inputs = sequences.checked_sequences(self.algebra, inputs_q, inputs_k, inputs_v)
        features = inputs[0].shape[-2]
        qkv_features = self.qkv_features or features
        check_heads(qkv_features, self.num_heads, "qkv_features")
        dense = partial(self._dense, use_bias=self.use_bias)
        query, key, value = (
            dense(name, qkv_features)(x)
            for name, x in zip(("query", "key", "value"), inputs, strict=True)
        )
        if self.decode:
            key, value, mask = self._through_cache(key, value, mask)
        is_dropping = self.dropout_rate > 0 and not nn.merge_param(
            "deterministic", self.deterministic, deterministic
        )
        if is_dropping and dropout_rng is None:
            dropout_rng = self.make_rng("dropout")
        mixed = sequences.attend(
            self.algebra,
            query,
            key,
            value,
            self.num_heads,
            mask=mask,
            dropout_rng=dropout_rng,
            dropout_rate=self.dropout_rate,
            broadcast_dropout=self.broadcast_dropout,
            deterministic=not is_dropping,
            precision=self.precision,
        )
        return dense("out", self.out_features or features)(mixed)

    def _through_cache(
        self, key: Array, value: Array, mask: Array | None
    ) -> tuple[Array, Array, Array | None]:
        has_cache = self.has_variable("cache", "cached_key")
        keys = self.variable("cache", "cached_key", jnp.zeros_like, key)
        values = self.variable("cache", "cached_value", jnp.zeros_like, value)
        index = self.variable("cache", "cache_index", jnp.zeros, (), jnp.int32)
        if not has_cache:
            return key, value, mask
        keys.value = sequences.cached(keys.value, key, index.value)
        values.value = sequences.cached(values.value, value, index.value)
        mask = sequences.decoding_mask(keys.value, index.value, mask)
        index.value += 1
        return keys.value, values.value, mask


class _Cell(_OfDenseLayers, nn.RNNCellBase):
    features: int
    _: KW_ONLY
    gate_fn: Activation = nn.sigmoid
    activation_fn: Activation = nn.tanh
    recurrent_kernel_init: Initializer | None = None
    carry_init: Initializer = nn.initializers.zeros

    @property
    def num_feature_axes(self) -> int:
        """The features and the coordinates. `nn.RNN` takes the axis before them for time."""
        return 2

    @nn.nowrap
    def _initial_state(self, rng: Array, input_shape: tuple[int, ...]) -> Array:
        return sequences.initial_state(
            self.algebra, self.features, input_shape, self.carry_init, rng, self.param_dtype
        )

    def _from_state(self, gates: int, state: Array) -> Array:
        init = self.recurrent_kernel_init
        return self._dense("dense_h", gates * self.features, kernel_init=init)(state)


class AlgebraGRUCell(_Cell):
    """A GRU for `nn.RNN`, whose weights are in the algebra. Its gates act on each coordinate.

    `dense_i` reads the input and `dense_h` the state. The outputs of both are the reset gate's, the
    update gate's and the candidate's features, in that order.

    >>> from cstar_experiments.algebras import Quaternion
    >>> net, x = nn.RNN(AlgebraGRUCell(Quaternion(), 5)), jnp.ones((3, 7, 2, 4))
    >>> jax.eval_shape(net.init_with_output, jax.random.key(0), x)[0].shape
    (3, 7, 5, 4)
    """

    @nn.compact
    def __call__(self, carry: Array, inputs: ArrayLike) -> tuple[Array, Array]:
        from_input = self._dense("dense_i", 3 * self.features)(inputs)
        from_state = self._from_state(3, carry)
        state = sequences.gru_step(carry, from_input, from_state, self.gate_fn, self.activation_fn)
        return state, state

    @nn.nowrap
    def initialize_carry(self, rng: Array, input_shape: tuple[int, ...]) -> Array:
        return self._initial_state(rng, input_shape)


class AlgebraLSTMCell(_Cell):
    """An LSTM for `nn.RNN`, whose weights are in the algebra. Its gates act on each coordinate.

    `dense_i` reads the input, without a bias, and `dense_h` the last output. Both give the
    features of the input gate, the forget gate, the candidate and the output gate, in that order.
    """

    @nn.compact
    def __call__(self, carry: LSTMCarry, inputs: ArrayLike) -> tuple[LSTMCarry, Array]:
        memory, output = carry
        signals = self._dense("dense_i", 4 * self.features, use_bias=False)(inputs)
        signals += self._from_state(4, output)
        memory, output = sequences.lstm_step(memory, signals, self.gate_fn, self.activation_fn)
        return (memory, output), output

    @nn.nowrap
    def initialize_carry(self, rng: Array, input_shape: tuple[int, ...]) -> LSTMCarry:
        first, second = jax.random.split(rng)
        return self._initial_state(first, input_shape), self._initial_state(second, input_shape)
