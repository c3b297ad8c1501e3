"""Our layers against other libraries' outputs, which `scripts/peer_outputs.py` recorded."""

from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.algebra_zoo import jit
from support.layer_oracles import documented
from support.paths import FIXTURES

from cstar_experiments import algebras as a
from cstar_experiments import layers

close = partial(assert_allclose, atol=1e-5)


def recorded(case):
    with np.load(FIXTURES / "peers.npz") as file:
        return {key.split("/")[1]: file[key] for key in file if key.startswith(f"{case}/")}


@pytest.mark.parametrize(("p", "q"), [(0, 1), (0, 2), (1, 1), (2, 0), (3, 0)])
def test_convolution_is_that_of_cliffordlayers(p, q):
    """Its weights multiply from the right, and the reversion swaps the factors of a product."""
    algebra, peer = a.Clifford(p, q), recorded(f"Cl({p},{q})")

    @jit
    def ours(x, weight, bias):
        kernel = jax.numpy.moveaxis(algebra.reverse(weight), -1, 0)
        x, bias = algebra.reverse(x), algebra.reverse(bias)
        return algebra.reverse(layers.conv(algebra, x, kernel, bias, strides=2, padding=1))

    weight = np.moveaxis(peer["weight"], (2, 1, 0), (-3, -2, -1))
    y = ours(np.moveaxis(peer["x"], 1, -2), weight, peer["bias"].T)
    close(y, np.moveaxis(peer["y"], 1, -2))


def test_whitening_is_that_of_cliffordlayers_up_to_its_scale():
    """Both factor the covariance as L Lᵀ. It applies L⁻ᵀ, which does not whiten, and we L⁻¹."""
    peer = recorded("whitening")
    x, theirs = (np.moveaxis(peer[key], 1, -2) for key in "xy")
    covariance = np.moveaxis(peer["covariance"], -1, 0)
    factor = np.linalg.cholesky(covariance + 1e-5 * np.eye(4))
    norm = jit(partial(layers.batch_norm, a.Quaternion(), whiten=True))
    y, moments = norm(x, np.linalg.solve(factor.mT, factor))
    close(moments.mean, peer["mean"].T)
    close(moments.var, covariance)
    close(y, theirs, atol=1e-3)
    white = np.asarray(norm(x, np.tile(np.eye(4), (3, 1, 1)))[0])
    close(np.cov(white[:, :, 0].reshape(-1, 4).T, bias=True), np.eye(4), atol=1e-3)


@pytest.mark.parametrize(("case", "group"), [("p4", a.CyclicGroup(4)), ("p4m", a.DihedralGroup(4))])
def test_convolution_over_the_plane_is_that_of_e2cnn(case, group):
    """We are given its filters for one orientation of the outputs, and must find the others."""
    peer, order = recorded(case), group.dim

    def features(y):
        """Its coordinate g is our g⁻¹."""
        y = np.moveaxis(y, 1, -1).reshape(len(y), *y.shape[2:], -1, order)
        return y[..., (group.table == 0).argmax(1)]

    def weights(name):
        return peer[f"{name}_filters"][::order].transpose(2, 3, 1, 0), peer[f"{name}_bias"][::order]

    kernel, bias = weights("group")
    kernel = np.moveaxis(kernel.reshape(3, 3, -1, order, len(bias)), 3, 0)

    @jit
    def ours(x):
        lifted = layers.lifting_conv(group, x, *weights("lifting"), padding="VALID")
        return lifted, layers.group_conv(group, lifted, kernel, bias, padding="VALID")

    lifted, y = ours(np.moveaxis(peer["x"], 1, -1))
    close(lifted, features(peer["lifting_y"]))
    close(y, features(peer["group_y"]))


def test_the_documented_conversion_of_clifford_coordinates():
    names = documented("algebras", "## Coordinates from other libraries")
    algebra, to_ours = names["pga"], names["to_ours"]
    for peer in map(recorded, ("clifford", "kingdon")):
        x, y = peer["a"] @ to_ours, peer["b"] @ to_ours
        close(algebra.mul(x, y) @ to_ours.T, peer["product"])
        close(algebra.reverse(x) @ to_ours.T, peer["reverse"])
        close(names["their_conjugate"](x) @ to_ours.T, peer["conjugate"])
        assert abs(algebra.mul(peer["a"], peer["b"]) - peer["product"]).max() > 1
