"""Records what other libraries compute from random weights, for `tests/layers/test_peers.py`.

Run it in an environment of its own, as e2cnn needs NumPy 1:

    pip install torch e2cnn cliffordlayers clifford kingdon 'numpy<2'
    python scripts/peer_outputs.py tests/fixtures/peers.npz

Arrays are stored as the peers hold them. The tests convert them.
"""

import argparse
from importlib.metadata import version
from typing import Any

import clifford
import e2cnn.gspaces
import e2cnn.nn
import kingdon
import numpy as np
import torch
from cliffordlayers.nn.functional.batchnorm import whiten_data
from cliffordlayers.nn.modules import cliffordconv

Arrays = dict[str, Any]
PEERS = ("torch", "e2cnn", "cliffordlayers", "clifford", "kingdon")


def clifford_convolution(squares: list[int]) -> Arrays:
    axes = len(squares)
    layer = getattr(cliffordconv, f"CliffordConv{axes}d")(squares, 2, 3, 3, stride=2, padding=1)
    x = torch.randn(1, 2, *(5, 4, 3)[:axes], 2**axes)
    return {"x": x, "weight": torch.stack([*layer.weight]), "bias": layer.bias, "y": layer(x)}


def whitening() -> Arrays:
    x = 1 + torch.randn(5, 3, 7, 4) @ (torch.eye(4) + torch.randn(4, 4) / 3)
    mean, covariance = torch.zeros(4, 3), torch.zeros(4, 4, 3)
    y = whiten_data(x, True, mean, covariance, momentum=1)
    return {"x": x, "y": y, "mean": mean, "covariance": covariance}


def plane_convolutions(space: Any) -> Arrays:
    """A lifting convolution, then a group convolution of its outputs."""
    pixels = e2cnn.nn.FieldType(space, 2 * [space.trivial_repr])
    x = e2cnn.nn.GeometricTensor(torch.randn(1, 2, 7, 6), pixels)
    found = {"x": x.tensor}
    for name, features in (("lifting", 3), ("group", 2)):
        fields = e2cnn.nn.FieldType(space, features * [space.regular_repr])
        layer = e2cnn.nn.R2Conv(x.type, fields, 3)
        torch.nn.init.normal_(layer.bias)
        x, (filters, bias) = layer(x), layer.expand_parameters()
        found |= {f"{name}_filters": filters, f"{name}_bias": bias, f"{name}_y": x.tensor}
    return found


def projective_products() -> dict[str, Arrays]:
    """In Cl(3,0,1), with the coordinates in each library's own order."""
    a, b = torch.randn(2, 16).double().numpy()
    u, v = map(clifford.Cl(3, 0, 1)[0].MultiVector, (a, b))
    by_clifford = [m.value for m in (u * v, ~u, u.conjugate())]
    algebra = kingdon.Algebra(3, 0, 1)
    u, v = (algebra.multivector(list(values)) for values in (a, b))
    by_kingdon = [list(m.asfullmv().values()) for m in (u * v, ~u, u.conjugate())]
    return {
        name: dict(zip(("a", "b", "product", "reverse", "conjugate"), (a, b, *found), strict=True))
        for name, found in (("clifford", by_clifford), ("kingdon", by_kingdon))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Records the peers' outputs.")
    parser.add_argument("out", help="an .npz file")
    out = parser.parse_args().out
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    cases = {
        f"Cl({p},{q})": clifford_convolution([1] * p + [-1] * q)
        for p, q in ((0, 1), (0, 2), (1, 1), (2, 0), (3, 0))
    }
    cases["whitening"] = whitening()
    cases["p4"] = plane_convolutions(e2cnn.gspaces.Rot2dOnR2(4))
    cases["p4m"] = plane_convolutions(e2cnn.gspaces.FlipRot2dOnR2(4))
    cases |= projective_products()
    cases["versions"] = {name: version(name) for name in PEERS}
    arrays: Arrays = {
        f"{case}/{name}": value.detach().numpy() if torch.is_tensor(value) else np.asarray(value)
        for case, values in cases.items()
        for name, value in values.items()
    }
    np.savez_compressed(out, **arrays)


if __name__ == "__main__":
    main()
