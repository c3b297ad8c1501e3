"""Each sub-model learns one picture, as a map from a pixel's place to its colour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from cstar_experiments.data.batches import in_chunks
from cstar_experiments.data.labelled.inputs import numbers
from cstar_experiments.data.naming import listed, number_of
from cstar_experiments.data.pictures.sets import first_pictures
from cstar_experiments.errors import InputError
from cstar_experiments.nets.couplings import CoupledNet
from cstar_experiments.nets.fields import PixelGrid, fourier_features, gaussian_frequencies
from cstar_experiments.nets.submodel_dropout import masked
from cstar_experiments.nets.submodel_methods import Outputs, folded_alone
from cstar_experiments.nets.submodel_mlp import Prepared
from cstar_experiments.records.metrics import Metric
from cstar_experiments.settings import Positive, ValueLoss, added
from cstar_experiments.tasks.parts.composed import ComposedTask, DataInfo, DataPart, Parts, Scorer
from cstar_experiments.tasks.parts.drawing import as_bytes, draw_pictures, psnr
from cstar_experiments.tasks.parts.models import check_coupling, value_errors
from cstar_experiments.tasks.parts.signals import (
    FieldModel,
    SignalSettings,
    digest,
    picture_bytes,
    require_room,
)
from cstar_experiments.training.task import Params, Results

#: The most pixels in a chunk of one sub-model.
PIXELS_AT_A_TIME = 1024

STAND_IN = (
    "Stand-in data: the paper does not name its pictures, so PSNR compares the nets with each "
    "other, not with the paper."
)


@dataclass(frozen=True, kw_only=True)
class PictureSettings(SignalSettings):
    #: A sine and a cosine for each random frequency.
    features: Annotated[int, Field(ge=2, le=2**14, multiple_of=2)]
    #: The frequencies' standard deviation, in cycles per picture.
    frequency_scale: Positive
    loss: ValueLoss = added("huber")


class PictureData(DataPart):
    """The first pictures by name. Every step trains on all their pixels."""

    def __init__(self, s: PictureSettings, data_dir: Path, frequencies: np.ndarray) -> None:
        self.steps, self.memory = s.steps, picture_bytes(s)
        require_room(self.memory)
        self.names, self.pictures = first_pictures(s.dataset, data_dir, s.submodels, s.resolution)
        self._frequencies, self.description = frequencies, {"frequencies": frequencies.tolist()}
        self.info = DataInfo(
            fingerprints={s.dataset.name: digest(self.pictures)},
            names={s.dataset.name: self.names},
            notes=[] if s.dataset.name == "custom" else [STAND_IN],
            summary=f"{number_of(len(self.names), 'picture')} ({listed(self.names)}), the first by "
            f"name: central squares of {s.resolution} × {s.resolution}, divided by 255.",
        )

    def arrays(self) -> tuple[PixelGrid, np.ndarray]:
        grid = PixelGrid.of(self._frequencies, self.pictures.shape[1])
        return grid, self.pictures.reshape(len(self.pictures), -1, 3)

    def draw(self, start: int, count: int) -> None:
        return None

    def batch(self, arrays: Any, drawn: None, key: Array) -> Any:
        return arrays


class PictureModel(FieldModel):
    """The loss is the error of the colours plus the penalty."""

    def __init__(self, s: PictureSettings, stored: Mapping[str, Any]) -> None:
        super().__init__(s, stored, outputs=3, items=s.resolution**2, samples=1)

    def errors(
        self, prepared: Sequence[Prepared], batch: Any, key: Array, items: Array
    ) -> tuple[Array, Outputs]:
        grid, colours = batch
        x = grid.features(items)
        x = jnp.broadcast_to(x, (len(colours), *x.shape))
        outputs = self.net.run(prepared, x, self.masks(key, items))
        return self._colour_errors(outputs, colours[:, items]), outputs

    def own_gradient(self, params: Params, batch: Any, key: Array) -> tuple[Any, Params] | None:
        """A CPU takes folded sub-models one by one, so that their weights stay in its cache."""
        if jax.default_backend() != "cpu" or isinstance(self.net, CoupledNet):
            return self.chunked_gradient(params, batch, key)
        prepared, pull_back = jax.vjp(self.prepare, params)
        if any(group.skips is None for group in prepared):
            return self.chunked_gradient(params, batch, key)
        parts = [
            self._one_by_one(group.skips, members, batch, key)
            for group, members in zip(prepared, self.net.members(), strict=True)
        ]
        grads = pull_back([Prepared(None, skips) for _, skips in parts])[0]
        return jnp.stack([loss for loss, _ in parts]).sum(), grads

    def outputs(self, params: Params, raw: Any) -> np.ndarray:
        """Colours in [0, 1] at points (x, y) of the unit square, with y down."""
        points = numbers(raw)
        if points.shape[-1:] != (2,) or points.min() < 0 or points.max() > 1:
            raise InputError("This run takes points (x, y) from 0 to 1, on the last axis.")
        field, rows = self.field(params), points.reshape(-1, 2).astype(np.float32)
        drawn = in_chunks(lambda some: self._colours(field, some), rows, PIXELS_AT_A_TIME)
        return drawn.swapaxes(0, 1).reshape(-1, *points.shape[:-1], 3)

    @cached_property
    def _colours(self) -> Any:
        def colours(field: Any, points: Array) -> Array:
            x = fourier_features(points, jnp.asarray(self.frequencies))
            x = jnp.broadcast_to(x, (self.settings.submodels, *x.shape))
            return field(x).swapaxes(0, 1).clip(0, 1)

        return jax.jit(colours)

    def _colour_errors(self, outputs: Outputs, colours: Array) -> Array:
        truth = colours.astype(outputs.diagonal.dtype) / 255
        return value_errors(self.settings.loss, outputs.diagonal, truth)

    def _one_by_one(
        self, skips: Any, members: np.ndarray, batch: Any, key: Array
    ) -> tuple[Array, Any]:
        """The loss of the blocks of one size, and its gradient by their folded weights."""
        (grid, colours), (blocks, size) = batch, members.shape
        chunks = -(-self.items // PIXELS_AT_A_TIME)

        def fit(arguments: Any) -> tuple[Array, Any]:
            weights, submodel, own = arguments

            def share(weights: Any, items: Array) -> Array:
                pixels = items % self.items
                masks = [mask[submodel][None, None] for mask in self.masks(key, pixels)]
                activation = masked(self.net.activation, masks)
                outputs = folded_alone(weights, grid.features(pixels), own, activation)
                errors = self._colour_errors(outputs, colours[submodel, pixels][None])
                return self.share_of_loss(errors, outputs, items)

            return self.summed(share, weights, -(-self.items // chunks))

        each = jax.tree.map(lambda leaf: leaf.reshape(-1, 1, 1, *leaf.shape[2:]), skips)
        rows = np.tile(np.eye(size, dtype=bool), (blocks, 1))
        losses, grads = jax.lax.map(fit, (each, members.ravel(), rows))
        return losses.sum(), jax.tree.map(lambda g, leaf: g.reshape(leaf.shape), grads, skips)


class PictureScorer(Scorer):
    """The PSNR of each drawn picture. Nothing is held out."""

    def __init__(self, data: PictureData, model: PictureModel) -> None:
        self.data, self.model = data, model

    def declared_metrics(self) -> dict[str, Metric]:
        return {"psnr": Metric("train", "higher")}

    def curve_point(self, params: Params, arrays: Any) -> dict[str, Any]:
        scores, snapshot = self._score(params, arrays)
        return {"psnr": scores.mean(), "snapshot": snapshot}

    def results(self, params: Params, arrays: Any) -> Results:
        scores, prediction = self._score(params, arrays)
        pairs = zip(self.data.names, scores, strict=True)
        submodels = [{"name": name, "psnr": float(score)} for name, score in pairs]
        details = {"net": self.model.net_details(), "submodels": submodels}
        pictures = {"truth": np.hstack(list(self.data.pictures)), "prediction": prediction}
        return Results({"psnr": scores.mean()}, details, pictures)

    def _score(self, params: Params, arrays: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each sub-model's PSNR, and their pictures side by side."""
        truth = self.data.pictures
        drawn = draw_pictures(self.model.field(params), arrays[0], len(truth), self.model.chunk)
        return psnr(truth, drawn), np.hstack(list(as_bytes(drawn)))


class PictureFitting(ComposedTask[PictureSettings]):
    settings_type = PictureSettings
    build_model = PictureModel
    description_keys = frozenset({"frequencies"})
    submodel_axes = (0, 1)
    #: Nothing is held out, so the fit itself decides.
    validation_metrics = ("psnr",)

    def __init__(self, settings: PictureSettings, data_dir: Path) -> None:
        s = settings
        frequencies = gaussian_frequencies(s.features // 2, s.frequency_scale, s.seed)
        model = PictureModel(s, {"frequencies": frequencies})
        check_coupling(s, model.net)
        data = PictureData(s, data_dir, model.frequencies)
        super().__init__(s, Parts(data, model, PictureScorer(data, model)))
