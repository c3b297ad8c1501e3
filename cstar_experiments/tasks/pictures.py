"""Each sub-model learns one picture, as a map from a pixel's place to its colour."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from pydantic import Field

from cstar_experiments.data.picture_sets import first_pictures
from cstar_experiments.nets.fields import PixelGrid, gaussian_frequencies
from cstar_experiments.nets.submodel_methods import Outputs
from cstar_experiments.nets.submodel_mlp import Prepared
from cstar_experiments.settings import Positive
from cstar_experiments.tasks.base import Params, Results
from cstar_experiments.tasks.drawing import as_bytes, draw_pictures, psnr
from cstar_experiments.tasks.representation import Representation, RepresentationSettings, digest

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


class PictureFitting(Representation[PictureSettings]):
    """Huber loss plus the penalty, on every pixel in every step."""

    settings_type = PictureSettings
    revision = 1

    def __init__(self, settings: PictureSettings, data_dir: Path) -> None:
        super().__init__(settings, settings.features, outputs=3)
        self.items = settings.resolution**2
        self.names, self.pictures = first_pictures(
            settings.dataset, data_dir, settings.submodels, settings.resolution
        )
        self.notes = () if settings.dataset.name == "custom" else (STAND_IN,)
        self.fingerprints = {settings.dataset.name: digest(self.pictures)}
        self.frequencies = gaussian_frequencies(
            settings.features // 2, settings.frequency_scale, settings.seed
        )

    def data(self) -> tuple[PixelGrid, np.ndarray]:
        grid = PixelGrid.of(self.frequencies, self.settings.resolution)
        return grid, self.pictures.reshape(len(self.pictures), -1, 3)

    def errors(
        self, prepared: Sequence[Prepared], data: Any, batch: Any, key: Array, items: Array
    ) -> tuple[Array, Outputs]:
        grid, colours = data
        x = grid.features(items)
        outputs = self.net.run(prepared, jnp.broadcast_to(x, (len(colours), *x.shape)))
        return optax.huber_loss(outputs.diagonal, colours[:, items].astype(x.dtype) / 255), outputs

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

    def _score(self, params: Params, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each sub-model's PSNR, and their pictures side by side."""
        drawn = draw_pictures(self.field(params), data[0], len(self.pictures), self.chunk)
        return psnr(self.pictures, drawn), np.hstack(list(as_bytes(drawn)))
