"""The picture nets of Figures 2 and 3, and sub-models exported from them."""

from benchmarks.harness import Row, Side, Timed
from benchmarks.training import at_product_rate, steps

UNITS = (320, 256, 256, 256, 256, 256, 3)
SUBMODELS, RESOLUTION = 5, 128
#: The literal step is timed on a picture of this size, and scaled up by its pixels.
LITERAL_RESOLUTION = 16


def folded_operations() -> int:
    """The operations in one step's products with the pixels. The input needs no gradient."""
    outputs = [*UNITS[1:-1], SUBMODELS * UNITS[-1]]
    forward = sum(sum(UNITS[: depth + 1]) * units for depth, units in enumerate(outputs))
    return 2 * SUBMODELS * RESOLUTION**2 * (3 * forward - UNITS[0] * sum(outputs))


def literal_step() -> Timed:
    side = _step("", "method=literal", f"resolution={LITERAL_RESOLUTION}")
    return Timed(side.build(**side.arguments).call, (RESOLUTION / LITERAL_RESOLUTION) ** 2)


def exported(d: int) -> Timed:
    """The first of d sub-models, with the weights that `cstar-export` stores, on 4,096 pixels."""
    import jax

    from cstar_experiments.algebras import Matrices
    from cstar_experiments.nets.standalone import standalone
    from cstar_experiments.nets.submodel_methods import run_folded
    from cstar_experiments.nets.submodel_mlp import SubmodelMLP

    net = SubmodelMLP(Matrices(d), (128, 64, 64, 64, 64, 64, 3))
    params = jax.jit(lambda key: net.init(key, method="layers"))(jax.random.key(0))
    weights = jax.device_put(standalone(net, params, [0]))
    predict = jax.jit(lambda skips, x: run_folded(skips, x[None], net.activation)[0])
    pixels = jax.random.normal(jax.random.key(1), (1, 4096, net.units[0]))
    return Timed(lambda: predict(weights, pixels).block_until_ready())


def _step(label: str, *overrides: str) -> Side:
    return steps(label, "experiment=image2d", *overrides)


ROWS = [
    Row(
        "picture-literal",
        "Image step, paper size",
        _step("folded"),
        Side(f"literal, scaled from {LITERAL_RESOLUTION**2} pixels", literal_step),
        20,
    ),
    Row(
        "picture-limit",
        "Image step, paper size",
        _step("folded"),
        at_product_rate(folded_operations()),
        0.85,
    ),
    Row(
        "picture-scaling",
        "Image step, width 64, ten times the pixels",
        _step("405 × 405", "width=64", "resolution=405"),
        _step("128 × 128", "width=64"),
        0.1,
    ),
    Row(
        "exported",
        "One exported sub-model of 40, width 64, on 4,096 pixels",
        Side("d = 40", exported, {"d": 40}),
        Side("one of 5", exported, {"d": 5}),
    ),
]
