"""Equivariant layers beside `lgatr` and `ezgatr`, and a training step of the particle net.

A layer's row times its output, and the gradients of its weights and its input. The peers have no
weighted product, so their product layer is linear(x) + x · linear(x), which does less than ours.
Their attention gets our four linear layers around it, and inner products alone as its scores.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Row, Side, Timed
from benchmarks.layers import passes

CLOUDS, POINTS, FEATURES, HEADS = 32, 64, 32, 4
SHAPE = (CLOUDS, POINTS, FEATURES, 16)
#: The n-body benchmark's batch, and its particles in each system.
SYSTEMS, PARTICLES = 100, 5


def particle_step(method: str) -> Timed:
    import jax
    import optax

    from cstar_experiments.algebras import Clifford
    from cstar_experiments.equivariant import ParticleNet, orthogonal

    jax.config.update("jax_default_matmul_precision", "highest")
    rng = np.random.default_rng(0)

    def noise(*shape: int) -> jax.Array:
        return jax.device_put(rng.standard_normal((SYSTEMS, PARTICLES, *shape), np.float32))

    net, optimiser = ParticleNet(orthogonal(Clifford(3)), method=method), optax.adam(1e-3)
    inputs = {
        "positions": noise(3),
        "scalars": noise(1),
        "vectors": noise(1, 3),
        "edge_scalars": noise(PARTICLES, 1),
    }
    targets = noise(1, 3)
    params = jax.jit(net.init)(jax.random.key(0), **inputs)
    state = optimiser.init(params)

    def loss(params: Any, inputs: Any, targets: jax.Array) -> jax.Array:
        outputs: Any = net.apply(params, **inputs)
        return optax.squared_error(outputs.vectors, targets).mean()

    @jax.jit
    def step(params: Any, state: Any, inputs: Any, targets: jax.Array) -> Any:
        updates, state = optimiser.update(jax.grad(loss)(params, inputs, targets), state)
        return optax.apply_updates(params, updates), state

    return Timed(lambda: jax.block_until_ready(step(params, state, inputs, targets)))


def ours(layer: str, peer: str) -> Timed:
    """With the symmetry that the peer has by default."""
    from cstar_experiments import equivariant
    from cstar_experiments.algebras import Clifford

    if peer == "lgatr":
        symmetry = equivariant.rotations(Clifford(1, 3))
    else:
        symmetry = equivariant.euclidean(Clifford(3, 0, 1))
    modules = {
        "linear": equivariant.EquivariantDense(symmetry, FEATURES, use_bias=False),
        "product": equivariant.EquivariantProduct(symmetry, FEATURES, use_bias=False),
        "attention": equivariant.EquivariantAttention(symmetry, HEADS, use_bias=False),
    }
    return passes(modules[layer], SHAPE)


def lgatr(layer: str, for_cpu: bool = False) -> Timed:
    """`for_cpu` changes two of its defaults to the options that are quicker on a CPU."""
    from lgatr.primitives import attention, bilinear, config, linear

    changes = {"sparse_linear": True, "sparse_gp": False} if for_cpu else {}
    settings = config.PrimitivesConfig(**changes)
    return _torch_passes(
        layer,
        maps=10,
        linear=partial(linear.equi_linear, config=settings),
        product=partial(bilinear.geometric_product, config=settings),
        attend=attention.sdp_attention,
    )


def ezgatr(layer: str) -> Timed:
    from ezgatr.nn import functional

    return _torch_passes(
        layer,
        maps=9,
        linear=functional.equi_linear,
        product=functional.geometric_product,
        attend=partial(functional.equi_geometric_attention, kinds={"ipa": None}),
    )


def _torch_passes(
    layer: str, maps: int, linear: Callable, product: Callable, attend: Callable
) -> Timed:
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, cotangent = torch.randn(2, *SHAPE, device=device)
    count = {"linear": 1, "product": 2, "attention": 4}[layer]
    kernels = [
        torch.randn(FEATURES, FEATURES, maps, device=device) / FEATURES for _ in range(count)
    ]
    leaves = [leaf.requires_grad_() for leaf in (x, *kernels)]

    def forward() -> Any:
        if layer == "linear":
            return linear(x, kernels[0])
        if layer == "product":
            return linear(x, kernels[0]) + product(x, linear(x, kernels[1]))
        heads = [linear(x, w).unflatten(2, (HEADS, -1)).transpose(1, 2) for w in kernels[:3]]
        mixed, _ = attend(*heads)
        return linear(mixed.transpose(1, 2).flatten(2, 3), kernels[3])

    def call() -> None:
        torch.autograd.grad(forward(), leaves, cotangent)
        if device == "cuda":
            torch.cuda.synchronize()

    return Timed(call)


def _layer_rows(layer: str) -> list[Row]:
    options = {"layer": layer}
    tuned = Side("lgatr, options for a CPU", lgatr, options | {"for_cpu": True}, "lgatr")
    peers = [
        ("lgatr", "Cl(1,3)", Side("lgatr", lgatr, options, "lgatr")),
        ("tuned-lgatr", "Cl(1,3)", tuned),
        ("ezgatr", "Cl(3,0,1)", Side("ezgatr", ezgatr, options, "ezgatr")),
    ]
    return [
        Row(
            f"equivariant-{layer}-{name}",
            f"{algebra} equivariant {layer}, {FEATURES} features, {CLOUDS} × {POINTS} points",
            Side("ours", ours, options | {"peer": baseline.peer}),
            baseline,
            1.5,
        )
        for name, algebra, baseline in peers
    ]


ROWS = [
    Row(
        "equivariant-particles",
        f"Particle net in Cl(3,0), a step on {SYSTEMS} × {PARTICLES} points",
        Side("ours", particle_step, {"method": "auto"}),
        Side("its product as one contraction", particle_step, {"method": "literal"}),
        2,
    ),
    *_layer_rows("linear"),
    *_layer_rows("product"),
    *_layer_rows("attention"),
]
