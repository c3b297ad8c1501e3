"""Compiles every experiment's training and scoring for H100s, with no card present, and holds our
memory estimate to XLA's. It shows that they compile and fit, not that they are right or fast."""

import argparse
import os
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from tabulate import tabulate

from cstar_experiments.config.arguments import set_environment
from cstar_experiments.errors import RunError, without_traceback

if TYPE_CHECKING:
    from offline_gpu.compiler import Compiler

#: In place of an experiment, it chooses the layers that none uses.
LAYERS = "layers"
PICTURES = "dataset=custom dataset.path=pictures"
TABLE = "dataset.path=table.csv dataset.target=disease dataset.group=hospital"
#: The largest cell of each experiment and kind of net. Only sub-models are split over cards.
ON_ONE_CARD = [
    "table1 submodels=40 algebra=diagonal",
    "table1 submodels=40",
    "table2",
    "table3 algebra=block_diagonal",
    "controls partition=shuffled",
    "sensitivity algebra=diagonal bias=per_input",
    "demo",
    "table4 train_size=50000",
    "table4 train_size=50000 model=deepset_equivariant",
    "set_sizes set_size=5",
    f"image2d {PICTURES}",
    f"figure7 {PICTURES} algebra=diagonal",
    f"shared_pictures {PICTURES}",
    "table5 dataset=simple_chairs",
    "sharing coupling=hub",
    "sharing coupling=fedavg",
    "algebras algebra=octonion",
    "algebras model=cstar_conv algebra=quaternion",
    "convolutional submodels=40",
    "rotations algebra=dihedral_group",
    "functions",
    "operators",
    "darcy train_size=8 val_size=2 test_size=2",
    "darcy train_size=8 val_size=2 test_size=2 model=cnn",
    "universality width=256",
    "sets set_size=100",
    "sets set_size=100 model=set_attention",
    "nbody",
    "nbody model=egnn",
    "nbody model=message_mlp rotate=true",
    f"sharing_table {TABLE} coupling=fedavg",
    f"heart {TABLE} coupling=indicator linear_base=true",
]
ON_EIGHT = [
    "table1 submodels=40 algebra=diagonal",
    "table1 submodels=40",
    "convolutional submodels=40",
    f"image2d {PICTURES} submodels=8",
    "table5 dataset=simple_chairs submodels=8",
    "sharing coupling=hub submodels=96",
]
#: XLA's bytes may be this many times our estimate, and ours this many times XLA's, past `SLACK`.
UNDER, OVER, SLACK = 1.25, 3, 2e8


def write_noise(folder: Path) -> None:
    """Of the real sets' sizes. No program depends on what the data holds."""
    from cstar_experiments.data.labelled.idx import FILES

    rng = np.random.default_rng(0)
    for name in ("mnist", "kmnist", "fashion_mnist"):
        (folder / name).mkdir()
        for count, files in ((60_000, FILES[:2]), (10_000, FILES[2:])):
            arrays = rng.integers(0, 256, (count, 28, 28), np.uint8), np.arange(count) % 10
            for file, array in zip(files, arrays, strict=True):
                header = np.array([0x800 + array.ndim, *array.shape], ">u4")
                (folder / name / file).write_bytes(header.tobytes() + array.astype("u1").tobytes())
    rows = np.column_stack([rng.normal(size=10_000), rng.integers(0, [2, 100], (10_000, 2))])
    np.savetxt(folder / "table.csv", rows, "%g", ",", header="x,disease,hospital", comments="")
    (folder / "pictures").mkdir()
    for number, picture in enumerate(rng.integers(0, 256, (20, 128, 128, 3), np.uint8)):
        Image.fromarray(picture).save(folder / f"pictures/{number}.png")


def measured(compiler: "Compiler", cell: str, cards: int) -> tuple[float, int, int]:
    """The bytes on a card: our estimate, and XLA's for training and for scoring."""
    import jax

    from cstar_experiments.config.compose import compose
    from cstar_experiments.config.runs import build_run
    from cstar_experiments.config.spec import resolve
    from cstar_experiments.training import devices
    from cstar_experiments.training.stepper import PRECISIONS, Stepper

    task = build_run(resolve(compose(*f"experiment={cell}".split()))).task
    with compiler.pretending(), jax.default_matmul_precision(PRECISIONS[task.settings.precision]):
        weights, usual = devices.weight_shapes(task), devices.replicated(cards)
        devices.check_fit(task, weights, cards)
        with compiler.compiling(usual):
            stepper = Stepper(task, cards)

        def state() -> Any:
            return jax.tree.map(lambda leaf: compiler.zeros(leaf, leaf.sharding), stepper.layout)

        with compiler.compiling(usual) as training:
            stepper.advance(state(), 1)
        with compiler.compiling(usual) as scoring, warnings.catch_warnings(action="ignore"):
            task.curve_point(state().params, stepper.data)
            task.results(state().params, stepper.data)
        (step,), estimate = training, devices.memory_needed(task, weights, cards)
    # The weights, the optimiser's state and the data stay on the card while it scores.
    return estimate, sum(step), step.arguments + max(program.more for program in scoring)


@without_traceback()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", help=f"or `{LAYERS}`; default: all")
    wanted = parser.parse_args(argv).experiments
    cells = [(cell, 1) for cell in ON_ONE_CARD] + [(cell, 8) for cell in ON_EIGHT]
    if stray := set(wanted) - {cell.split()[0] for cell in [*ON_ONE_CARD, LAYERS]}:
        parser.error(f"there is no experiment {min(stray)}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # What is computed from zeros must not reach the user's cache.
        os.environ.update(CSTAR_DATA_DIR=folder, XDG_CACHE_HOME=folder, JAX_PLATFORMS="cpu")
        os.environ.update(JAX_ENABLE_COMPILATION_CACHE="false")
        set_environment()
        from offline_gpu.compiler import Compiler

        compiler = Compiler()
        chosen = [cell for cell in cells if not wanted or cell[0].split()[0] in wanted]
        rows = checked(compiler, chosen)
        if not wanted or LAYERS in wanted:
            rows += checked_layers(compiler)
    print(
        tabulate(
            rows, ["GB a card", "cards", "our estimate", "training", "scoring", ""], floatfmt=".2f"
        )
    )
    if failed := [row for row in rows if row[-1]]:
        raise RunError(f"{len(failed)} of {len(rows)} cells failed.")


def checked(compiler: "Compiler", cells: Sequence[tuple[str, int]]) -> list[list[Any]]:
    from cstar_experiments.training.hardware import Hardware, assume, chunk_bytes
    from offline_gpu.compiler import CARDS, MEMORY, NAME

    assume(Hardware("gpu", NAME, CARDS, 0.75 * MEMORY, "9.0"))  # JAX takes three quarters.
    write_noise(Path())
    rows = []
    for cell, cards in cells:
        name = cell.replace(f" {PICTURES}", "").replace(f" {TABLE}", "")
        row: list[Any]
        try:
            ours, training, scoring = found = measured(compiler, cell, cards)
            close = max(training, scoring - chunk_bytes(0)) <= UNDER * ours + SLACK
            # On several cards we count the activations whole, since XLA may not split them.
            close &= cards > 1 or ours <= OVER * training + SLACK
            row = [*(size / 1e9 for size in found), "" if close else "the estimate is off"]
        except Exception as error:
            row = [None, None, None, repr(error)[:300]]
        rows.append([name, cards, *row])
        print(f"{name}, on {cards}: {row[-1] or 'passed'}", file=sys.stderr, flush=True)
    return rows


def checked_layers(compiler: "Compiler") -> list[list[Any]]:
    from cstar_experiments.training.devices import replicated
    from offline_gpu import layers

    rows = []
    for name, (layer, x) in layers.LAYERS.items():
        try:
            with compiler.pretending(), compiler.compiling(replicated(1)) as programs:
                layers.forward_and_backward(layer, x)
            rows.append([name, 1, None, sum(programs[0]) / 1e9, None, ""])
        except Exception as error:
            rows.append([name, 1, None, None, None, repr(error)[:300]])
    return rows


if __name__ == "__main__":
    main()
