"""Every algebra against its laws, outside references and known isomorphisms."""

import math
from dataclasses import replace

import jax
import numpy as np
import pytest
import scipy.linalg
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from support.algebra_zoo import BUILDERS, draw, jit, named, product, rebased
from sympy.combinatorics import Permutation, PermutationGroup, named_groups

from cstar_experiments import algebras as a
from cstar_experiments.algebras import AlgebraError, assert_laws
from cstar_experiments.algebras.functions import Functions
from cstar_experiments.algebras.operators import IntegralOperators
from cstar_experiments.nets import AlgebraDense

COMMUTATIVE = (
    "real diagonal circulant cyclic_group direct_product complex hyperbolic dual tessarine "
    "bicomplex klein_four complex_circulant"
)
NOT_ASSOCIATIVE = "octonion cayley_dickson parametrised"
NOT_CSTAR = f"{NOT_ASSOCIATIVE} dual degenerate_clifford custom"
DEGENERATE = "diagonal block_diagonal matrix complex_matrix dual degenerate_clifford hecke"


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def close(actual, desired):
    assert_allclose(actual, desired, atol=1e-10)


@pytest.mark.parametrize("name", BUILDERS)
def test_an_algebra_obeys_the_laws_it_claims_and_breaks_the_others(name):
    algebra = named(name)
    assert_laws(algebra)
    assert algebra.laws.commutative == (name in COMMUTATIVE.split())
    assert algebra.laws.associative == (name not in NOT_ASSOCIATIVE.split())
    assert algebra.laws.cstar == (name not in NOT_CSTAR.split())
    assert algebra.laws.unital == (name != "parametrised")


@pytest.mark.parametrize("law", ["commutative", "associative"])
def test_a_false_claim_is_caught(law):
    algebra = a.Quaternion()
    algebra.laws = replace(algebra.laws, **{law: not getattr(algebra.laws, law)})
    with pytest.raises(AssertionError, match=law):
        assert_laws(algebra)


@pytest.mark.parametrize("name", BUILDERS)
def test_every_form_of_the_product_agrees_with_the_structure_constants(name):
    algebra = named(name)
    x, y = draw(algebra, 2, 1, algebra.dim), draw(algebra, 7, algebra.dim)
    p = algebra.structure_constants()

    def forms(x, y):
        norm = algebra.norm(y) if algebra.laws.cstar else None
        return algebra.mul(x, y), algebra.left_matrix(y), algebra.right_matrix(y), norm

    xy, left, right, norm = jax.tree.map(np.asarray, jit(forms)(x, y))
    close(xy, product(p, x, y))
    close(np.einsum("bkj,aj->abk", left, x[:, 0]), product(p, y, x))
    close(np.einsum("ai,bik->abk", x[:, 0], right), xy)
    close(np.einsum("ai,kij,bj->abk", x[:, 0], algebra.bilinear_forms(), y), xy)
    ranks = np.linalg.matrix_rank(algebra.bilinear_forms())
    assert algebra.is_nondegenerate() == all(ranks == algebra.dim)
    assert algebra.is_nondegenerate() == (name not in DEGENERATE.split())
    if name == "hecke":  # Its basis is not orthonormal: a mean over m tuples has length 1 / √m.
        roots = np.sqrt([math.perm(3, pattern.count(None)) for pattern in algebra.patterns])
        left = left * roots / roots[:, None]
    if algebra.laws.cstar:
        close(norm, np.linalg.matrix_norm(left, ord=2))
    found = a.TableAlgebra(p).laws
    for law in ("commutative", "associative", "unital"):
        assert getattr(found, law) == getattr(algebra.laws, law)


def test_complex_numbers_are_numpys():
    algebra = a.Complex()
    x, y = draw(algebra, 2, 5, 2)
    u, v = x @ [1, 1j], y @ [1, 1j]
    for ours, theirs in [
        (algebra.mul(x, y), u * v),
        (algebra.inverse(x), 1 / u),
        (algebra.star(x), u.conj()),
        (algebra.conjugate(x), u.conj()),
    ]:
        close(np.asarray(ours) @ [1, 1j], theirs)
    close(algebra.norm(x), abs(u))
    close(algebra.absolute(x), abs(u))


def test_quaternions_are_sympys_and_rotate_as_in_scipy():
    algebra = a.Quaternion()
    x, y = draw(algebra, 2, 4)
    p, q = sympy.Quaternion(*x), sympy.Quaternion(*y)
    close(algebra.mul(x, y), np.array((p * q).args, float))
    close(algebra.inverse(x), np.array(p.inverse().args, float))
    close(algebra.conjugate(x), np.array(p.conjugate().args, float))
    turned = algebra.mul(algebra.mul(x, [0, *y[1:]]), algebra.inverse(x))
    close(turned, [0, *Rotation.from_quat(x, scalar_first=True).apply(y[1:])])
    assert_array_equal(algebra.right_matrix([1, 2, 3, 4])[3], [-4, -3, 2, 1])


@pytest.mark.parametrize(("size", "field"), [(5, "real"), (6, "real"), (5, "complex")])
def test_circulants_are_scipys_and_the_cyclic_groups_algebra(size, field):
    algebra = a.Circulant(size, field=field)
    x, y = draw(algebra, 2, size)
    first, second = scipy.linalg.circulant(x), scipy.linalg.circulant(y)
    results = jit(lambda x, y: (algebra.mul(x, y), algebra.star(x), algebra.norm(x)))(x, y)
    close(scipy.linalg.circulant(results[0]), first @ second)
    close(scipy.linalg.circulant(results[1]), first.conj().T)
    close(results[2], np.linalg.norm(first, 2))
    close(jit(a.CyclicGroup(size, field=field).mul)(x, y), results[0])


def test_block_matrices_are_scipys():
    algebra = a.BlockDiagonal([2, 1, 3], field="complex")

    def full(x):
        return scipy.linalg.block_diag(x[:4].reshape(2, 2), x[4], x[5:].reshape(3, 3))

    x, y = draw(algebra, 2, 14)
    xy, star, inverse = jit(lambda x, y: (algebra.mul(x, y), algebra.star(x), algebra.inverse(x)))(
        x, y
    )
    close(full(np.asarray(xy)), full(x) @ full(y))
    close(full(np.asarray(star)), full(x).conj().T)
    close(full(np.asarray(inverse)), np.linalg.inv(full(x)))


def test_permutations_compose_as_in_sympy():
    group = a.SymmetricGroup(4)
    elements = [Permutation(images.tolist()) for images in group.permutations]
    assert [g.rank() for g in elements] == list(range(24))
    # In SymPy, h * g applies h first.
    assert group.table.tolist() == [[(h * g).rank() for h in elements] for g in elements]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (a.DihedralGroup(6), named_groups.DihedralGroup(6)),
        (a.DirectProduct(["c2", "S_3"]), named_groups.DihedralGroup(6)),
        (a.DirectProduct(["C2", a.CyclicGroup(4)]), named_groups.AbelianGroup(2, 4)),
    ],
)
def test_groups_have_the_orders_and_classes_of_sympys(ours, theirs):
    def shape(group):
        return sorted((len(c), next(iter(c)).order()) for c in group.conjugacy_classes())

    assert shape(PermutationGroup(list(map(Permutation, ours.table.tolist())))) == shape(theirs)


def test_known_isomorphisms():
    assert_array_equal(a.Clifford(0, 2).structure_constants(), a.Quaternion().structure_constants())
    assert_array_equal(a.Clifford(0, 1).structure_constants(), a.Complex().structure_constants())
    assert_array_equal(a.Clifford(0, 0, 1).structure_constants(), a.Dual().structure_constants())
    klein = a.DirectProduct(["C2", "C2"]).structure_constants()
    assert_array_equal(klein, a.KleinFour().structure_constants())
    e1, e2 = np.diag([1, -1]), np.array([[0, -1], [1, 0]])
    for source, target, images in [
        (a.Clifford(1, 1), a.Matrices(2), np.reshape([np.eye(2), e1, e2, e1 @ e2], (4, 4))),
        (a.Bicomplex(), a.Tessarine(), np.eye(4)[[0, 1, 3, 2]] * [[1], [1], [1], [-1]]),
    ]:
        x, y = draw(source, 2, 4)
        close(source.mul(x, y) @ images, target.mul(x @ images, y @ images))
        close(source.star(x) @ images, target.star(x @ images))
        close(source.norm(x), target.norm(x @ images))
    assert a.Clifford(1, 1).is_nondegenerate() and not a.Matrices(2).is_nondegenerate()


@pytest.mark.parametrize(
    ("build", "blocks"),
    [
        (lambda: a.SymmetricGroup(5), [(1, 2, 1), (1, 2, 4), (1, 2, 5), (1, 1, 6)]),
        (lambda: a.DirectProduct(["C3", "D12"]), [(1, 4, 1), (1, 5, 2), (2, 4, 1), (2, 5, 2)]),
        (lambda: named("custom_group"), [(1, 4, 1), (4, 1, 1)]),
        (lambda: a.Clifford(1, 3), [(4, 1, 2)]),
        (lambda: a.Clifford(3, 1), [(1, 1, 4)]),
        (lambda: a.Clifford(0, 3), [(4, 2, 1)]),
        (lambda: rebased(a.Clifford(3)), [(2, 1, 2)]),
    ],
)
def test_the_blocks_are_those_of_representation_theory(build, blocks):
    algebra = build()
    assert list(algebra.splitting.blocks) == blocks
    x, y = draw(algebra, 2, algebra.dim)
    close(jit(algebra.splitting.mul)(x, y), product(algebra.structure_constants(), x, y))


def test_octonions_keep_lengths_and_sedenions_do_not():
    for doublings, keeps in [(3, True), (4, False)]:
        algebra = a.CayleyDickson(doublings)
        p, (x, y) = algebra.structure_constants(), draw(algebra, 2, algebra.dim)
        xy = product(p, x, y)
        assert np.isclose(xy @ xy, (x @ x) * (y @ y)) == keeps
        assert np.allclose(product(p, x, xy), product(p, product(p, x, x), y)) == keeps


def test_the_conjugate_is_not_the_involution():
    algebra, i, j = a.KleinFour(), [0, 1, 0, 0], [0, 0, 1, 0]
    bar = algebra.conjugate
    close(bar(algebra.mul(i, j)), -algebra.mul(bar(j), bar(i)))
    close(algebra.star(i), i)


@pytest.mark.parametrize(
    ("name", "regular", "inverse", "singular"),
    [
        ("dual", [2, 1], [0.5, -0.25], [0, 1]),
        ("hyperbolic", [2, 1], [2 / 3, -1 / 3], [0.1, 0.1]),
        ("diagonal", [1, 2, 4], [1, 0.5, 0.25], [1, 0, 1]),
    ],
)
def test_an_element_without_an_inverse_gets_nan(name, regular, inverse, singular):
    found = jit(named(name).inverse)(np.array([regular, singular], float))
    close(found, [inverse, np.full(len(inverse), np.nan)])


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: a.SymmetricGroup(7), "limit is 1024"),
        (lambda: a.SymmetricGroup(10**9), "limit is 1024"),
        (lambda: a.Clifford(10**9), "limit is 1024"),
        (lambda: a.CayleyDickson(10**9), "limit is 1024"),
        (lambda: a.Circulant(10**9), "limit is 1024"),
        (lambda: a.DirectProduct(["S5", "S5"]), "limit is 1024"),
        (lambda: a.Parametrised(10**9), "256 dimensions"),
        (lambda: a.Diagonal(10**12), "limit is 100,000"),
        (lambda: a.Matrices(40).structure_constants(), "at most 256"),
        (lambda: a.Clifford(-1), "p must be a whole number"),
        (lambda: a.CayleyDickson(2, [1, 2]), "-1, 0 or 1"),
        (lambda: a.DirectProduct(["Q8"]), "not a group"),
        (lambda: a.Real(field="quaternion"), "field must be"),
        (lambda: a.GroupAlgebra([[0, 1], [1, 1]]), "g1 has no inverse"),
        (lambda: a.GroupAlgebra([[1, 1], [0, 0]]), "identity"),
        (lambda: a.GroupAlgebra([[0, 1, 2], [1, 0, 0], [2, 0, 0]]), "differs from"),
        (lambda: a.GroupAlgebra([[0, 1], [1]]), "square"),
        (lambda: a.TableAlgebra(np.ones((2, 2, 3))), "shape"),
        (lambda: a.Dual().norm([1, 2]), "no C.-norm: it has a nilpotent ideal"),
        (lambda: a.Octonion().norm(np.ones(8)), "no C.-norm: it is not associative"),
        (lambda: a.Parametrised(2).unit, "no unit"),
        (lambda: a.Parametrised(2).star([1, 2]), "no involution"),
        (lambda: a.Matrices(2).conjugate(np.ones(4)), "no conjugate"),
        (lambda: a.Quaternion().mul([1, 2, 3], np.ones(4)), "4 coordinates"),
    ],
)
def test_refusals_name_the_cause(attempt, cause):
    with pytest.raises(AlgebraError, match=cause):
        attempt()


def test_algebras_are_equal_by_value_so_equal_layers_compile_once():
    class Scaled(a.Quaternion):
        def __init__(self, scales):
            super().__init__()
            self.scales = [np.array(scales)]

    builders = [
        a.Quaternion,
        a.Coquaternion,
        lambda: a.Quaternion(field="complex"),
        lambda: a.BlockDiagonal([1, 2]),
        lambda: a.BlockDiagonal([2, 1]),
        lambda: a.TableAlgebra(a.Dual().structure_constants()),
        lambda: a.TableAlgebra(a.Complex().structure_constants()),
        lambda: Functions(3),
        lambda: Functions(4),
        lambda: IntegralOperators(3),
        lambda: Scaled([1, 2]),
        lambda: Scaled([1, 3]),
    ]
    assert len({build() for build in 2 * builders}) == len(builders)
    traced, used = [], a.Quaternion()
    assert used.splitting.products == 8
    trace = jax.jit(traced.append, static_argnums=0)
    for algebra in (used, a.Quaternion(), a.Coquaternion()):
        trace.trace(AlgebraDense(algebra, 3))
    assert len(traced) == 2


@pytest.mark.parametrize(
    "algebra",
    [a.Clifford(3, 0, 1), a.TableAlgebra(a.Clifford(1, 0, 2).structure_constants())],
    ids=str,
)
def test_a_large_element_of_a_degenerate_algebra_has_its_inverse(algebra):
    table = algebra.structure_constants()
    null = ~table.diagonal().any(0)
    x = draw(algebra, algebra.dim) * np.array([np.where(null, 1e6, 1), [1e25] * algebra.dim, null])
    found = np.asarray(jit(algebra.inverse)(x.astype(np.float32)))
    for element, inverse in zip(x[:2], found, strict=False):
        exact = np.linalg.solve(np.tensordot(element, table, 1).T, np.eye(algebra.dim)[0])
        assert abs(inverse / exact - 1).max() < 1e-3
    assert np.isnan(found[2]).all()
