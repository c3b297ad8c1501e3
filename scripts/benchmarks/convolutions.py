"""One convolution over an algebra: its output, and the gradients of its weights and its input."""

from typing import Any

from benchmarks.harness import Row, Side, Timed
from benchmarks.layers import passes, torch_passes

#: For each algebra: our class and its arguments, and the squares of cliffordlayers' generators.
ALGEBRAS: dict[str, tuple[list[Any], list[int] | None]] = {
    "Quaternion": (["Quaternion"], [-1, -1]),
    "Cl(2,0)": (["Clifford", 2], [1, 1]),
    "Cl(3,0)": (["Clifford", 3], [1, 1, 1]),
    "C_4": (["CyclicGroup", 4], None),
}


def ours(
    algebra: str,
    features: int,
    batch: int,
    space: list[int],
    taps: int,
    stride: int,
    method: str = "auto",
) -> Timed:
    from cstar_experiments import algebras
    from cstar_experiments.nets import AlgebraConv

    name, *arguments = ALGEBRAS[algebra][0]
    built, window = getattr(algebras, name)(*arguments), (taps,) * len(space)
    layer = AlgebraConv(built, features, window, strides=stride, padding=taps // 2, method=method)
    return passes(layer, (batch, *space, features, built.dim))


def theirs(
    algebra: str, features: int, batch: int, space: list[int], taps: int, stride: int
) -> Timed:
    import torch
    from cliffordlayers.nn.modules import cliffordconv

    squares, window = ALGEBRAS[algebra][1], [taps] * len(space)
    if len(space) == 1:  # Its one-dimensional layer has one generator only.
        space, window = [1, *space], [1, taps]
    geometry = tuple(window), stride, tuple(size // 2 for size in window)
    if squares:
        kind = getattr(cliffordconv, f"CliffordConv{len(space)}d")
        layer, shape = (
            kind(squares, features, features, *geometry),
            [features, *space, 2 ** len(squares)],
        )
    else:
        layer, shape = (
            torch.nn.Conv2d(4 * features, 4 * features, *geometry),
            [4 * features, *space],
        )
    return torch_passes(layer, (batch, *shape))


def _row(
    name: str,
    algebra: str,
    features: int,
    batch: int,
    space: list[int],
    target: float,
    taps: int = 3,
    stride: int = 1,
) -> Row:
    sizes = {"algebra": algebra, "features": features, "batch": batch, "space": space}
    sizes |= {"taps": taps, "stride": stride}
    size = " × ".join(map(str, space))
    work = f"{algebra} convolution, {features} → {features}, {size}, batch {batch}"
    if taps != 3:
        work += f", kernel {taps}"
    if stride != 1:
        work += f", stride {stride}"
    peer = (
        "cliffordlayers"
        if ALGEBRAS[algebra][1]
        else f"PyTorch's plain {4 * features} → {4 * features}"
    )
    return Row(
        f"conv-{name}",
        work,
        Side("ours", ours, sizes),
        Side(peer, theirs, sizes, "cliffordlayers"),
        target,
    )


ROWS = [
    _row("quaternion", "Quaternion", 32, 32, [32, 32], 1.5),
    _row("clifford2", "Cl(2,0)", 32, 32, [32, 32], 1.5),
    _row("odd", "Quaternion", 27, 29, [37, 31], 1.5),
    _row("narrow", "Quaternion", 8, 64, [28, 28], 1),
    _row("narrow-odd", "Quaternion", 7, 61, [29, 27], 1),
    _row("clifford3", "Cl(3,0)", 8, 4, [16, 16, 16], 1),
    _row("cyclic", "C_4", 10, 128, [26, 26], 1),
    _row("line", "Quaternion", 64, 32, [256], 1, taps=5),
    _row("stride", "Quaternion", 32, 32, [32, 32], 1, stride=2),
]
