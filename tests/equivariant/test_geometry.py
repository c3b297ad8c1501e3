"""Embedding geometric objects, and the operations of geometric algebra."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.linalg import expm
from scipy.spatial.transform import Rotation
from support.symmetries import named, normal

from cstar_experiments import equivariant as eq
from cstar_experiments.algebras import AlgebraError, Clifford, Matrices, Octonion, Quaternion

PROJECTIVE = Clifford(3, 0, 1)
TURN, SHIFT = Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix(), np.array([0.5, -2.0, 1.5])


def motion(matrix, shift):
    """How x ↦ matrix @ x + shift acts on Cl(3,0,1), worked out from what it does to planes."""
    return eq.on_blades(np.block([[matrix, np.zeros((3, 1))], [-shift @ matrix, 1]]))


@pytest.mark.parametrize(
    ("name", "matrix", "action"),
    [
        ("O(3)", -TURN, eq.on_blades(-TURN)),
        ("quaternions", TURN, np.block([[1, np.zeros(3)], [np.zeros((3, 1)), TURN]])),
        ("3 x 3", TURN, np.kron(TURN, TURN)),
        ("4 x 4", -TURN, np.kron(*2 * [np.block([[-TURN, np.zeros((3, 1))], [np.zeros(3), 1]])])),
        ("E(3)", -TURN, motion(-TURN, np.zeros(3))),
    ],
)
def test_scalars_and_vectors_go_in_turn_and_come_out(name, matrix, action):
    symmetry, scalars, vectors = named(name), normal(5), normal(5, 3)
    x = np.add(eq.embed_scalars(symmetry, scalars), eq.embed_vectors(symmetry, vectors)) @ action.T
    np.testing.assert_allclose(eq.extract_scalars(symmetry, x), scalars)
    np.testing.assert_allclose(eq.extract_vectors(symmetry, x), vectors @ matrix.T)


def test_a_vector_among_3_by_3_matrices_is_a_cross_product():
    v, w = normal(2, 3)
    matrix = np.reshape(eq.embed_vectors(named("3 x 3"), v), (3, 3))
    np.testing.assert_allclose(matrix @ w, np.cross(v, w))


def test_points_and_planes_move_with_space():
    points, planes = normal(5, 3), normal(5, 4, seed=1)
    x, y = eq.embed_points(PROJECTIVE, points), eq.embed_planes(PROJECTIVE, planes)
    heights = (planes[:, :3] * points).sum(1) + planes[:, 3]
    np.testing.assert_allclose(eq.wedge(PROJECTIVE, x, y)[:, -1], heights)
    for sign in (1, -1):
        g, moved = motion(sign * TURN, SHIFT), points @ (sign * TURN).T + SHIFT
        np.testing.assert_allclose(x @ g.T, sign * eq.embed_points(PROJECTIVE, moved), atol=1e-12)
        np.testing.assert_allclose(eq.extract_points(PROJECTIVE, x @ g.T), moved)
        found = np.asarray(eq.extract_planes(PROJECTIVE, y @ g.T))
        np.testing.assert_allclose((found[:, :3] * moved).sum(1) + found[:, 3], heights)
    assert np.isfinite(eq.extract_points(PROJECTIVE, np.zeros((5, 16)))).all()


def test_grades_wedge_and_dual():
    space, (u, v) = named("SO(3)"), normal(2, 3)
    x, y = eq.embed_vectors(space, u), eq.embed_vectors(space, v)
    area = eq.wedge(space, x, y)
    np.testing.assert_allclose(area, eq.grade(space, space.algebra.mul(x, y), 2))
    np.testing.assert_allclose(eq.extract_vectors(space, eq.dual(space, area)), np.cross(u, v))
    eq.assert_equivariant(lambda x: eq.dual(space, x), space, normal(8))


def test_the_join_commutes_with_mirrors_only_given_a_reference():
    def joined(x):
        return eq.join(PROJECTIVE, x[0], x[1])

    x = normal(3, 5, 16)
    eq.assert_equivariant(joined, named("SE(3)"), x, tolerance=1e-10)
    eq.assert_equivariant(lambda x: eq.join(PROJECTIVE, *x), named("E(3)"), x, tolerance=1e-10)
    with pytest.raises(AssertionError, match="Not equivariant"):
        eq.assert_equivariant(joined, named("E(3)"), x)


def test_exp_is_the_matrix_exponential_at_every_size():
    x = normal(4, 2, 2) * np.array([0, 1e-3, 1, 30])[:, None, None]
    found = eq.exp(Matrices(2), x.reshape(4, 4))
    np.testing.assert_allclose(np.reshape(found, x.shape), expm(x), rtol=1e-11)


@pytest.mark.slow
def test_exp_has_a_gradient_at_zero():
    jacobian = jax.jit(jax.jacrev(lambda x: eq.exp(Quaternion(), x)))(np.zeros(4))
    np.testing.assert_allclose(jacobian, np.eye(4))


@pytest.mark.slow
def test_sandwiches_boost_translate_and_mirror():
    @jax.jit(static_argnums=0)
    def moved(algebra, bivector, x):
        return eq.sandwich(algebra, eq.exp(algebra, bivector), x)

    boosted = moved(Clifford(1, 1), np.array([0, 0, 0, -0.4]), np.array([0.0, 1, 0, 0]))
    np.testing.assert_allclose(boosted, [0, np.cosh(0.8), np.sinh(0.8), 0], atol=1e-14)

    # exp(t e14 / 2) translates by t along the first axis.
    bivector = 1.5 * (np.array(PROJECTIVE.basis) == "e14")
    point = moved(PROJECTIVE, bivector, eq.embed_points(PROJECTIVE, np.array([1.0, 2, 3])))
    np.testing.assert_allclose(eq.extract_points(PROJECTIVE, point), [4, 2, 3])

    mirror = jax.jit(lambda x: eq.sandwich(Clifford(2), np.array([0, 2, 0, 0]), x))(np.eye(4))
    np.testing.assert_allclose(mirror, eq.on_blades(np.diag([-1, 1])), atol=1e-14)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eq.embed_vectors(named("O(3)"), np.ones(4)), r"shape \(..., 3\)"),
        (lambda: eq.embed_vectors(Clifford(3), np.ones(3)), "Expected a Symmetry"),
        (lambda: eq.embed_points(Clifford(3), np.ones(3)), "projective algebra"),
        (lambda: eq.embed_planes(PROJECTIVE, np.ones(3)), r"shape \(..., 4\)"),
        (lambda: eq.wedge(Quaternion(), np.ones(4), np.ones(4)), "needs a Clifford algebra"),
        (lambda: eq.grade(Clifford(2), np.ones(4), 3), "grades 0 to 2"),
        (lambda: eq.exp(Octonion(), np.ones(8)), "associative"),
        (lambda: eq.dual("Cl(3)", np.ones(8)), "a Symmetry or an algebra"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(AlgebraError, match=message):
        call()


class Distance(nn.Module):
    """From two points (batch, 2, 3) to a number that no rigid motion changes."""

    with_join: bool

    @nn.compact
    def __call__(self, pairs):
        # The literal method compiles sooner, and the batches are small.
        symmetry, options = named("SE(3)"), {"features": 4, "method": "literal"}
        x = eq.embed_points(symmetry, pairs)
        left, right = (eq.EquivariantDense(symmetry, **options)(x) for _ in range(2))
        x = eq.join(symmetry, left, right) if self.with_join else PROJECTIVE.mul(left, right)
        x = PROJECTIVE.mul(x, eq.EquivariantDense(symmetry, **options)(x))
        hidden = nn.tanh(nn.Dense(8)(eq.extract_scalars(symmetry, x)))
        return nn.Dense(1)(hidden)[:, 0]


@pytest.mark.slow
def test_a_projective_net_learns_distances_by_the_join_and_is_blind_without():
    rng = np.random.default_rng(0)
    train, test = rng.uniform(-1, 1, (600, 16, 2, 3)), rng.uniform(-1, 1, (200, 2, 3)) + SHIFT
    net, optimiser = Distance(with_join=True), optax.adam(optax.cosine_decay_schedule(0.03, 600))

    def loss(variables, pairs):
        distances = jnp.linalg.norm(pairs[:, 0] - pairs[:, 1], axis=1)
        return jnp.mean((net.apply(variables, pairs) - distances) ** 2) / 0.25

    def step(carry, pairs):
        variables, state = carry
        updates, state = optimiser.update(jax.grad(loss)(variables, pairs), state)
        return (optax.apply_updates(variables, updates), state), None

    @jax.jit
    def trained(train, test):
        variables = net.init(jax.random.key(0), test)
        (variables, _), _ = jax.lax.scan(step, (variables, optimiser.init(variables)), train)
        return loss(variables, test), Distance(with_join=False).apply(variables, test)

    share_of_variance, without_join = trained(train, test)  # The distances' variance is 0.25.
    assert share_of_variance < 0.01
    assert np.ptp(without_join) < 1e-9
