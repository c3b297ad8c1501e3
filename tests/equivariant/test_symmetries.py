"""What a symmetry derives from its generators, and what it refuses."""

import numpy as np
import pytest
from scipy.stats import ortho_group
from support.symmetries import BUILDERS, named, normal, permutations_of_matrices

from cstar_experiments.algebras import (
    AlgebraError,
    Clifford,
    Complex,
    Matrices,
    Octonion,
    Quaternion,
    TableAlgebra,
)
from cstar_experiments.equivariant import (
    Symmetry,
    assert_equivariant,
    embed_vectors,
    euclidean,
    grades,
    on_blades,
    orthogonal,
    rotations,
    subspaces,
)


@pytest.mark.parametrize(
    ("signature", "counts"),
    [((3, 0), (8, 4)), ((2, 1), (8, 4)), ((1, 3), (10, 5)), ((4, 0), (10, 5)), ((5, 0), (12, 6))],
)
def test_the_counts_of_linear_maps_on_clifford_algebras(signature, counts):
    algebra = Clifford(*signature)
    assert (len(rotations(algebra).linear_maps), len(orthogonal(algebra).linear_maps)) == counts


def test_the_other_counts_of_linear_maps():
    counts = {"SE(3)": 16, "E(3)": 9, "quaternions": 2, "3 x 3": 3, "4 x 4": 10}
    assert {name: len(named(name).linear_maps) for name in counts} == counts
    assert len(orthogonal(Matrices(3)).linear_maps) == 3
    assert len(permutations_of_matrices(5).linear_maps) == 15


@pytest.mark.parametrize("name", [*BUILDERS, *range(12)])
def test_all_that_is_derived_is_invariant(name):
    symmetry = named(name)
    maps, form, dim = symmetry.linear_maps, symmetry.form, symmetry.algebra.dim
    for g in symmetry.sample(3):
        for matrices in (maps, symmetry.projections):
            np.testing.assert_allclose(g @ matrices, matrices @ g, atol=1e-11)
        np.testing.assert_allclose(g.T @ form @ g, form, atol=1e-10)
        np.testing.assert_allclose(symmetry.invariants @ g.T, symmetry.invariants, atol=1e-11)
    np.testing.assert_allclose(symmetry.projections.sum(0), np.eye(dim), atol=1e-12)
    # The maps are a basis of all solutions, as counted here without the components.
    eye = np.eye(dim)
    equations = np.concatenate(
        [np.kron(g, eye) - np.kron(eye, g.T) for g in symmetry.automorphisms]
    )
    solutions = dim**2 - np.linalg.matrix_rank(equations, tol=1e-8)
    assert len(maps) == np.linalg.matrix_rank(maps.reshape(len(maps), -1)) == solutions


def test_the_bases_that_stored_weights_refer_to():
    space = named("O(3)")
    by_grade = [np.diag(grades(space) == k) for k in range(4)]
    np.testing.assert_array_equal(space.linear_maps, by_grade)
    assert len(space.paths) == 20
    assert space.paths[3:7] == ((0, 3, 3), (1, 0, 1), (1, 1, 0), (1, 1, 2))
    np.testing.assert_array_equal(named("O(1,3)").form.diagonal()[1:5], [1, -1, -1, -1])

    x = normal(3, 3)
    trace, antisymmetric = np.trace(x) / 3 * np.eye(3), (x - x.T) / 2
    parts = named("3 x 3").linear_maps @ x.ravel()
    expected = [trace, x - trace - antisymmetric, antisymmetric]
    np.testing.assert_allclose(parts.reshape(3, 3, 3), expected, atol=1e-14)


@pytest.mark.parametrize("name", ["SO(3)", "SO(1,3)", "SE(3)", "3 x 3", "4 x 4"])
def test_the_bases_depend_neither_on_the_generators_nor_on_lapack(name, monkeypatch):
    ours = named(name)
    expected, svd, eigh = ours.adapted, np.linalg.svd, np.linalg.eigh

    def other_svd(matrix):
        u, values, directions = svd(matrix)
        rank = np.count_nonzero(values > 1e-9)
        if (size := len(directions) - rank) > 1:
            directions[rank:] = ortho_group.rvs(size, random_state=0) @ directions[rank:]
        return u, values, -directions

    monkeypatch.setattr(np.linalg, "svd", other_svd)
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: (eigh(matrix)[0], -eigh(matrix)[1]))
    other = Symmetry(ours.algebra, [*ours.sample(3), *ours.automorphisms[::-1]])
    assert (other.paths, other.adapted.components) == (ours.paths, expected.components)
    for field in ("basis", "maps", "invariants", "form", "constants"):
        found, wanted = getattr(other.adapted, field), getattr(expected, field)
        np.testing.assert_allclose(found, wanted, atol=1e-12)
        np.testing.assert_array_equal(found == 0, wanted == 0)


def test_a_null_space_is_in_echelon_form():
    found = subspaces.null_space(np.array([[0.0, 1, 2, 0], [0, 2, 4, 0], [0, 0, 0, 3]]))
    np.testing.assert_allclose(found, [[1, 0, 0, 0], [0, 1, -0.5, 0]])


def test_an_algebra_in_a_skewed_basis_has_the_same_maps_and_a_norm():
    change, upright = np.eye(4) + normal(4, 4) / 4, named("quaternions")
    back = np.linalg.inv(change)
    table = np.einsum("ijk,ia,jb,ck->abc", Quaternion().structure_constants(), change, change, back)
    symmetry = Symmetry(TableAlgebra(table), back @ upright.automorphisms @ change)
    assert len(symmetry.linear_maps) == 2
    assert symmetry.form.any()
    (g,) = symmetry.sample(1)
    np.testing.assert_allclose(g.T @ symmetry.form @ g, symmetry.form, atol=1e-12)


def test_equal_symmetries_share_compiled_programs():
    assert len({orthogonal(Clifford(3)), named("O(3)"), named("SO(3)")}) == 2


MIRROR = np.diag([1, -1, 1, 1])
SINGLE = on_blades([[0.6, -0.8], [0.8, 0.6]]).astype(np.float32)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Symmetry(Quaternion(), [np.eye(4), MIRROR]), "Matrix 1 .* x = i and y = j"),
        (lambda: Symmetry(Complex(), [np.zeros((2, 2))]), "not invertible"),
        (lambda: Symmetry(Clifford(2), [SINGLE]), "compute it in float64"),
        (lambda: Symmetry(Complex(), np.eye(2)), "one or more 2 × 2 matrices"),
        (lambda: Symmetry(Complex(), []), "one or more 2 × 2 matrices"),
        (lambda: Symmetry(Complex(), [np.eye(2), np.eye(3)]), "finite real numbers"),
        (lambda: Symmetry(Complex(), [np.eye(2) * np.nan]), "finite real numbers"),
        (lambda: Symmetry(Complex(), [np.eye(2) * 1j]), "finite real numbers"),
        (lambda: Symmetry(Complex(), [np.diag([1, -1])], vectors=[[1, 1]]), "mixes `vectors`"),
        (lambda: Symmetry(Complex(), [np.eye(2)], vectors=[0, 1]), "independent rows"),
        (lambda: orthogonal("Cl(3)"), "acts on an algebra"),
        (lambda: orthogonal(Clifford(3, field="complex")), "is complex"),
        (lambda: orthogonal(Clifford(7)), "at most 64"),
        (lambda: orthogonal(Clifford(0)), "no generators"),
        (lambda: orthogonal(Clifford(3, 0, 1)), "use `euclidean`"),
        (lambda: orthogonal(Clifford(3), axes=2), "axes is for matrices"),
        (lambda: orthogonal(Matrices(3), axes=4), "at most the matrices' size"),
        (lambda: orthogonal(Quaternion()), "reflection is no automorphism"),
        (lambda: rotations(Octonion()), "your own automorphisms"),
        (lambda: euclidean(Clifford(3)), "projective algebra"),
        (lambda: euclidean(Quaternion()), "Expected a Clifford algebra"),
        (lambda: embed_vectors(orthogonal(Matrices(3)), np.ones(3)), "cannot see a reflection"),
    ],
)
def test_refusals_give_the_reason(build, message):
    with pytest.raises(AlgebraError, match=message):
        build()


def test_assert_equivariant_tells_a_cross_product_from_a_vector():
    def cross(pair):
        return np.cross(*pair)

    assert_equivariant(cross, named("SO(3)"), normal(2, 3), "vectors")
    with pytest.raises(AssertionError, match="generator 2 .* differ by"):
        assert_equivariant(cross, named("O(3)"), normal(2, 3), "vectors")


def test_assert_equivariant_takes_other_actions_and_refuses_bad_ones():
    space, x = named("O(3)"), normal(8)
    assert_equivariant(np.linalg.norm, space, x, outputs="invariant")
    assert_equivariant(lambda x: np.outer(x, x), space, x, outputs=lambda y, g: g @ y @ g.T)
    with pytest.raises(AssertionError, match="not finite"):
        assert_equivariant(lambda x: x * np.nan, space, x)
    with pytest.raises(AlgebraError, match="one of elements, vectors, invariant"):
        assert_equivariant(abs, space, x, "points")
    with pytest.raises(AlgebraError, match="have 3 coordinates"):
        assert_equivariant(abs, space, x, "vectors")
