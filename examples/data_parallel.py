"""Trains a quaternion CNN on several processes, each of which takes a share of every batch.

Start each with its number, their count and the first one's address. On one machine:

    python data_parallel.py 0 2 localhost:29500 & python data_parallel.py 1 2 localhost:29500

With no arguments, one process takes whole batches, and reaches the same weights up to rounding.
"""

import sys

import flax.linen as nn
import jax
import numpy as np
import optax
from jax.sharding import NamedSharding, PartitionSpec

from cstar_experiments.algebras import Quaternion
from cstar_experiments.nets import AlgebraConv, AlgebraDense, activate, max_pool

H = Quaternion()
BATCH = 16


class Net(nn.Module):
    @nn.compact
    def __call__(self, rgba):
        x = activate(H, AlgebraConv(H, 4, (3, 3))(rgba[..., None, :]))
        x = AlgebraConv(H, 4, (1, 1))(max_pool(H, x, (2, 2), (2, 2)))
        return AlgebraDense(H, 1)(x.mean((1, 2)))[:, 0]


def main(steps=30):
    """Returns the weights of a net that learns a picture's mean colour."""
    mesh = jax.make_mesh((jax.device_count(),), ("batch",))
    whole, shared_out = PartitionSpec(), PartitionSpec("batch")
    net, optimiser, rng = Net(), optax.sgd(0.1, momentum=0.9), np.random.default_rng(0)
    # All processes draw the same weights and the same batches.
    params = jax.device_get(jax.jit(net.init)(jax.random.key(0), np.zeros((1, 8, 8, 4))))

    @jax.shard_map(mesh=mesh, in_specs=(whole, shared_out), out_specs=whole)
    def loss(params, pictures):
        errors = net.apply(params, pictures) - pictures.mean((1, 2))
        return jax.lax.pmean((errors**2).mean(), "batch")

    @jax.jit
    def step(params, state, pictures):
        updates, state = optimiser.update(jax.grad(loss)(params, pictures), state)
        return optax.apply_updates(params, updates), state

    params, state = jax.device_put((params, optimiser.init(params)), NamedSharding(mesh, whole))
    for _ in range(steps):
        pictures = rng.random((BATCH, 8, 8, 4)) * rng.random((BATCH, 1, 1, 4))
        pictures = jax.device_put(pictures.astype(np.float32), NamedSharding(mesh, shared_out))
        with jax.set_mesh(mesh):
            params, state = step(params, state, pictures)
    return jax.device_get(params)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        number, count, address = sys.argv[1:]
        jax.distributed.initialize(address, int(count), int(number))
    weights = main()
    if jax.process_index() == 0:
        np.savez("weights.npz", *jax.tree.leaves(weights))
