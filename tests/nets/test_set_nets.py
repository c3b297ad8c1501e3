"""The nets for sets: their symmetries, and the group net against the paper's equations."""

from itertools import permutations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.random_weights import randomised

from cstar_experiments.algebras import AlgebraError, SymmetricGroup
from cstar_experiments.nets.deepsets import DeepSet
from cstar_experiments.nets.group_net import GroupNet, lift


def sets_of(size):
    return np.random.default_rng(0).normal(size=(7, size, 5)).astype(np.float32)


def under_every_order(net, sets):
    _, apply = randomised(net, sets)
    return np.array([apply(sets[:, o]) for o in permutations(range(sets.shape[1]))])


@pytest.mark.parametrize("options", [{}, {"equivariant": True}, {"head_depth": 2}])
def test_deepsets_ignore_the_order(options):
    outputs = under_every_order(DeepSet(10, 8, **options), sets_of(4))
    assert np.ptp(outputs, axis=0).max() < 1e-5 < 1e-3 < np.ptp(outputs, axis=1).min()


@pytest.mark.parametrize(("size", "method"), [(3, "literal"), (3, "auto"), (4, "fourier")])
def test_with_a_constant_bias_reordering_only_permutes_the_group_nets_outputs(size, method):
    group = SymmetricGroup(size)
    net = GroupNet(group, 10, 8, 3, constant_bias=True, method=method)
    outputs = under_every_order(net, sets_of(size))
    assert np.ptp(outputs[0], axis=-1).min() > 1e-2
    for order, output in zip(group.permutations, outputs, strict=True):
        inverse = group.permutations.tolist().index(np.argsort(order).tolist())
        np.testing.assert_allclose(output, outputs[0][..., group.table[:, inverse]], atol=1e-4)
    assert np.ptp(outputs.mean(-1), axis=0).max() < 1e-4


def test_a_bias_per_group_element_makes_the_order_matter():
    outputs = under_every_order(GroupNet(SymmetricGroup(3), 10, 8, 2, False), sets_of(3))
    assert np.ptp(outputs.mean(-1), axis=0).max() > 1e-2


def test_lifting_uses_the_inverse_permutation():
    group = SymmetricGroup(3)
    lifted = lift(group, jnp.array([[[10.0], [11.0], [12.0]]]))
    assert lifted[0, :, group.basis.index("120")].tolist() == [12, 10, 11]


def by_definition(params, sets):
    """y(g) = Σ_h W(h) x(h⁻¹g) + b(g), in plain loops."""
    group = list(permutations(range(sets.shape[1])))
    x = {g: np.concatenate([sets[:, g.index(i)] for i in range(len(g))], 1) for g in group}
    for depth in range(len(params)):
        kernel, bias = (np.asarray(params[f"layer_{depth}"][name]) for name in ("kernel", "bias"))
        x = {g: np.where(v > 0, v, 0.01 * v) if depth else v for g, v in x.items()}
        x = {
            g: bias[:, n] + sum(x[tuple(map(h.index, g))] @ kernel[m] for m, h in enumerate(group))
            for n, g in enumerate(group)
        }
    return np.stack(list(x.values()), -1)


@pytest.mark.parametrize("size", [2, 4])
def test_both_methods_agree_with_the_definition_and_in_every_gradient(size):
    with jax.enable_x64():
        sets, gradients = sets_of(size).astype(float), []
        for method in ("literal", "fourier"):
            net = GroupNet(SymmetricGroup(size), 3, 6, 2, constant_bias=False, method=method)
            variables = {"params": randomised(net, sets)[0]}

            def loss(variables, net=net):
                outputs = net.apply(variables, sets)
                return jnp.sin(outputs).sum(), outputs

            gradient, outputs = jax.jit(jax.grad(loss, has_aux=True))(variables)
            np.testing.assert_allclose(
                outputs, by_definition(variables["params"], sets), atol=1e-10
            )
            gradients.append(np.concatenate([g.ravel() for g in jax.tree.leaves(gradient)]))
        np.testing.assert_allclose(*gradients, atol=1e-10)


def test_the_calibrated_rule_counts_the_groups_order():
    net = GroupNet(SymmetricGroup(3), 10, 32, 2, constant_bias=False, fan_in_init=True)
    params = jax.jit(net.init)(jax.random.key(0), sets_of(3))["params"]
    for name, fan_in in (("layer_0", 6 * 15), ("layer_1", 6 * 32)):
        for weights in params[name].values():
            assert 0.9 < abs(weights).max() * fan_in**0.5 <= 1


def test_a_set_of_another_size_is_refused():
    with pytest.raises(AlgebraError, match="takes sets of 3 members; got 4"):
        GroupNet(SymmetricGroup(3), 10, 8).init(jax.random.key(0), sets_of(4))
