"""What `cstar-algebra` shows: an algebra's properties, and its table as text and as a picture."""

import textwrap
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jax
import numpy as np
import yaml
from hydra.utils import get_object
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from omegaconf import OmegaConf
from tabulate import tabulate

from cstar_experiments.algebras import Algebra, Parametrised
from cstar_experiments.algebras.base import MAX_DIM
from cstar_experiments.algebras.notation import write_element
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.reports.plots import plain

#: Up to this many rows, the axes name the basis and the cells their products.
MOST_LABELS = 24
KEY = "Row times column, coloured by the largest term: dark if it is negative."


def listing() -> str:
    """The name of each finite algebra, with its default settings."""
    rows = [[name, _defaults(config)] for name, config in _configs().items()]
    return tabulate(rows, tablefmt="plain")


def _configs() -> dict[str, dict[str, Any]]:
    """The finite algebras that `algebra=` selects, with their settings."""
    conf = files("cstar_experiments.conf")
    root = OmegaConf.create((conf / "config.yaml").read_text("utf-8"))
    configs = {}
    for file in sorted((conf / "algebra").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".yaml"):
            config: Any = OmegaConf.merge(root, OmegaConf.create(file.read_text("utf-8")))
            target = get_object(config.algebra._target_)
            if not isinstance(target, type) or issubclass(target, Algebra):
                own: Any = OmegaConf.to_container(config.algebra, resolve=True)
                configs[file.name.removesuffix(".yaml")] = own
    return configs


def _defaults(config: dict[str, Any]) -> str:
    shown = {key: value for key, value in config.items() if key not in ("_target_", "group")}
    flow = {key: yaml.safe_dump([value], default_flow_style=True) for key, value in shown.items()}
    return " ".join(f"{key}={text.strip()[1:-1].replace(' ', '')}" for key, text in flow.items())


def named_algebra(name: str, settings: Sequence[str]) -> Algebra:
    """The algebra of this name, or in this YAML file, with `settings` of the form `key=value`.

    It also reads the forms that `cstar-train` takes: `algebra=clifford algebra.p=1`.
    """
    configs = _configs()
    name = name.removeprefix("algebra=")
    if name in configs:
        config = configs[name]
    elif Path(name).suffix or Path(name).is_file():
        config = configs["custom"] | {"path": name}
    else:
        raise unknown("finite algebra", name, configs)
    target = config.pop("_target_")
    for setting in settings:
        key, equals, text = setting.removeprefix("algebra.").partition("=")
        if not equals:
            raise InputError(f"'{setting}' is not a setting: write key=value.")
        if key not in config:
            raise unknown(f"setting of {name}", key, config)
        try:
            config[key] = text if key == "path" else yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise InputError(f"Cannot read the value in '{setting}'.") from error
    return get_object(target)(**config)


def properties(algebra: Algebra) -> str:
    """The algebra's name, dimension, laws and decomposition into matrix algebras, as text."""
    laws = algebra.laws
    answers = {
        "commutative": laws.commutative,
        "associative": laws.associative,
        "unital": laws.unital,
        "non-degenerate": algebra.is_nondegenerate(),
        "involution": laws.involutive,
        "C*-algebra": laws.cstar,
    }
    lines = {"dimension": f"{algebra.dim:,} over the {algebra.field} numbers"}
    lines |= {name: "yes" if answer else "no" for name, answer in answers.items()}
    if laws.unital and algebra.dim <= MAX_DIM:
        lines["unital"] += f": the unit is {write_element(np.asarray(algebra.unit), algebra.basis)}"
    if not laws.cstar:
        lines["C*-algebra"] += f": {algebra.why_not_cstar()}"
    lines["splits into"] = _blocks(algebra) if algebra.splits else "no matrix algebras"
    if isinstance(algebra, Parametrised):
        lines["table"] = "learned by each layer, starting from this one"
    return f"{algebra.name}\n\n{tabulate(list(lines.items()), tablefmt='plain')}"


def _blocks(algebra: Algebra) -> str:
    rings = {1: "R" if algebra.field == "real" else "C", 2: "C", 4: "H"}
    terms = []
    for parts, count, size in algebra.splitting.blocks:
        block = rings[parts] if size == 1 else f"M{size}({rings[parts]})"
        terms.append(block if count == 1 else f"{count} {block}")
    products = f"{algebra.splitting.products:,} scalar products for one of elements"
    return f"{' + '.join(terms)} ({products})"


def _products(algebra: Algebra, rows: int) -> Iterator[np.ndarray]:
    """For each e_i, the coordinates of e_i e_j in row j."""
    left = jax.jit(algebra.left_matrix)
    for element in np.eye(algebra.dim)[:rows]:
        with jax.enable_x64():
            matrix = np.asarray(left(element))
        yield matrix.T


def multiplication_table(algebra: Algebra, rows: int) -> str:
    """The products of the first `rows` basis elements, as text."""
    if algebra.dim > MAX_DIM:
        raise InputError(f"A table is shown for at most {MAX_DIM} dimensions.")
    basis, rows = algebra.basis, min(rows, algebra.dim)
    cells = [
        [name, *(write_element(product, basis) for product in products[:rows])]
        for name, products in zip(basis, _products(algebra, rows), strict=False)
    ]
    headers = ["row * column", *basis[:rows]]
    table = tabulate(cells, headers, disable_numparse=True, stralign="right")
    if rows < algebra.dim:
        table += f"\n\nThese are {rows} of {algebra.dim} rows; --rows {algebra.dim} prints all."
    return table


def draw_table(algebra: Algebra, path: Path) -> None:
    """Saves the whole multiplication table as a picture, in the format of the path's suffix."""
    basis, dim = algebra.basis, algebra.dim
    labelled = dim <= MOST_LABELS
    side = max(5.5, 0.5 * dim + 1) if labelled else 8
    figure = Figure((side, side + 0.6), layout="constrained")
    axes = figure.subplots()
    colours = []
    for i, products in enumerate(_products(algebra, dim)):
        largest = abs(products).argmax(-1)
        signs = np.sign(products[np.arange(dim), largest])
        saturation, value = np.where(signs < 0, 0.8, 0.35 * signs), np.where(signs < 0, 0.55, 1)
        colours.append(hsv_to_rgb(np.stack([largest / dim, saturation, value], -1)))
        if labelled:
            _write_row(axes, i, products, signs, basis, room=10 * (side - 1) / dim)
    axes.imshow(np.array(colours), interpolation="nearest")
    axes.xaxis.tick_top()
    if labelled:
        names = list(map(plain, basis))
        axes.set_xticks(range(dim), names, rotation=90 if max(map(len, names)) > 4 else 0)
        axes.set_yticks(range(dim), names)
        axes.tick_params(length=0)
    axes.set_xlabel(KEY, fontsize=8)
    figure.suptitle(plain(textwrap.fill(algebra.name, 50)))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=150)


def _write_row(
    axes: Axes, i: int, products: np.ndarray, signs: np.ndarray, basis: Sequence[str], room: float
) -> None:
    """Writes row i's products where they are legible. A cell fits `room` characters of 10 pt."""
    for j, product in enumerate(products):
        text = write_element(product, basis).replace(" + ", "\n+ ").replace(" - ", "\n- ")
        lines = text.splitlines()
        size = 10 * min(1.3, room / max(map(len, lines)), room / 2 / len(lines))
        if size >= 4:
            colour = "white" if signs[j] < 0 else "black"
            axes.text(j, i, plain(text), ha="center", va="center", color=colour, size=size)
