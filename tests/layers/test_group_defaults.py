"""Over a group, layers keep its symmetry by default, or refuse."""

from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose
from support.algebra_zoo import draw, jit, named
from support.layer_oracles import random_variables

from cstar_experiments import algebras as a
from cstar_experiments import layers, nets
from cstar_experiments import nnx as algebra_nnx
from cstar_experiments.algebras import AlgebraError
from cstar_experiments.nets import assert_equivariant

P4, P4M, S3 = a.CyclicGroup(4), named("dihedral_group"), named("symmetric_group")
slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.mark.parametrize("group", [P4, slow(P4M)], ids=str)
def test_linen_layers_between_group_convolutions_are_equivariant_in_evaluation(group):
    net = nn.Sequential(
        [
            nets.AlgebraLiftingConv(group, 4, (3, 3)),
            nets.AlgebraBatchNorm(group, True),
            nets.AlgebraDense(group, 4),
            nets.AlgebraLayerNorm(group),
            nets.AlgebraConv(group, 4, (1, 1)),
            nets.AlgebraGroupNorm(group, 2),
            nets.AlgebraBatchNorm(group, True, use_bias=False),
        ]
    )
    x = draw(group, 2, 5, 5, 1)
    function = partial(jit(net.apply), random_variables(net, x))
    assert_equivariant(function, group, x, "picture", "features", 1e-5)


def test_nnx_layers_are_equivariant_after_training():
    rngs, options = nnx.Rngs(0), {"bias_init": nnx.initializers.normal(1)}
    net = nnx.Sequential(
        algebra_nnx.AlgebraBatchNorm(S3, 2, momentum=0, rngs=rngs, **options),
        algebra_nnx.AlgebraDense(S3, 2, 2, rngs=rngs, **options),
        algebra_nnx.AlgebraLayerNorm(S3, 2, rngs=rngs, **options),
        algebra_nnx.AlgebraBatchNorm(S3, 2, momentum=0, use_bias=False, rngs=rngs),
    )
    x, call = draw(S3, 5, 2, 6), nnx.jit(lambda net, x: net(x))
    call(net, x)
    net.eval()
    assert_equivariant(partial(call, net), S3, x, tolerance=1e-5)


def test_the_function_batch_norm_is_equivariant_with_moments_that_it_returned():
    x, norm = draw(P4, 5, 2, 4), jit(partial(layers.batch_norm, P4))
    moments = norm(x)[1]
    assert_equivariant(lambda x: norm(x, moments=moments)[0], P4, x, tolerance=1e-5)


@pytest.mark.parametrize(
    "layer",
    [nets.AlgebraDense(P4, 2), nets.AlgebraBatchNorm(P4, True), nets.GroupNet(S3, 2, 2, 2)],
    ids=["dense", "norm", "GroupNet"],
)
def test_weights_with_a_bias_for_each_element_are_applied_as_they_are(layer):
    x, explicit = draw(P4, 5, 3, 4), layer.clone(constant_bias=False)
    variables = random_variables(explicit, x)
    assert_allclose(jit(layer.apply)(variables, x), jit(explicit.apply)(variables, x))


@pytest.mark.parametrize(
    "layer",
    [nets.AlgebraDense(a.Quaternion(), 3), nets.AlgebraBatchNorm(P4, True, whiten=True)],
    ids=["no group", "whitening"],
)
def test_with_no_symmetry_to_keep_a_bias_is_a_whole_element(layer):
    assert random_variables(layer, draw(P4, 5, 3, 4))["params"]["bias"].shape == (3, 4)


@pytest.mark.parametrize("pool", [nets.max_pool, nets.avg_pool])
@pytest.mark.parametrize(
    ("group", "space", "geometry"),
    [
        (P4, (7, 7), ((2, 2), 2)),
        (P4, (7, 7), ((2, 2), 2, "SAME")),
        (P4M, (8, 8), ((3, 3), 2, "SAME")),
        (P4, (8, 8), ((2, 4), 2)),
        (P4, (2, 8, 7), ((2, 2, 2), 2)),
        (a.DihedralGroup(1), (8, 7), ((2, 2), 2)),
    ],
)
def test_pooling_refuses_windows_that_break_the_symmetry(pool, group, space, geometry):
    x = draw(group, 1, *space, 2, group.dim)
    with pytest.raises(AlgebraError, match=f"'{group.name}'.*check_symmetry=False"):
        pool(group, x, *geometry)
    jax.eval_shape(lambda: pool(group, x, *geometry, check_symmetry=False))


@pytest.mark.parametrize(
    ("group", "space", "geometry"),
    [
        (P4, (7, 5), ((3, 3), 2)),
        (P4M, (6, 4), ((2, 2), 2)),
        (a.DihedralGroup(1), (7, 8), ((2, 2), 2)),
        (P4, (5, 3), None),
    ],
)
def test_pooling_that_is_taken_is_equivariant(group, space, geometry):
    @jit
    def pooled(x):
        return nets.max_pool(group, x, *(geometry or [x.shape[1:3]]))

    assert_equivariant(pooled, group, draw(group, 1, *space, 2, group.dim), "features")


@pytest.mark.parametrize("sides", [(13, 13), slow((14, 14)), slow((15, 15)), slow((12, 15))])
def test_the_net_of_the_rotations_experiment_is_invariant_at_any_size(sides):
    net, x = nets.PlaneCNN(P4, 3, 2, depth=3), draw(P4, 2, *sides, 1)
    function = partial(jit(net.apply), random_variables(net, x))
    assert_equivariant(function, P4, x, "picture", "invariant", 1e-5)


def test_the_group_net_ignores_the_order_of_a_set():
    net, sets = nets.GroupNet(S3, 4, 3, 2), draw(S3, 1, 3, 2)
    logits = jit(net.apply)(random_variables(net, sets), sets[0, S3.permutations])
    assert np.ptp(np.mean(logits, -1), axis=0).max() < 1e-4
