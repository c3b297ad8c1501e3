"""The layers' definitions in plain NumPy, and what their tests share."""

import doctest

import jax
import numpy as np

from support.algebra_zoo import product
from support.paths import ROOT


def documented(page, heading):
    """The names that the examples under a heading of the docs define."""
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    names = {"__name__": page}
    for example in doctest.DocTestParser().get_examples(text.split(heading)[1].split("\n#")[0]):
        exec(example.source, names)
    return names


def random_variables(layer, x, seed=0, **options):
    """The layer's variables, none of them zero and all variances positive."""
    rng = np.random.default_rng(seed)
    shapes = jax.eval_shape(lambda: layer.init(jax.random.key(0), x, **options))

    def leaf(path, like):
        value = rng.normal(size=like.shape)
        if path[-1].key == "var":
            value = value @ value.mT + np.eye(like.shape[-1]) if like.ndim == 3 else value**2 + 1
        return value.astype(like.dtype)

    return jax.tree.map_with_path(leaf, shapes)


def each_tap(algebra, kernel, x):
    """For each place q of the window, Σ_i w_io(q) x_i at every position."""
    table, w = algebra.structure_constants(), np.moveaxis(kernel, 0, -1)
    for q in np.ndindex(w.shape[:-3]):
        yield q, product(table, w[q], x[..., None, :]).sum(-3)


def circular_conv(algebra, x, kernel, groups=1):
    inputs, kernels = np.split(x, groups, -2), np.split(kernel, groups, -1)
    centre = (np.array(kernel.shape[1:-2]) - 1) // 2
    axes = range(1, x.ndim - 2)
    parts = [
        sum(np.roll(y, centre - q, axes) for q, y in each_tap(algebra, w, some))
        for some, w in zip(inputs, kernels, strict=True)
    ]
    return np.concatenate(parts, -2)


def transposed_line(algebra, x, kernel, stride):
    """Along one axis, with VALID padding and a stride no longer than the kernel."""
    taps, length = kernel.shape[1], x.shape[1]
    shape = (len(x), (length - 1) * stride + taps, kernel.shape[-1], algebra.dim)
    y = np.zeros(shape, np.result_type(x, kernel))
    for (q,), part in each_tap(algebra, kernel, x):
        y[:, taps - 1 - q + stride * np.arange(length)] += part
    return y


def spectral(algebra, x, kernel):
    space, sizes = np.array(x.shape[1:-2]), np.array(kernel.shape[1:-2])
    y = 0
    for k, part in each_tap(algebra, kernel, x):
        for q in np.ndindex(*space):
            angle = 2 * np.pi * np.sum((k - sizes // 2) * q / space)
            y += (np.cos(angle) + np.sin(angle)) * np.roll(part, q, range(1, x.ndim - 2))
    return y / space.prod()


def normalised(samples, whiten, epsilon):
    """`samples` × dim, by their own moments."""
    centred = samples - samples.mean(0)
    covariance = centred.T @ centred.conj() / len(samples) + epsilon * np.eye(samples.shape[1])
    if whiten:
        return np.linalg.solve(np.linalg.cholesky(covariance), centred.T).T
    return centred / np.sqrt(covariance.diagonal().real.mean())


def plane_conv(group, x, kernel):
    """Over p4 or p4m, unpadded, with a 3 × 3 kernel. Offsets are (down, right)."""
    turn, mirror = np.array([[0, -1], [1, 0]]), np.diag([1, -1])
    matrices = [
        np.linalg.matrix_power(turn, g % 4) @ np.linalg.matrix_power(mirror, g // 4)
        for g in range(group.dim)
    ]
    height, width = x.shape[1] - 2, x.shape[2] - 2
    y = np.zeros((len(x), height, width, kernel.shape[-1], group.dim))
    for h, *q, j in np.ndindex(*kernel.shape[:3], group.dim):
        g = group.table[h, j]
        row, column = matrices[g].T @ (np.array(q) - 1) + 1
        y[..., g] += x[:, row : row + height, column : column + width, :, j] @ kernel[h, *q]
    return y
