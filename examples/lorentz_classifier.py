"""A Lorentz-invariant classifier, which finds a resonance among generated four-momenta.

An event has two to four massless particles. In the signal, two of them come from the decay of a
particle of mass 1; in the background that mass is 2. The net trains on events in which the decaying
particle is at rest. It is then tested on boosted ones too, whose energies it has never seen.
"""

import flax.linen as nn
import jax
import numpy as np
import optax

from cstar_experiments import equivariant as eq
from cstar_experiments.algebras import Clifford

LORENTZ = eq.orthogonal(Clifford(1, 3))
PARTICLES = 4


def events(rng, count):
    """Four-momenta (count, particles, 4) with the energy first, a mask for them, and labels."""
    labels = rng.integers(2, size=count)
    directions = rng.normal(size=(count, PARTICLES, 3))
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    directions[:, 1] = -directions[:, 0]
    energies = rng.uniform(0.05, 0.4, size=(count, PARTICLES, 1))
    energies[:, :2] = np.where(labels, 0.5, 1.0)[:, None, None]
    momenta = np.concatenate([energies, energies * directions], axis=-1)
    mask = np.arange(PARTICLES) < rng.integers(2, PARTICLES + 1, size=(count, 1))
    return momenta, mask, labels


def boosted(momenta, rapidity):
    """The same events, as seen from a frame that moves along the first axis of space."""
    boost = np.eye(4)
    boost[:2, :2] = [[np.cosh(rapidity), np.sinh(rapidity)], [np.sinh(rapidity), np.cosh(rapidity)]]
    return momenta @ boost


class Classifier(nn.Module):
    features: int

    @nn.compact
    def __call__(self, momenta, mask):
        x = eq.embed_vectors(LORENTZ, momenta)[:, :, None]  # batch, particles, 1 feature, 16
        x = eq.EquivariantDense(LORENTZ, self.features)(x, mask)
        # A massless particle has no invariant of its own. Attention brings in the others' momenta,
        x += eq.EquivariantAttention(LORENTZ, num_heads=2)(x, mask)
        # and the product puts their inner products into the scalar part. Its literal method
        # compiles sooner than the default, which suits so short a run.
        x = eq.EquivariantProduct(LORENTZ, self.features, method="literal")(x, mask)
        invariants = eq.extract_scalars(LORENTZ, x).sum(1) / mask.sum(1, keepdims=True)
        return nn.Dense(1)(nn.silu(nn.Dense(16)(invariants)))[:, 0]


def main(steps=300, features=8):
    """Returns the accuracy on new events at rest, and on the same events boosted."""
    rng = np.random.default_rng(0)
    net, optimiser = Classifier(features), optax.adam(optax.cosine_decay_schedule(3e-2, steps))
    momenta, mask, labels = events(rng, 1000)
    params = jax.jit(net.init)(jax.random.key(0), momenta, mask)

    def loss(params, momenta, mask, labels):
        return optax.sigmoid_binary_cross_entropy(net.apply(params, momenta, mask), labels).mean()

    @jax.jit
    def step(params, state, batch):
        updates, state = optimiser.update(jax.grad(loss)(params, *batch), state)
        return optax.apply_updates(params, updates), state

    state = optimiser.init(params)
    for _ in range(steps):
        params, state = step(params, state, events(rng, 64))
    predict = jax.jit(net.apply)
    frames = (momenta, boosted(momenta, rapidity=2.0))
    return tuple(float(np.mean((predict(params, p, mask) > 0) == labels)) for p in frames)


if __name__ == "__main__":
    print("Test accuracy: {:.3f} at rest, {:.3f} boosted".format(*main()))
