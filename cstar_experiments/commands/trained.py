"""A finished run's net, rebuilt from its record and weights alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from flax.errors import FlaxError

from cstar_experiments.algebras import BlockDiagonal
from cstar_experiments.errors import InputError
from cstar_experiments.nets.standalone import standalone
from cstar_experiments.nets.submodel_methods import SkipLayer
from cstar_experiments.nets.submodel_mlp import SubmodelMLP
from cstar_experiments.training.files import replacing
from cstar_experiments.training.records import RESULT, read_record
from cstar_experiments.training.weights import WEIGHTS, load_weights


class Trained:
    """A classifier, a net of pictures or a net of objects."""

    def __init__(self, run: Path) -> None:
        run = run.expanduser()
        self.folder = run.parent if run.name in (RESULT, WEIGHTS) else run
        record = read_record(self.folder)
        self.config, self.details = record.config, record.details
        if "net" not in self.details:
            raise InputError(
                f"{self.folder} is a run of experiment={self.config.get('experiment')} whose net "
                "is not an MLP over diagonal, block-diagonal or full matrices, so it has no "
                "sub-models to use."
            )
        #: What the record says of each sub-model.
        self.submodels = self.details["submodels"]
        self.kind = "classifier" if "classes" in self.details else "picture"
        self.kind = "object" if "stage" in self.submodels[0] else self.kind

    def choose(self, submodel: int | None) -> list[int]:
        count = len(self.submodels)
        if submodel is not None and not 0 <= submodel < count:
            raise InputError(f"--submodel is {submodel}, but this run has 0 to {count - 1}.")
        return list(range(count)) if submodel is None else [submodel]

    def classes(self, submodel: int) -> list[str]:
        return self.details["classes"][self.submodels[submodel]["dataset"]]

    def weights(self, chosen: Sequence[int]) -> list[SkipLayer]:
        shape = self.details["net"]
        net = SubmodelMLP(BlockDiagonal(shape["blocks"]), tuple(shape["units"]))
        try:
            return standalone(net, load_weights(self.folder), chosen)
        except FlaxError as error:
            raise InputError(f"{self.folder / WEIGHTS} belongs to another run.") from error

    @contextmanager
    def writing(self, path: Path) -> Iterator[BinaryIO]:
        """The output file, unless it would replace one of the run's own."""
        path = path.expanduser()
        if self.folder.resolve() in path.resolve().parents and path.exists():
            raise InputError(f"{path} is part of the run. Choose another --output.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                yield file
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
