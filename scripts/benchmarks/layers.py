"""One dense layer over an algebra: its output, and the gradients of its weights and its input."""

import os
from typing import Any

import numpy as np

from benchmarks.harness import Row, Side, Timed

#: Features in and out, and the batch.
GROUP_SIZE, HYPERCOMPLEX_SIZE = 32, 256


def ours(algebra: str, arguments: list[int], size: int, method: str = "auto") -> Timed:
    from cstar_experiments import algebras
    from cstar_experiments.nets import AlgebraDense

    built = getattr(algebras, algebra)(*arguments)
    # As in NetKet, a layer over a group has the bias that keeps it equivariant.
    constant = isinstance(built, algebras.GroupAlgebra)
    layer = AlgebraDense(built, size, method=method, constant_bias=constant)
    return passes(layer, (size, size, built.dim))


def plain(dim: int, size: int) -> Timed:
    from flax import linen as nn

    return passes(nn.Dense(size * dim), (size, size * dim))


def netket(degree: int, size: int, mode: str) -> Timed:
    os.environ["JAX_ENABLE_X64"] = "0"
    import netket as nk

    group = nk.graph.Graph([(a, b) for a in range(degree) for b in range(a)]).automorphisms()
    layer = nk.nn.DenseEquivariant(group, size, mode=mode, param_dtype=np.float32)
    return passes(layer, (size, size, len(group)))


def cliffordlayers(squares: list[int], size: int) -> Timed:
    from cliffordlayers.nn.modules.cliffordlinear import CliffordLinear

    return torch_passes(CliffordLinear(squares, size, size), (size, size, 2 ** len(squares)))


def torch_passes(layer: Any, shape: tuple[int, ...]) -> Timed:
    """As `passes`, for a PyTorch module."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    layer, x = layer.to(device), torch.randn(*shape, device=device, requires_grad=True)
    cotangent = torch.randn_like(layer(x))

    def call() -> None:
        torch.autograd.grad(layer(x), [x, *layer.parameters()], cotangent)
        if device == "cuda":
            torch.cuda.synchronize()

    return Timed(call)


def passes(layer: Any, shape: tuple[int, ...]) -> Timed:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    rng = np.random.default_rng(0)

    def noise(shape: tuple[int, ...]) -> jax.Array:
        return jax.device_put(rng.standard_normal(shape, np.float32))

    @jax.jit
    def both(params: Any, x: jax.Array, cotangent: jax.Array) -> Any:
        y, backward = jax.vjp(layer.apply, params, x)
        return y, backward(cotangent)

    x = noise(shape)
    y, layout = jax.eval_shape(layer.init_with_output, jax.random.key(0), x)
    cotangent = noise(y.shape)
    params = jax.tree.map(lambda leaf: noise(leaf.shape), layout)
    return Timed(lambda: jax.block_until_ready(both(params, x, cotangent)))


def _group(name: str, degree: int, baseline: Side, target: float | None) -> Row:
    work = f"S_{degree} layer, {GROUP_SIZE} → {GROUP_SIZE}, batch {GROUP_SIZE}"
    order = int(np.prod(range(1, degree + 1)))
    side = _symmetric("Fourier", degree, "auto")
    return Row(f"{name}-s{degree}", work, side, baseline, target, ("Group order", order))


def _symmetric(label: str, degree: int, method: str) -> Side:
    settings = {"algebra": "SymmetricGroup", "arguments": [degree], "size": GROUP_SIZE}
    return Side(label, ours, settings | {"method": method})


def _netket(degree: int) -> Side:
    settings = {"degree": degree, "size": GROUP_SIZE, "mode": "irreps"}
    return Side("NetKet, irreps", netket, settings, "netket")


def _hypercomplex(
    name: str, label: str, algebra: list[Any], squares: list[int], peer: bool, target: float
) -> Row:
    size = HYPERCOMPLEX_SIZE
    side = Side("ours", ours, {"algebra": algebra[0], "arguments": algebra[1:], "size": size})
    baseline = Side("nn.Dense of equal real width", plain, {"dim": 2 ** len(squares), "size": size})
    if peer:
        settings = {"squares": squares, "size": size}
        baseline = Side("cliffordlayers", cliffordlayers, settings, "cliffordlayers")
    name += "-cliffordlayers" if peer else "-plain"
    return Row(name, f"{label} layer, {size} → {size}, batch {size}", side, baseline, target)


ROWS = [
    *(_group("table", n, _symmetric("table", n, "literal"), t) for n, t in ((4, None), (5, 25))),
    *(_group("netket", n, _netket(n), target) for n, target in ((4, 1), (5, 1.5), (6, 1.5))),
    *(
        _hypercomplex(name, label, algebra, squares, peer, 1)
        for name, label, algebra, squares in (
            ("quaternion", "Quaternion", ["Quaternion"], [-1, -1]),
            ("clifford2", "Cl(2,0)", ["Clifford", 2], [1, 1]),
            ("clifford3", "Cl(3,0)", ["Clifford", 3], [1, 1, 1]),
        )
        for peer in (True, False)
    ),
    _hypercomplex("klein", "Klein-four", ["KleinFour"], [1, 1], False, 2.5),
]
