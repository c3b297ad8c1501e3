"""The net and its loss in plain NumPy loops, from the equations."""

import numpy as np

SLOPE = 0.01


def full_matrices(params, blocks):
    """Each layer as W[o, i] and b[o], whose entries are d × d matrices with their zeros."""
    stored, d = params["params"], sum(blocks)
    layers = []
    for depth in range(len(stored) // (2 * len(set(blocks)))):
        outputs, inputs = _block(stored, blocks, 0, depth)[0].shape[:2]
        weight, bias = np.zeros((outputs, inputs, d, d)), np.zeros((outputs, d, d))
        for number, size in enumerate(blocks):
            rows = slice(sum(blocks[:number]), sum(blocks[:number]) + size)
            weight[..., rows, rows], bias[:, rows, rows] = _block(stored, blocks, number, depth)
        layers.append((weight, bias))
    return layers


def output(layers, sample, j):
    """The output matrices for one sample of sub-model j."""
    d = layers[0][1].shape[-1]
    z = np.zeros((len(sample), d, d))
    z[:, j, j] = sample
    for depth, (weight, bias) in enumerate(layers):
        if depth:
            for unit in z:
                for k in range(d):
                    unit[k, k] *= 1 if unit[k, k] > 0 else SLOPE
        z = np.array([sum(map(np.matmul, row, z)) + b for row, b in zip(weight, bias, strict=True)])
    return z


def loss(params, blocks, x, targets):
    layers, total = full_matrices(params, blocks), 0.0
    for j, b in np.ndindex(x.shape[:2]):
        for y, target in zip(output(layers, x[j, b], j), targets[j, b], strict=True):
            others = sum(y[j, k] ** 2 + y[k, j] ** 2 for k in range(len(y)) if k != j)
            total += (y[j, j] - target) ** 2 + others / 2
    return total / targets[0].size


def _block(stored, blocks, number, depth):
    name, place = f"size{blocks[number]}_layer{depth}", blocks[:number].count(blocks[number])
    kernel, bias = stored[f"{name}_kernel"][place], stored[f"{name}_bias"][place]
    return np.einsum("komi->oikm" if depth else "mkoi->oikm", kernel), np.einsum("cko->okc", bias)
