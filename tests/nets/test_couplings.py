"""Each coupling against the explicit matrices that define it, and FedAvg against its clients."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.linen import leaky_relu
from scipy import ndimage

from cstar_experiments.algebras import AlgebraError, BlockDiagonal, Diagonal, Matrices
from cstar_experiments.data.generated.shifts import Shift
from cstar_experiments.nets import SubmodelMLP, submodel_loss
from cstar_experiments.nets.couplings import (
    CoupledNet,
    FedAvg,
    Graph,
    Hub,
    Indicator,
    Mixture,
    Ring,
    Trunk,
)
from cstar_experiments.nets.submodel_methods import Outputs

D, BATCH, UNITS = 9, 2, (7, 6, 8, 4)
#: A star, a tail, a triangle and a sub-model on its own.
EDGES = ((0, 1), (0, 2), (0, 3), (4, 0), (4, 5), (5, 6), (6, 7), (5, 7))


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True), jax.numpy_rank_promotion("raise"):
        yield


def example(net):
    rng, size = np.random.default_rng(0), net.algebra.size
    shapes = jax.eval_shape(lambda: net.init(jax.random.key(0), method="layers"))
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape) / 4, shapes)
    return params, *(rng.normal(size=(size, BATCH, n)) for n in (net.units[0], net.units[-1]))


def assert_same_loss_and_gradients(net, definition):
    params, x, targets = example(net)

    def loss(forward, params):
        outputs = forward(params, x)
        return submodel_loss((outputs.diagonal - targets) ** 2, outputs)

    found = (jax.jit(jax.value_and_grad(partial(loss, f)))(params) for f in (net.apply, definition))
    for ours, theirs in zip(*map(jax.tree.leaves, found), strict=True):
        assert ours.dtype == np.float64 and np.abs(theirs).max() > 1e-5
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)
    predicted = jax.jit(net.predict)(net.apply(params, method="layers"), x)
    np.testing.assert_allclose(predicted, definition(params, x).diagonal, rtol=0, atol=1e-10)


def as_matrices(x, size):
    """Sub-model × sample × unit × row × column, with a sample of sub-model j at (j, j)."""
    eye = np.eye(size)[: len(x)]
    return jnp.einsum("jbi,jk,jc->jbikc", x, eye, eye)


def times(weight, z):
    return jnp.einsum("oikm,jbimc->jbokc", weight, z)


def diagonal_of(z):
    return jnp.einsum("jbojj->jbo", z[..., : len(z), : len(z)])


def graph_matrices(net, params, edges):
    """W[o, i] and b[o] with their zeros: the diagonal, then the edges row by row."""
    size = net.algebra.size
    joined = sorted({*edges, *((m, k) for k, m in edges)})
    rows, columns = np.array([*((j, j) for j in range(size)), *joined]).T
    for layer in params["params"].values():
        yield [
            jnp.moveaxis(
                jnp.zeros((size, size, *a.shape[1:])).at[rows, columns].set(a), (0, 1), (-2, -1)
            )
            for a in (layer["kernel"], layer["bias"])
        ]


@pytest.mark.parametrize("coupling", [Ring(), Graph(EDGES)])
def test_a_graph_is_the_papers_net_with_zeros_off_its_edges(coupling):
    net = CoupledNet(Matrices(D), UNITS, coupling)
    edges = coupling.edges or [(j, (j + 1) % D) for j in range(D)]

    def definition(params, x):
        z, eye = as_matrices(x, D), np.eye(D, dtype=bool)[None, None, None]
        for number, (weight, bias) in enumerate(graph_matrices(net, params, edges)):
            z = times(weight, jnp.where(eye, leaky_relu(z), z) if number else z) + bias[None, None]
        squares = jnp.where(eye, 0, z**2)
        crossing = jnp.einsum("jbojc->jbo", squares) + jnp.einsum("jbokj->jbo", squares)
        return Outputs(diagonal_of(z), crossing)

    assert_same_loss_and_gradients(net, definition)


@pytest.mark.parametrize("complete", [True, False])
def test_a_complete_graph_is_dense_and_an_empty_one_diagonal(complete):
    edges = [(k, m) for k in range(3) for m in range(k)] if complete else []
    net = CoupledNet(Matrices(3), UNITS, Graph(edges))
    plain, size = (
        SubmodelMLP((Matrices if complete else Diagonal)(3), UNITS, "literal"),
        1 + 2 * complete,
    )

    def definition(params, x):
        stored = {}
        for number, (weight, bias) in enumerate(graph_matrices(net, params, edges)):
            name, order = f"size{size}_layer{number}", "komi" if number else "mkoi"
            if complete:
                stored[f"{name}_kernel"] = jnp.einsum(f"oikm->{order}", weight)[None]
                stored[f"{name}_bias"] = jnp.einsum("okc->cko", bias)[None]
            else:
                blocks = jnp.einsum("oigg->goi", weight)
                stored[f"{name}_kernel"] = jnp.expand_dims(blocks, (1, 3) if number else (1, 2))
                stored[f"{name}_bias"] = jnp.einsum("ogg->go", bias)[:, None, None]
        return plain.apply({"params": stored}, x)

    assert_same_loss_and_gradients(net, definition)


@pytest.mark.parametrize("kind", [Mixture, Hub])
def test_hubs_are_further_rows_of_the_matrices(kind):
    size, rank = 5, 3
    net, whole = CoupledNet(Matrices(size), UNITS, kind(rank)), size + rank
    eye = np.eye(whole)

    def expectation(a):
        return a * np.broadcast_to(eye, a.shape)

    def definition(params, x):
        z = as_matrices(x, whole)
        for number, layer in enumerate(params["params"].values()):
            activation = leaky_relu if number < len(UNITS) - 2 else jax.nn.identity
            every = np.r_[np.ones(size), np.zeros(rank)]
            u = jnp.einsum("iro,rk,m->oikm", layer["kernel"], eye[size:], every)
            b = jnp.einsum("ro,rk,m->okm", layer["bias"], eye[size:], every)
            c = rank**0.5 * jax.nn.softmax(10 * layer["logits"])
            v = partial(jnp.einsum, "km,...mc->...kc", eye[:, :size] @ c @ eye[size:])
            if kind is Hub:
                z = expectation(v(activation(times(u, z) + b[None, None])))
            else:
                z = activation(times(expectation(v(u)), z) + expectation(v(b))[None, None])
        return Outputs(diagonal_of(z), jnp.zeros_like(diagonal_of(z)))

    assert_same_loss_and_gradients(net, definition)


def test_a_trunk_is_one_net_with_a_last_layer_each():
    def definition(params, x):
        *hidden, last = params["params"].values()
        for layer in hidden:
            x = leaky_relu(x @ layer["kernel"] + layer["bias"][None, None])
        y = jnp.stack([x[j] @ last["own_kernel"][j] + last["own_bias"][j, None] for j in range(D)])
        return Outputs(y, jnp.zeros_like(y))

    assert_same_loss_and_gradients(CoupledNet(Diagonal(D), UNITS, Trunk()), definition)


def test_an_indicator_is_an_input_for_each_sub_model():
    def definition(params, x):
        first, *later = params["params"].values()
        x = jnp.concatenate([x, jnp.eye(D)[:, None].repeat(BATCH, 1)], 2)
        y = x @ jnp.concatenate([first["kernel"], first["own_bias"]]) + first["bias"][None, None]
        for layer in later:
            y = leaky_relu(y) @ layer["kernel"] + layer["bias"][None, None]
        return Outputs(y, jnp.zeros_like(y))

    assert_same_loss_and_gradients(CoupledNet(Diagonal(D), UNITS, Indicator()), definition)


@pytest.mark.parametrize("kind", [Mixture, Hub])
def test_convolutional_hubs_are_plain_convolutions_mixed(kind):
    shape, rank = (7, 6, 3), 4
    net = CoupledNet(Matrices(3), (126, 5, 6, 2), kind(rank), shape=shape)
    convolve = partial(jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))

    def definition(params, x):
        (*hidden, last), rows = params["params"].values(), []
        for j, own in enumerate(x):
            h = own.reshape(-1, *shape)
            for layer in hidden:
                c = rank**0.5 * jax.nn.softmax(10 * layer["logits"][j])
                kernels = jnp.moveaxis(layer["kernel"], 3, 0)
                z = jax.vmap(lambda k, h=h: convolve(h, k, (2, 2), "SAME"))(kernels)
                z += layer["bias"][:, None, None, None]
                mix = partial(jnp.tensordot, c, axes=1)
                h = mix(leaky_relu(z)) if kind is Hub else leaky_relu(mix(z))
            z = jnp.einsum("bi,iro->bro", h.reshape(BATCH, -1), last["kernel"]) + last["bias"][None]
            rows.append(
                jnp.einsum("r,bro->bo", rank**0.5 * jax.nn.softmax(10 * last["logits"][j]), z)
            )
        return Outputs(jnp.stack(rows), jnp.zeros((3, BATCH, 2)))

    assert_same_loss_and_gradients(net, definition)


def test_a_round_of_fedavg_is_the_mean_of_its_clients_steps():
    net, rate = CoupledNet(Diagonal(3), UNITS, FedAvg(local_steps=4)), 0.05
    weights, rng = net.apply(example(net)[0], method="layers"), np.random.default_rng(1)
    x, targets = (rng.normal(size=(4, 3, BATCH, n)) for n in (UNITS[0], UNITS[-1]))

    def problem(step):
        return net.plan(), x[step], lambda y: ((y - targets[step]) ** 2).mean((1, 2)).sum()

    @jax.jit
    @jax.grad
    def gradient(weights, h, target):
        for layer in weights:
            y = h @ layer["kernel"] + layer["bias"][None]
            h = leaky_relu(y)
        return ((y - target) ** 2).mean()

    clients = [weights] * 3
    for step, j in np.ndindex(4, 3):
        grads = gradient(clients[j], x[step, j], targets[step, j])
        clients[j] = jax.tree.map(lambda w, g: w - rate * np.asarray(g), clients[j], grads)
    sizes = np.array([0.5, 0.25, 2.25])
    wanted = jax.tree.map(
        lambda start, *ends: np.average(ends, 0, sizes) - start, weights, *clients
    )
    found = jax.jit(lambda w: net.coupling.mean_change(w, problem, rate, sizes))(weights)[1]
    jax.tree.map(partial(np.testing.assert_allclose, rtol=0, atol=1e-10), found, wanted)


@pytest.mark.parametrize("coupling", [Ring(), Mixture(), Hub(), Trunk(), FedAvg()])
def test_nothing_grows_faster_than_the_sub_models(coupling):
    def values(size):
        net = CoupledNet(Matrices(size), UNITS, coupling)
        params, x, _ = example(net)
        program = jax.make_jaxpr(jax.grad(lambda p: sum(map(jnp.sum, net.apply(p, x)))))(params)
        made = [value for step in program.eqns for value in step.outvars]
        return sum(value.aval.size for value in (*made, *program.jaxpr.constvars))

    assert 2 < values(1000) / values(100) < 10.01


@pytest.mark.parametrize(
    ("algebra", "coupling", "words"),
    [
        (Matrices(4), Graph([(0, 4)]), "from 0 to 3"),
        (BlockDiagonal([2, 2]), Graph([(0, 1), (1, 2)]), r"\[1, 2\] joins sub-models that"),
        (Diagonal(4), Ring(), "keeps apart"),
        (Diagonal(4), Hub(), "keeps apart"),
        (Matrices(3000), Graph([(0, j) for j in range(1, 3000)]), "too dense"),
    ],
)
def test_a_coupling_that_cannot_be_is_refused(algebra, coupling, words):
    with pytest.raises(AlgebraError, match=words):
        CoupledNet(algebra, UNITS, coupling)


def test_shifts_turn_as_numpy_and_scipy_do():
    images = np.random.default_rng(0).integers(0, 256, (7, 3, 6, 6, 2)).astype(np.uint8)
    rows = images.reshape(7, 3, -1)
    turns = Shift("turns", 7, (6, 6, 2), 10).pictures(rows).reshape(images.shape)
    angles = Shift("angles", 7, (6, 6, 2), 10).pictures(rows / 255).reshape(images.shape)
    for j, own in enumerate(images):
        np.testing.assert_array_equal(turns[j], np.rot90(own, j, (1, 2)))
        wanted = ndimage.rotate(
            own / 255, 360 * j / 7, (1, 2), False, order=1, mode="grid-constant"
        )
        np.testing.assert_allclose(angles[j], wanted, atol=1e-6)
    labels = Shift("labels", 7, (6, 6, 2), 10).labels(np.tile(np.arange(10), (7, 1)))
    assert (np.sort(labels) == labels[0]).all() and len(np.unique(labels, axis=0)) == 4
    np.testing.assert_array_equal(labels[4:], labels[:3])
