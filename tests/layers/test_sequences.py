"""The layers for sequences: beside Flax's, beside their definitions, and in NNX."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from support.algebra_zoo import draw, named

from cstar_experiments import nets
from cstar_experiments import nnx as our_nnx
from cstar_experiments.algebras import AlgebraError, Matrices, Quaternion, Real, TableAlgebra

H, KEY = Quaternion(), jax.random.key(0)
CAUSAL = np.tril(np.ones((5, 5), bool))
close = partial(np.testing.assert_allclose, rtol=0, atol=2e-4)
#: One algebra of each field, and one with no inner product, run in `make test`.
ALGEBRAS = [
    pytest.param(name, marks=() if name in ("dual", "complex_matrix") else pytest.mark.slow)
    for name in ("dual", "complex_matrix", "quaternion", "octonion", "parametrised", "custom")
]


def random_weights(layer, *inputs):
    rng, shapes = np.random.default_rng(0), jax.eval_shape(layer.init, KEY, *inputs)["params"]
    return jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32), shapes)


def applied(layer, params, *inputs, **options):
    return jax.jit(partial(layer.apply, **options))({"params": params}, *inputs)


def dense(algebra, params, x):
    """By the table, in NumPy."""
    whole = {
        k: params[k] + 1j * params.get(f"{k}_imag", 0) for k in ("kernel", "bias") if k in params
    }
    table = params.get("table", algebra.structure_constants())
    y = np.einsum("aio,...ib,abc->...oc", whole["kernel"], x, table) + whole.get("bias", 0)
    return y if algebra.field == "complex" else y.real


def test_over_the_reals_attention_is_flaxs():
    queries, keys = draw(Real(), 2, 3, 4), draw(Real(), 2, 5, 3)
    options = {"qkv_features": 6, "out_features": 2, "dropout_rate": 0.3, "deterministic": False}
    theirs, ours = nn.MultiHeadAttention(3, **options), nets.AlgebraAttention(Real(), 3, **options)
    weights = random_weights(theirs.clone(deterministic=True), queries, keys)
    params = {}
    for name, own in weights.items():
        bias = own["bias"].reshape(-1, 1)
        params[name] = {"kernel": own["kernel"].reshape(1, -1, len(bias)), "bias": bias}
    given = {"mask": draw(Real(), 2, 3, 3, 5) > -1, "dropout_rng": KEY}
    found = applied(ours, params, queries[..., None], keys[..., None], **given)
    close(found[..., 0], applied(theirs, weights, queries, keys, **given))


@pytest.mark.parametrize(("name", "gates"), [("GRUCell", "rzn"), ("LSTMCell", "ifgo")])
def test_over_the_reals_a_cell_is_flaxs(name, gates):
    x, lengths = draw(Real(), 2, 5, 3), np.array([5, 2])
    rnn = partial(nn.RNN, reverse=True, return_carry=True)
    theirs, ours = rnn(getattr(nn, name)(4)), rnn(getattr(nets, f"Algebra{name}")(Real(), 4))
    weights = random_weights(theirs, x)
    cell = {}
    for source in "ih":
        layers = [weights["cell"][source + gate] for gate in gates]
        kernel = np.hstack([layer["kernel"] for layer in layers])[None]
        bias = np.hstack([layer.get("bias", np.zeros(4)) for layer in layers])[:, None]
        cell[f"dense_{source}"] = {"kernel": kernel, "bias": bias}
    found = applied(ours, {"cell": cell}, x[..., None], seq_lengths=lengths)
    wanted = applied(theirs, weights, x, seq_lengths=lengths)
    jax.tree.map(lambda a, b: close(a[..., 0], b), found, wanted)


def test_over_the_reals_the_embedding_is_flaxs():
    table, query = draw(Real(), 6, 3), draw(Real(), 2, 3)
    theirs = nn.Embed(6, 3).bind({"params": {"embedding": table}})
    ours = nets.AlgebraEmbed(Real(), 6, 3).bind({"params": {"embedding": table[..., None]}})
    tokens = jnp.array([[5, 0], [-1, 6]])
    close(ours(tokens)[..., 0], theirs(tokens))
    close(ours.attend(query[..., None]), theirs.attend(query))


@pytest.mark.parametrize("name", ALGEBRAS)
def test_attention_is_its_definition(name):
    algebra = named(name)
    layer, x = nets.AlgebraAttention(algebra, 2), draw(algebra, 5, 4, algebra.dim)
    params = random_weights(layer, x)
    query, key, value = (
        dense(algebra, params[part], x).reshape(5, 2, -1) for part in ("query", "key", "value")
    )
    terms = query.shape[-1] * (2 if algebra.field == "complex" else 1)
    scores = np.einsum("qhn,khn->hqk", query.conj(), key).real / np.sqrt(terms)
    shares = np.exp(scores) * CAUSAL
    mixed = np.einsum("hqk,khn->qhn", shares / shares.sum(-1, keepdims=True), value)
    wanted = dense(algebra, params["out"], mixed.reshape(x.shape))
    close(applied(layer, params, x, mask=CAUSAL), wanted)


@pytest.mark.parametrize("name", ALGEBRAS)
def test_an_lstm_is_its_definition(name):
    algebra = named(name)
    layer, x = nn.RNN(nets.AlgebraLSTMCell(algebra, 2)), draw(algebra, 1, 3, 3, algebra.dim)
    params = random_weights(layer, x)
    memory, output = np.zeros((2, 2, 2, algebra.dim))  # Each as its real and imaginary parts
    for item in x[0]:
        signals = dense(algebra, params["cell"]["dense_i"], item)
        signals = signals + dense(algebra, params["cell"]["dense_h"], output[0] + 1j * output[1])
        i, f, g, o = np.split(np.stack([signals.real, signals.imag]), 4, axis=1)
        memory = memory / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        output = np.tanh(memory) / (1 + np.exp(-o))
    close(applied(layer, params, x)[0, -1], output[0] + 1j * output[1])


def test_in_a_skew_basis_the_score_is_still_the_trace_of_the_product():
    matrices, change = Matrices(2), np.eye(4) + draw(Real(), 4, 4) / 3
    back, transposing = np.linalg.inv(change), np.eye(4)[[0, 2, 1, 3]]
    table = np.einsum("iu,jv,uvw,wk->ijk", change, change, matrices.structure_constants(), back)
    skew = TableAlgebra(table, involution=change @ transposing @ back)
    rows, query = draw(skew, 6, 1, 4), draw(skew, 1, 4)
    found = applied(nets.AlgebraEmbed(skew, 6, 1), {"embedding": rows}, query, method="attend")
    traces = [np.trace((query @ change).reshape(2, 2).T @ (r @ change).reshape(2, 2)) for r in rows]
    close(found, np.array(traces) / np.square(change).sum(1).mean())


@pytest.mark.parametrize("name", ["quaternion", "biquaternion"])
def test_decoding_gives_the_causal_outputs_in_linen_and_nnx(name):
    algebra = named(name)
    x, module = draw(algebra, 2, 5, 2, 4), our_nnx.AlgebraAttention(algebra, 2, 2, rngs=nnx.Rngs(0))
    layer = nets.AlgebraAttention(algebra, 2, decode=True)
    params = random_weights(layer, x)
    wanted = applied(layer.clone(decode=False), params, x, mask=CAUSAL)
    shapes = jax.eval_shape(layer.init, KEY, x)["cache"]
    state = {"cache": jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)}
    step, nnx_step = jax.jit(partial(layer.apply, mutable="cache")), nnx.jit(type(module).__call__)
    nnx.update(module, params)
    module.init_cache(x.shape)
    module = nnx.view(module, decode=True)
    for time in range(5):
        now = slice(time, time + 1)
        found, state = step({"params": params, **state}, x[:, now])
        close(found, wanted[:, now])
        close(nnx_step(module, x[:, now]), wanted[:, now])
    with pytest.raises(AlgebraError, match="one position at a time"):
        step({"params": params, **state}, x)


@pytest.mark.parametrize("name", ["AlgebraGRUCell", "AlgebraLSTMCell"])
def test_an_nnx_cell_runs_in_nnxs_rnn_with_linens_weights(name):
    algebra = named("biquaternion")
    x, layer = draw(algebra, 2, 5, 3, 4), nn.RNN(getattr(nets, name)(algebra, 2))
    module = nnx.RNN(getattr(our_nnx, name)(algebra, 3, 2, rngs=nnx.Rngs(0)))
    params = {"cell": nnx.to_pure_dict(nnx.state(module.cell))}
    assert jax.tree.map(np.shape, params) == jax.tree.map(np.shape, random_weights(layer, x))
    close(nnx.jit(nnx.RNN.__call__)(module, x), applied(layer, params, x))


def test_an_nnx_embedding_starts_at_unit_length_and_has_linens_weights():
    module = our_nnx.AlgebraEmbed(named("biquaternion"), 500, 3, rngs=nnx.Rngs(0))
    tokens = np.arange(500)
    rows = module(tokens)
    assert np.diag(module.attend(rows)).mean() == pytest.approx(1, abs=0.05)
    params = nnx.to_pure_dict(nnx.state(module))
    close(applied(nets.AlgebraEmbed(module.algebra, 500, 3), params, tokens), rows)


def test_nnx_attention_drops_weights_until_eval():
    module = our_nnx.AlgebraAttention(H, 1, 2, dropout_rate=0.5, rngs=nnx.Rngs(0))
    call = partial(nnx.jit(type(module).__call__), module, draw(H, 5, 2, 4))
    assert not np.allclose(call(), call())
    module.eval()
    close(call(), call())


@pytest.mark.parametrize(
    ("layer", "inputs", "message"),
    [
        (nets.AlgebraAttention(H, 2), [np.ones((5, 3, 4))], "must divide the 3 qkv_features"),
        (nets.AlgebraAttention(H, 1), [np.ones((5, 3, 4)), CAUSAL], "inputs of shape"),
        (nets.AlgebraAttention(H, 1), [np.ones((5, 3, 4)), None, CAUSAL], "needs inputs_k"),
        (nets.AlgebraEmbed(H, 3, 2), [np.ones(2)], "must be integers"),
        (nn.RNN(nets.AlgebraGRUCell(H, 2)), [np.ones((2, 5, 3))], "inputs of shape"),
    ],
)
def test_wrong_inputs_are_refused(layer, inputs, message):
    with pytest.raises(AlgebraError, match=message):
        jax.eval_shape(layer.init, KEY, *inputs)
