"""A complex LSTM beside a real one of equal size, which name the modulation of a radio signal.

Each generated signal is 32 symbols of BPSK, QPSK, 8-PSK or 4-level amplitude keying, with noise and
an unknown phase. Both nets get the same few thousand signals, steps and learning rate.
"""

import flax.linen as nn
import jax
import numpy as np
import optax

from cstar_experiments.algebras import Complex
from cstar_experiments.nets import AlgebraLSTMCell

SYMBOLS = 32
#: Eight equally likely symbols for each modulation, with a mean power of 1.
CONSTELLATIONS = np.array(
    [np.exp(2j * np.pi * np.arange(8) / points) for points in (2, 4, 8)]
    + [np.tile([-3, -1, 1, 3], 2) / np.sqrt(5)]
)


def signals(rng, count):
    """(count, symbols, 2), with the real and the imaginary part last, and the labels."""
    labels = rng.integers(len(CONSTELLATIONS), size=count)
    sent = CONSTELLATIONS[labels[:, None], rng.integers(8, size=(count, SYMBOLS))]
    received = sent * np.exp(2j * np.pi * rng.random((count, 1)))
    pairs = np.stack([received.real, received.imag], -1)
    return pairs + rng.normal(0, 0.1, pairs.shape), labels


class Classifier(nn.Module):
    is_complex: bool

    @nn.compact
    def __call__(self, x):
        if self.is_complex:  # One complex feature in, and 16 in the state
            states = nn.RNN(AlgebraLSTMCell(Complex(), 16))(x[:, :, None])
        else:
            states = nn.RNN(nn.OptimizedLSTMCell(23))(x)
        return nn.Dense(len(CONSTELLATIONS))(states.mean(1).reshape(len(x), -1))


def train(net, steps, seed):
    """Returns the net's number of parameters, and its accuracy on new signals."""
    rng = np.random.default_rng(seed)
    (x, labels), (test_x, test_labels) = signals(rng, 4000), signals(rng, 2000)
    optimiser = optax.adam(optax.cosine_decay_schedule(2e-2, steps))
    params = jax.jit(net.init)(jax.random.key(seed), x[:1])

    def loss(params, x, labels):
        return optax.softmax_cross_entropy_with_integer_labels(net.apply(params, x), labels).mean()

    @jax.jit
    def step(params, state, x, labels):
        updates, state = optimiser.update(jax.grad(loss)(params, x, labels), state)
        return optax.apply_updates(params, updates), state

    state = optimiser.init(params)
    for rows in rng.integers(len(x), size=(steps, 64)):
        params, state = step(params, state, x[rows], labels[rows])
    accuracy = np.mean(jax.jit(net.apply)(params, test_x).argmax(1) == test_labels)
    return optax.tree.size(params), float(accuracy)


def main(steps=1500, seed=0):
    nets = {"complex": Classifier(is_complex=True), "real": Classifier(is_complex=False)}
    return {name: train(net, steps, seed) for name, net in nets.items()}


if __name__ == "__main__":
    for name, (size, accuracy) in main().items():
        print(f"The {name} LSTM: {size:,} parameters, test accuracy {accuracy:.3f}")
