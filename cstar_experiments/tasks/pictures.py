"""Each sub-model learns one picture, as a map from a pixel's place to its colour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
from cstar_experiments.nets.fields import PixelGrid, fourier_features, gaussian_frequencies
from cstar_experiments.nets.submodel_dropout import masked
from cstar_experiments.nets.submodel_methods import Outputs, folded_alone
from cstar_experiments.nets.submodel_mlp import Prepared
from cstar_experiments.records.metrics import Metric
from cstar_experiments.settings import Positive, ValueLoss, added
from cstar_experiments.tasks.parts.drawing import as_bytes, draw_pictures, psnr
from cstar_experiments.tasks.parts.predictors import Signals
from cstar_experiments.tasks.representation import Representation, RepresentationSettings, digest
from cstar_experiments.training.task import Params, Results

#: The most pixels in a chunk of one sub-model.
PIXELS_AT_A_TIME = 1024

STAND_IN = (
    "Stand-in data: the paper does not name its pictures, so PSNR compares the nets with each "
    "other, not with the paper."
)


@dataclass(frozen=True, kw_only=True)
class PictureSettings(RepresentationSettings):
    #: A sine and a cosine for each random frequency.
    features: Annotated[int, Field(ge=2, le=2**14, multiple_of=2)]
    #: The frequencies' standard deviation, in cycles per picture.
    frequency_scale: Positive
    loss: ValueLoss = added("huber")


class PictureFitting(Representation[PictureSettings]):
    """The error of the colours plus the penalty, on every pixel in every step."""

    settings_type = PictureSettings
    revision = 1
    #: Nothing is held out, so the fit itself decides.
    validation_metrics = ("psnr",)

    def __init__(self, settings: PictureSettings, data_dir: Path) -> None:
        self.settings = settings
        drawn = gaussian_frequencies(
            settings.features // 2, settings.frequency_scale, settings.seed
        )
        self._build({"frequencies": drawn})
        self._require_room()
        self.names, self.pictures = first_pictures(
            settings.dataset, data_dir, settings.submodels, settings.resolution
        )
        self.notes = () if settings.dataset.name == "custom" else (STAND_IN,)
        self.fingerprints = {settings.dataset.name: digest(self.pictures)}
        self.data_names = {settings.dataset.name: self.names}
        self.data_summary = (
            f"{number_of(len(self.names), 'picture')} ({listed(self.names)}), the first by name: "
            f"central squares of {settings.resolution} × {settings.resolution}, divided by 255."
        )

    def _build(self, details: Mapping[str, Any]) -> None:
        self._build_net(self.settings.features, outputs=3)
        self.items = self.settings.resolution**2
        self.frequencies = np.array(details["frequencies"])

    def declared_metrics(self) -> dict[str, Metric]:
        return {"psnr": Metric("train", "higher")}

    def data(self) -> tuple[PixelGrid, np.ndarray]:
        grid = PixelGrid.of(self.frequencies, self.settings.resolution)
        return grid, self.pictures.reshape(len(self.pictures), -1, 3)

    def errors(
        self, prepared: Sequence[Prepared], data: Any, batch: Any, key: Array, items: Array
    ) -> tuple[Array, Outputs]:
        grid, colours = data
        x = grid.features(items)
        x = jnp.broadcast_to(x, (len(colours), *x.shape))
        outputs = self.net.run(prepared, x, self._masks(key, items))
        return self._colour_errors(outputs, colours[:, items]), outputs

    def loss_and_grad(
        self, params: Params, data: Any, batch: Any, key: Array
    ) -> tuple[Array, Params]:
        """A CPU takes folded sub-models one by one, so that their weights stay in its cache."""
        prepared, pull_back = jax.vjp(self._prepare, params)
        folded = not self._coupling and all(group.skips is not None for group in prepared)
        if jax.default_backend() != "cpu" or not folded:
            return super().loss_and_grad(params, data, batch, key)
        parts = [
            self._one_by_one(group.skips, members, data, key)
            for group, members in zip(prepared, self.net.members(), strict=True)
        ]
        grads = pull_back([Prepared(None, skips) for _, skips in parts])[0]
        return jnp.stack([loss for loss, _ in parts]).sum(), grads

    def curve_point(self, params: Params, data: Any) -> dict[str, Any]:
        scores, snapshot = self._score(params, data)
        return {"psnr": scores.mean(), "snapshot": snapshot}

    def results(self, params: Params, data: Any) -> Results:
        scores, prediction = self._score(params, data)
        details = {
            "net": self.net_details(),
            "submodels": [
                {"name": name, "psnr": float(score)}
                for name, score in zip(self.names, scores, strict=True)
            ],
            "frequencies": self.frequencies.tolist(),
        }
        pictures = {"truth": np.hstack(list(self.pictures)), "prediction": prediction}
        return Results({"psnr": scores.mean()}, details, pictures)

    def predictor(self, params: Params) -> Signals:
        field, size = self.field(params), self.settings.submodels

        @jax.jit
        def colours(field: Any, points: Array) -> Array:
            x = fourier_features(points, jnp.asarray(self.frequencies))
            return field(jnp.broadcast_to(x, (size, *x.shape))).swapaxes(0, 1).clip(0, 1)

        def outputs(raw: Any) -> np.ndarray:
            """Colours in [0, 1] at points (x, y) of the unit square, with y down."""
            points = numbers(raw)
            if points.shape[-1:] != (2,) or points.min() < 0 or points.max() > 1:
                raise InputError("This run takes points (x, y) from 0 to 1, on the last axis.")
            rows = points.reshape(-1, 2).astype(np.float32)
            drawn = in_chunks(lambda some: colours(field, some), rows, PIXELS_AT_A_TIME)
            return drawn.swapaxes(0, 1).reshape(size, *points.shape[:-1], 3)

        return Signals(outputs)

    def _colour_errors(self, outputs: Outputs, colours: Array) -> Array:
        return self._errors(outputs.diagonal, colours.astype(outputs.diagonal.dtype) / 255)

    def _one_by_one(
        self, skips: Any, members: np.ndarray, data: Any, key: Array
    ) -> tuple[Array, Any]:
        """The loss of the blocks of one size, and its gradient by their folded weights."""
        (grid, colours), (blocks, size) = data, members.shape
        chunk = -(-self.items // -(-self.items // PIXELS_AT_A_TIME))

        def fit(arguments: Any) -> tuple[Array, Any]:
            weights, submodel, own = arguments

            def share(weights: Any, items: Array) -> Array:
                pixels = items % self.items
                masks = [mask[submodel][None, None] for mask in self._masks(key, pixels)]
                activation = masked(self.net.activation, masks)
                outputs = folded_alone(weights, grid.features(pixels), own, activation)
                errors = self._colour_errors(outputs, colours[submodel, pixels][None])
                return self._loss_from_errors(errors, outputs, items)

            return self._summed(share, weights, chunk)

        each = jax.tree.map(lambda leaf: leaf.reshape(-1, 1, 1, *leaf.shape[2:]), skips)
        rows = np.tile(np.eye(size, dtype=bool), (blocks, 1))
        losses, grads = jax.lax.map(fit, (each, members.ravel(), rows))
        return losses.sum(), jax.tree.map(lambda g, leaf: g.reshape(leaf.shape), grads, skips)

    def _score(self, params: Params, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each sub-model's PSNR, and their pictures side by side."""
        drawn = draw_pictures(self.field(params), data[0], len(self.pictures), self.chunk)
        return psnr(self.pictures, drawn), np.hstack(list(as_bytes(drawn)))
