from itertools import permutations

import jax
import numpy as np
import pytest
from flax import nnx

from cstar_experiments import nnx as our_nnx
from cstar_experiments.algebras import AlgebraError, Hecke, SymmetricGroup, assert_laws
from cstar_experiments.layers import hecke_dense
from cstar_experiments.nets import HeckeDense
from cstar_experiments.nets.set_nets import HeckeNet, MemberMLP, SetAttention

RNG = np.random.default_rng(0)


def lifted(algebra, group, a):
    """As a function on the group that is constant on double cosets."""
    order = algebra.order
    patterns = [tuple(b if b < order else None for b in g[:order]) for g in group.permutations]
    places = np.array([algebra.patterns.index(pattern) for pattern in patterns])
    return a[..., places] / np.bincount(places)[places]


@pytest.mark.parametrize("members, order", [(4, 1), (3, 2), (5, 2), (4, 3), (6, 3)])
def test_the_algebra_and_its_layer_are_a_corner_of_the_groups(members, order):
    algebra, group = Hecke(order, members), SymmetricGroup(members)

    def convolved(a, b):
        return np.bincount(group.table.ravel(), np.outer(a, b).ravel())

    a, b = RNG.normal(size=(2, algebra.dim))
    product = np.einsum("i,j,ijk->k", a, b, algebra.structure_constants())
    a_lifted, b_lifted, wanted = (lifted(algebra, group, one) for one in (a, b, product))
    np.testing.assert_allclose(convolved(a_lifted, b_lifted), wanted, atol=1e-12)
    assert algebra.laws.cstar and algebra.laws.commutative == (order == 1)

    x = RNG.normal(size=(members,) * order)
    tuples = tuple(np.argsort(group.permutations)[:, :order].T)
    layer = jax.jit(lambda x, w: hecke_dense(algebra, x[None, ..., None], w[None, None]))
    found = np.asarray(layer(x, a))[0, ..., 0]
    np.testing.assert_allclose(found[tuples], convolved(a_lifted, x[tuples]), atol=1e-5)


def test_the_number_of_weights_does_not_grow_with_the_set():
    assert [Hecke(order, 1000).dim for order in (1, 2, 3)] == [2, 7, 34]
    assert_laws(Hecke(2, 10**6))
    with pytest.raises(AlgebraError, match="from 1 to 3"):
        Hecke(4)


def test_a_pattern_that_a_small_set_lacks_adds_nothing():
    x, kernel = RNG.normal(size=(1, 3, 3, 2)), RNG.normal(size=(2, 2, 7))
    layer = jax.jit(hecke_dense, static_argnums=0)
    np.testing.assert_allclose(
        layer(Hecke(2), x, kernel), layer(Hecke(2, 3), x, kernel[..., :6]), atol=1e-6
    )


def test_the_nnx_module_is_the_linen_one():
    x, layer = RNG.normal(size=(1, 3, 3, 2)), our_nnx.HeckeDense(Hecke(2), 2, 2, rngs=nnx.Rngs(0))
    weights = {"params": nnx.to_pure_dict(nnx.state(layer))}
    wanted = jax.jit(HeckeDense(Hecke(2), 2).apply)(weights, x)
    np.testing.assert_allclose(jax.jit(layer.__call__)(x), wanted, atol=1e-6)


@pytest.mark.parametrize(
    "net",
    [HeckeNet(Hecke(2), outputs=2, width=4, depth=2), MemberMLP(outputs=2, width=4)]
    + [SetAttention(outputs=2, width=4, depth=2)],
    ids=lambda net: type(net).__name__,
)
def test_a_net_ignores_order_and_padding(net):
    members = RNG.normal(size=(3, 2)).astype(np.float32)
    shapes = jax.eval_shape(net.init, jax.random.key(0), members[None])
    weights = jax.tree.map(lambda leaf: RNG.normal(size=leaf.shape).astype(np.float32), shapes)
    padded = np.vstack([members, np.full((1, 2), np.nan, np.float32)])[list(permutations(range(4)))]
    found = jax.jit(net.apply)(weights, padded, ~np.isnan(padded[..., 0]))
    alone = jax.jit(net.apply)(weights, members[None])
    np.testing.assert_allclose(found, np.repeat(alone, 24, 0), rtol=1e-4, atol=1e-4)
