"""Our layers against `lgatr`'s and `ezgatr`'s, as scripts/equivariant_peer_outputs.py recorded."""

from itertools import combinations

import numpy as np
import pytest
from support.paths import ROOT
from support.symmetries import named

from cstar_experiments import equivariant as eq

#: For each of our linear maps, the peer's number for it, and the sign between the two.
MAPS = {
    "lgatr orthogonal": ([0, 1, 2, 3, 4], [1] * 5),
    "lgatr rotations": ([0, 1, 2, 7, 3, 4, 9, 8, 6, 5], [1, 1, 1, -1, 1, 1, -1, -1, 1, 1]),
    # Theirs multiply by the null generator from the left, and ours from the right.
    "ezgatr": (list(range(9)), [1, 1, 1, 1, 1, 1, -1, 1, -1]),
}
SYMMETRIES = {"lgatr orthogonal": "O(1,3)", "lgatr rotations": "SO(1,3)", "ezgatr": "E(3)"}


def recorded(case):
    """The case's arrays, with elements in our coordinates."""
    with np.load(ROOT / "tests/fixtures/equivariant_peers.npz") as file:
        arrays = {key.split("/")[1]: file[key] for key in file if key.startswith(f"{case}/")}
    if case != "ezgatr":
        return arrays
    # Their null generator comes first. Moving it to a blade's end passes each of the others.
    blades = [blade for grade in range(5) for blade in combinations(range(4), grade)]
    change = np.zeros((16, 16))
    for theirs, blade in enumerate(blades):
        ours = blades.index(tuple(sorted((generator - 1) % 4 for generator in blade)))
        change[theirs, ours] = (-1) ** (len(blade) - 1) if 0 in blade else 1
    return {key: a if key == "weight" else a @ change for key, a in arrays.items()}


@pytest.mark.parametrize("case", MAPS)
def test_the_linear_layer(case):
    peer, (order, signs) = recorded(case), MAPS[case]
    kernel = (peer["weight"][..., order] * signs).T
    found = eq.dense(named(SYMMETRIES[case]), peer["x"], kernel)
    np.testing.assert_allclose(found, peer["linear"], atol=1e-12)


@pytest.mark.parametrize("case", ["lgatr rotations", "ezgatr"])
@pytest.mark.parametrize("method", ["literal", pytest.param("sparse", marks=pytest.mark.slow)])
def test_the_product_with_every_weight_at_one(case, method):
    peer, symmetry = recorded(case), named(SYMMETRIES[case])
    ones = np.ones((len(symmetry.paths), 2))
    found = eq.weighted_product(symmetry, peer["x"], peer["y"], ones, method=method)
    np.testing.assert_allclose(found, peer["product"], atol=1e-12)


@pytest.mark.slow
def test_attention():
    peer = recorded("lgatr orthogonal")
    identity = np.broadcast_to(np.eye(2), (5, 2, 2))
    # Our form starts each grade with +1. Theirs, the scalar part of x̃y, differs in two grades.
    key = identity * np.array([1, 1, -1, 1, -1])[:, None, None]
    found = eq.attention(named("O(1,3)"), peer["x"], identity, key, identity, identity, num_heads=1)
    np.testing.assert_allclose(found, peer["attention"], atol=1e-12)


def test_wedge_and_join():
    peer, space = recorded("ezgatr"), named("E(3)")
    np.testing.assert_allclose(eq.wedge(space, peer["x"], peer["y"]), peer["wedge"], atol=1e-12)
    # Their e0123 is our −e1234, and the join has the sign of the pseudoscalar that defines it.
    # They also end with the dual where we end with its inverse, which negates the odd grades.
    signs = -((-1) ** eq.grades(space))
    found = signs * np.asarray(eq.join(space, peer["x"], peer["y"]))
    np.testing.assert_allclose(found, peer["join"], atol=1e-12)
