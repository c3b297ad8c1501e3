"""One convolution over an algebra: its output, and the gradients of its weights and its input."""

from collections.abc import Sequence
from typing import Any

from benchmarks.convolution_shapes import REPORTING_SEED, Shape, drawn
from benchmarks.harness import Group, Row, Side, Timed
from benchmarks.layers import passes, torch_passes

QUATERNION = (-1, -1)
DRAWN = Group("convolutions of random shapes", mean_target=1.5, worst_target=1.1)


def algebra_of(squares: Sequence[int]) -> Any:
    """The Clifford algebra whose generators have these squares. With none, C_4."""
    from cstar_experiments import algebras

    if not squares:
        return algebras.CyclicGroup(4)
    if tuple(squares) == QUATERNION:
        return algebras.Quaternion()
    return algebras.Clifford(squares.count(1), squares.count(-1))


def ours(*arguments: Any, **keywords: Any) -> Timed:
    """Takes the fields of a `Shape`, as `theirs` does."""
    from cstar_experiments.nets import AlgebraConv

    s = Shape(*arguments, **keywords)
    algebra, window = algebra_of(s.squares), (s.taps,) * len(s.space)
    layer = AlgebraConv(algebra, s.outputs, window, strides=s.stride, padding=s.taps // 2)
    return passes(layer, (s.batch, *s.space, s.inputs, algebra.dim))


def theirs(**keywords: Any) -> Timed:
    import torch
    from cliffordlayers.nn.modules import cliffordconv

    s = Shape(**keywords)
    geometry = s.taps, s.stride, s.taps // 2
    if not s.squares:
        layer = torch.nn.Conv2d(4 * s.inputs, 4 * s.outputs, *geometry)
        return torch_passes(layer, (s.batch, 4 * s.inputs, *s.space))
    kind = getattr(cliffordconv, f"CliffordConv{len(s.space)}d")
    layer = kind(list(s.squares), s.inputs, s.outputs, *geometry)
    return torch_passes(layer, (s.batch, s.inputs, *s.space, 2 ** len(s.squares)))


def _row(name: str, s: Shape, target: float | None = None, group: Group | None = None) -> Row:
    algebra = f"Cl({s.squares.count(1)},{s.squares.count(-1)})"
    algebra = {(): "C_4", QUATERNION: "Quaternion"}.get(s.squares, algebra)
    size = " × ".join(map(str, s.space))
    work = f"{algebra} convolution, {s.inputs} → {s.outputs}, {size}, batch {s.batch}"
    if s.taps != 3:
        work += f", kernel {s.taps}"
    if s.stride != 1:
        work += f", stride {s.stride}"
    peer = "cliffordlayers" if s.squares else f"PyTorch's plain {4 * s.inputs} → {4 * s.outputs}"
    sides = Side("ours", ours, s._asdict()), Side(peer, theirs, s._asdict(), "cliffordlayers")
    return Row(f"conv-{name}", work, *sides, target, group=group)


ROWS = [
    _row("quaternion", Shape(QUATERNION, 32, 32, 32, (32, 32)), 1.5),
    _row("clifford2", Shape((1, 1), 32, 32, 32, (32, 32)), 1.5),
    _row("narrow", Shape(QUATERNION, 8, 8, 64, (28, 28)), 1),
    _row("clifford3", Shape((1, 1, 1), 8, 8, 4, (16, 16, 16)), 1),
    _row("cyclic", Shape((), 10, 10, 128, (26, 26)), 1),
    *(_row(f"drawn-{n:02}", s, group=DRAWN) for n, s in enumerate(drawn(REPORTING_SEED))),
]
