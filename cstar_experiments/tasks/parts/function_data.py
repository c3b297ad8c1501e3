"""The settings of a map between functions, and its data in the form that a net takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import jax
import numpy as np
from jax import Array
from pydantic import Field

from cstar_experiments.algebras.functions import Functions
from cstar_experiments.algebras.operators import IntegralOperators, MultiplicationOperators
from cstar_experiments.data.batches import epoch_steps, shuffled_batches
from cstar_experiments.data.functions.encoding import LONG_GAPS, Encoding, Outline
from cstar_experiments.data.functions.files import read_pairs
from cstar_experiments.data.functions.pairs import Pairs, describe_pairs, fingerprint, overlap_of
from cstar_experiments.data.functions.sources import (
    GENERATED,
    STREAMS,
    FunctionDataset,
    generated_pairs,
    generated_sites,
)
from cstar_experiments.errors import InputError
from cstar_experiments.settings import (
    Count,
    Depth,
    EpochSettings,
    Model,
    NetSettings,
    Nonlinearity,
    added,
)
from cstar_experiments.tasks.parts.composed import DataInfo, DataPart

GENERATED_TRAIN, GENERATED_TEST = 1000, 200
MAX_FUNCTIONS = 100_000
#: Added to the revision of a run on a file. Those with less did not centre its channels.
CENTRED = 2


@dataclass(frozen=True, kw_only=True)
class FunctionMapSettings(NetSettings, EpochSettings):
    dataset: FunctionDataset
    algebra: MultiplicationOperators | IntegralOperators
    width: Count
    depth: Depth
    batch_size: Count
    train_size: Annotated[int, Field(ge=1, le=MAX_FUNCTIONS)] | None
    val_size: Annotated[int, Field(ge=0, le=MAX_FUNCTIONS)]
    test_size: Count | None
    nonlinearity: Nonlinearity = added("gelu")
    loss: Literal["squared", "huber", "relative"] = added("squared")
    model: Model = added(Model(name="cstar"))
    #: `auto` is a full kernel on an interval, and one that is diagonal on a rectangle.
    kernel: Literal["auto", "diagonal"] = added("auto")
    #: How the inputs' gaps are filled. After `spline`, the net is also told of the long ones.
    fill: Literal["spline", "linear"] = added("spline")

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        if config["model"].get("name") == "cnn":
            return {"kernel"}
        return super().idle(config)

    @property
    def functions(self) -> Functions:
        """The functions that the operators act on, which know the interval."""
        algebra = self.algebra
        return algebra.functions if isinstance(algebra, IntegralOperators) else algebra


class Batch(NamedTuple):
    """Functions as a net takes them, along the first axis of each array."""

    #: On the net's grid, in its units, and without gaps.
    inputs: Any
    #: In their own units, at the nodes or else at `points`; NaN where they were not observed.
    outputs: Any
    #: Of the outputs, as `Encoding.placed` gives them.
    points: Any


class PairData(DataPart):
    """Pairs of functions: from a user's file, or generated.

    Generating is slow, so `splits` and the description are made when they are first needed.
    """

    def __init__(self, settings: FunctionMapSettings) -> None:
        s = self.settings = settings
        self._file = read_pairs(s.dataset.path) if s.dataset.path else None
        self.overlap = overlap_of(self._file) if self._file else ""
        if self._file:
            self.train_size = s.train_size or max(len(self._file["train"].inputs) - s.val_size, 1)
            self._check_file(self._file)
            self.info = self._file_info(self._file)
            sites = [pairs.sites for pairs in self._file.values()]
            _, inputs, outputs = self.splits["train"]
            channels, has_gaps = (inputs.shape[-1], outputs.shape[-1]), np.isnan(inputs).any()
        elif s.dataset.name in GENERATED:
            self.train_size = s.train_size or GENERATED_TRAIN
            # The settings and `revision` decide what is generated.
            self.info = DataInfo(fingerprints={s.dataset.name: "generated"})
            sites = [generated_sites(s.dataset, split) for split in STREAMS]
            channels, has_gaps = (1, 1), np.bool(s.dataset.hidden)
        else:
            raise InputError(
                f"This experiment maps functions to functions. Choose dataset={GENERATED[0]} or "
                f"{GENERATED[1]}, or dataset.path at an .npz file of them."
            )
        is_incomplete = bool(has_gaps) or sites[0].points is not None
        tells_gaps = is_incomplete and s.fill == "spline"
        if tells_gaps:
            self.info = replace(self.info, extra_revision=self.info.extra_revision + LONG_GAPS)
        self.outline = Outline.of(sites, s.functions.interval, channels, tells_gaps)
        self.steps = s.length(epoch_steps(self.train_size, s.batch_size, "training functions"))
        self.memory = 8 * (self.train_size + s.val_size) * self.outline.nodes * sum(channels)

    @cached_property
    def splits(self) -> dict[str, Pairs]:
        s, end = self.settings, self.train_size + self.settings.val_size
        tests = min(GENERATED_TEST, s.test_size or GENERATED_TEST)
        counts = {"train": end, "test": tests, "fine": tests}
        given = self._file or {n: generated_pairs(s.dataset, n, counts[n]) for n in counts}
        splits = {name: self._subset(pairs, slice(s.test_size)) for name, pairs in given.items()}
        splits["train"] = self._subset(given["train"], slice(self.train_size))
        if s.val_size:
            splits["val"] = self._subset(given["train"], slice(-s.val_size, None))
        return splits

    @cached_property
    def encoding(self) -> Encoding:
        # The boundary problem's functions have a mean of zero already.
        centres = bool(self._file) or self.settings.dataset.name != "boundary_problem"
        return Encoding.fitted(self.outline, self.splits["train"], centres)

    @cached_property
    def description(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self.encoding.description()

    @cached_property
    def encoded(self) -> dict[str, Batch]:
        """Each split as one batch."""
        encoding, fill = self.encoding, self.settings.fill
        return {
            split: Batch(encoding.inputs(sites, x, fill), y, encoding.placed(sites.points))
            for split, (sites, x, y) in self.splits.items()
        }

    def arrays(self) -> Batch:
        return self.encoded["train"]

    def draw(self, start: int, count: int) -> np.ndarray:
        s, items = self.settings, np.arange(self.train_size, dtype=np.int32)
        return shuffled_batches(items, s.batch_size, s.seed, start, count)

    def batch(self, arrays: Batch, drawn: Array, key: Array) -> Batch:
        return jax.tree.map(lambda array: array[drawn], arrays)

    def item_digests(self) -> tuple[np.ndarray, np.ndarray] | None:
        if not self._file:
            return None
        digests = {name: pairs.input_digests() for name, pairs in self.splits.items()}
        return digests.pop("train"), np.concatenate(list(digests.values()))

    def _check_file(self, file: Mapping[str, Pairs]) -> None:
        s, stored = self.settings, len(file["train"].inputs)
        if self.train_size + s.val_size > stored:
            raise InputError(
                f"train_size and val_size take {self.train_size + s.val_size} functions, but "
                f"{s.dataset.path} has {stored} to train on."
            )
        if s.dataset.points != FunctionDataset.points:
            raise InputError(f"{s.dataset.path} has its own grid. Leave dataset.points out.")
        if s.dataset.hidden:
            raise InputError("dataset.hidden is for generated data. In a file, a gap is NaN.")
        for split, pairs in self.splits.items():
            if not np.nan_to_num(pairs.outputs).any():
                raise InputError(
                    f"The outputs of the {split} functions in {s.dataset.path} are all zero or "
                    "not observed, so no relative error exists."
                )
        for name, values in zip(("input", "output"), self.splits["train"][1:], strict=True):
            if (is_empty := np.isnan(values).reshape(-1, values.shape[-1]).all(0)).any():
                raise InputError(f"No training function has {name} channel {is_empty.argmax()}.")

    def _file_info(self, file: dict[str, Pairs]) -> DataInfo:
        s, notes = self.settings, []
        summary = f"{s.dataset.path}: {describe_pairs(file)}"
        if s.dataset.name in GENERATED:
            notes.append(f"The data named {s.dataset.name} was read from a file, not generated.")
        if self.overlap:
            notes.append(f"{self.overlap}.")
            summary += f" {self.overlap}."
        return DataInfo(
            fingerprints={s.dataset.name: fingerprint(file)},
            notes=notes,
            summary=summary,
            extra_revision=CENTRED,
        )

    def _subset(self, pairs: Pairs, part: slice) -> Pairs:
        """A file may be sorted, so its part is that of one fixed random order."""
        if not self._file:
            return pairs.take(part)
        return pairs.take(np.sort(np.random.default_rng(0).permutation(len(pairs.inputs))[part]))
