"""Records what `lgatr` and `ezgatr` compute, for `tests/equivariant/test_equivariant_peers.py`.

Run it in an environment of its own:

    pip install torch lgatr ezgatr
    python scripts/equivariant_peer_outputs.py tests/fixtures/equivariant_peers.npz

Arrays are stored as the peers hold them. The tests convert them.
"""

import argparse
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from ezgatr.nn import functional as ezgatr
from lgatr.primitives import attention, bilinear, config, linear

Arrays = dict[str, Any]
PEERS = ("torch", "lgatr", "ezgatr")
POINTS, INPUTS, OUTPUTS = 3, 2, 3


def spacetime(subgroup: bool) -> Arrays:
    """In Cl(1,3): under the connected Lorentz group if `subgroup`, or else under all of it."""
    settings = config.PrimitivesConfig(subgroup=subgroup)
    x, y = torch.randn(2, POINTS, INPUTS, 16)
    weight = torch.randn(OUTPUTS, INPUTS, 10 if subgroup else 5)
    return {
        "x": x,
        "y": y,
        "weight": weight,
        "linear": linear.equi_linear(x, weight, config=settings),
        "product": bilinear.geometric_product(x, y, config=settings),
        "attention": attention.sdp_attention(x[None], x[None], x[None])[0][0],
    }


def projective() -> Arrays:
    x, y = torch.randn(2, POINTS, INPUTS, 16)
    weight = torch.randn(OUTPUTS, INPUTS, 9)
    return {
        "x": x,
        "y": y,
        "weight": weight,
        "linear": ezgatr.equi_linear(x, weight, normalize_basis=False),
        "product": ezgatr.geometric_product(x, y),
        "wedge": ezgatr.outer_product(x, y),
        "join": ezgatr.equi_join(x, y),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Records the geometric peers' outputs.")
    parser.add_argument("out", help="an .npz file")
    out = parser.parse_args().out
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    cases = {
        "lgatr rotations": spacetime(subgroup=True),
        "lgatr orthogonal": spacetime(subgroup=False),
        "ezgatr": projective(),
        "versions": {name: version(name) for name in PEERS},
    }
    arrays: Arrays = {
        f"{case}/{name}": np.asarray(value)
        for case, values in cases.items()
        for name, value in values.items()
    }
    np.savez_compressed(out, **arrays)


if __name__ == "__main__":
    main()
