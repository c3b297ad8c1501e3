"""Times every way to compute some random convolutions, and fits `convolution_costs.PRICES`."""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from scipy.optimize import least_squares
from tqdm import tqdm

from benchmarks.convolution_shapes import FITTING_SEED, Shape, drawn
from benchmarks.convolutions import algebra_of, ours
from cstar_experiments import temporary
from cstar_experiments.layers import convolution, convolution_costs, products
from cstar_experiments.layers.convolution_costs import Axes, Work, filterings, layer_work
from cstar_experiments.layers.windows import Window

SECONDS_PER_SHAPE = 2
#: The price of a point tells only in convolutions that are smaller than those drawn.
FITTED = ("unfolded", "filtered", "weights", "rearranged")
#: A method, and how many axes are filtered.
Way = tuple[str, int]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timings", type=Path, help="a file to keep them in, or read them from")
    store = parser.parse_args().timings
    shapes = drawn(FITTING_SEED)
    if store and store.exists():
        seconds = json.loads(store.read_bytes())
    else:
        seconds = [timings(shape) for shape in tqdm(shapes)]
        if store:
            store.write_text(json.dumps(seconds))
    works = [np.array([work(shape, way) for way in ways(shape)]) for shape in shapes]
    prices = fitted(works, seconds)
    print(Work(*(float(f"{price:.2g}") for price in prices)))
    for name, used in (("these", prices), ("the present", convolution_costs.PRICES)):
        pairs = zip(works, seconds, strict=True)
        losses = [own[np.argmin(counts @ used)] / min(own) for counts, own in pairs]
        print(
            f"At {name} prices, the chosen way takes {geometric_mean(losses):.2f} times as long as "
            f"the fastest, and at worst {max(losses):.2f} times."
        )


def fitted(works: list[np.ndarray], seconds: list[list[float]]) -> Work:
    """The prices that best give the ratios between each shape's ways.

    Times of different shapes are not compared, since the machine's speed drifts between them.
    """

    def prices(logarithms: np.ndarray) -> Work:
        return convolution_costs.PRICES._replace(
            **dict(zip(FITTED, np.exp(logarithms), strict=True))
        )

    def errors(logarithms: np.ndarray) -> np.ndarray:
        pairs = zip(works, seconds, strict=True)
        by_shape = [np.log(counts @ prices(logarithms) / own) for counts, own in pairs]
        return np.concatenate([own - own.mean() for own in by_shape])

    return prices(least_squares(errors, np.full(len(FITTED), np.log(50))).x)


def axes_of(shape: Shape) -> Axes:
    return Window.of([shape.taps] * len(shape.space), shape.stride, shape.taps // 2).axes(
        shape.space
    )


def ways(shape: Shape) -> list[Way]:
    counts = range(len(filterings(axes_of(shape))))
    return [(method, count) for method in ("literal", "fourier") for count in counts]


def work(shape: Shape, way: Way) -> np.ndarray:
    sizes = axes_of(shape), shape.batch, shape.inputs, shape.outputs
    with forcing(way):
        return layer_work(algebra_of(shape.squares), way[0], *sizes)


def timings(shape: Shape) -> list[float]:
    """The median seconds of each of its `ways`, which take turns."""
    calls = []
    for way in ways(shape):
        with forcing(way):
            calls.append(ours(*shape).call)
            calls[-1]()
    rounds: list[list[float]] = []
    end = time.monotonic() + SECONDS_PER_SHAPE
    while len(rounds) < 5 or time.monotonic() < end:
        rounds.append([])
        for call in calls:
            began = time.perf_counter()
            call()
            rounds[-1].append(time.perf_counter() - began)
    return np.median(rounds, axis=0).tolist()


@contextmanager
def forcing(way: Way) -> Iterator[None]:
    method, count = way
    with ExitStack() as stack:
        stack.enter_context(temporary.attribute(products, "choose_method", lambda *_: method))
        for module in (convolution, convolution_costs):
            stack.enter_context(
                temporary.attribute(module, "cheapest", lambda axes, *_: filterings(axes)[count])
            )
        yield


if __name__ == "__main__":
    main()
