"""Weights from NumPy, none of them zero. Compiling a net's own `init` takes seconds."""

import jax
import numpy as np


def randomised(net, x, *fixed):
    """The weights, and the compiled net with them."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: net.init(jax.random.key(0), x, *fixed))["params"]
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape) / 4, shapes)
    apply = jax.jit(lambda params, x: net.apply({"params": params}, x, *fixed))
    return params, lambda x: apply(params, x)
