"""Each sub-model learns one object, as a volume of colour and density, from posed pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from cstar_experiments.data.copies import array_digests
from cstar_experiments.data.labelled.inputs import numbers
from cstar_experiments.data.scenes.cameras import rays
from cstar_experiments.data.scenes.objects import Scene, Views, first_scenes
from cstar_experiments.data.scenes.summary import describe_scenes
from cstar_experiments.errors import InputError
from cstar_experiments.nets.fields import Rays, axis_frequencies, shade
from cstar_experiments.nets.submodel_methods import Outputs
from cstar_experiments.nets.submodel_mlp import Prepared
from cstar_experiments.records.metrics import Metric, on_splits
from cstar_experiments.settings import (
    Count,
    Natural,
    NonNegative,
    Positive,
    ValueLoss,
    added,
    stock_value,
)
from cstar_experiments.tasks.parts.drawing import Renderer, Stage, as_bytes, psnr
from cstar_experiments.tasks.parts.predictors import Signals
from cstar_experiments.tasks.representation import (
    BYTES_TO_SCORE,
    Representation,
    RepresentationSettings,
    digest,
)
from cstar_experiments.training.stepper import BATCH_BYTES, CAPACITY
from cstar_experiments.training.task import Cost, Params, Results

#: The held-out views of each object that the record keeps as pictures.
SHOWN_VIEWS = 6
#: A render is empty if it darkens white by less than this fraction of what the truth does.
EMPTY = 0.02

STAND_IN = (
    "Stand-in data: the paper does not name its three ShapeNet chairs, so PSNR compares the nets "
    "with each other, not with the paper."
)
BUILT_IN = "Built-in chairs: these are boxes made in code, not a data set."


@dataclass(frozen=True, kw_only=True)
class SceneSettings(RepresentationSettings):
    #: Views of each object in a step, and rays in each of those.
    batch_size: Count
    rays: Annotated[int, Field(ge=1, le=2**16)]
    #: Points on a ray.
    samples: Annotated[int, Field(ge=2, le=4096)]
    density: Literal["relu", "softplus"]
    #: Angular frequencies per axis, from 1 to `top_frequency`.
    frequencies: Annotated[int, Field(ge=1, le=1024)]
    top_frequency: Positive
    #: The learning rate falls geometrically, to this fraction of `lr`.
    lr_decay: Positive
    test_size: Count | None
    #: Of each object's training views, the last so many are held out for validation.
    val_views: Natural = 0
    turntable_frames: Annotated[int, Field(ge=1, le=360)]
    loss: ValueLoss = added("squared")
    #: In the units of the files' poses. None follows the cameras.
    near: NonNegative | None = added(None)
    far: Positive | None = added(None)

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        return super().idle(config) | ({"lr_decay"} if config.get("schedule") else set())


class Photographs(NamedTuple):
    """The training views of all objects, one after another."""

    colours: Any
    poses: Any
    #: For each object, its camera's rays and its near and far.
    directions: Any
    bounds: Any


class SceneFitting(Representation[SceneSettings]):
    """The error of rendered rays, plus the penalty on the raw outputs along them."""

    settings_type = SceneSettings
    revision = 1
    usual_schedule = "geometric"
    split_keys = ("val_views",)

    def __init__(self, settings: SceneSettings, data_dir: Path) -> None:
        self.settings = settings
        self._build({"frequencies": axis_frequencies(settings.frequencies, settings.top_frequency)})
        self._require_room()
        self.scenes, built_in = first_scenes(
            settings.dataset,
            data_dir,
            settings.submodels,
            settings.resolution,
            settings.test_size,
            near=stock_value(settings, "near"),
            far=stock_value(settings, "far"),
        )
        self.data_summary = describe_scenes(self.scenes)
        fewest, held = min(self.scenes, key=lambda scene: len(scene.train)), settings.val_views
        if (left := len(fewest.train) - held) < settings.batch_size:
            raise InputError(
                f"batch_size is {settings.batch_size}, but {fewest.name} has only "
                f"{len(fewest.train)} training views"
                + (
                    f", and val_views takes {held}."
                    if held
                    else f". Pass batch_size={left} or less."
                )
            )
        self.notes = [STAND_IN] * (settings.dataset.name != "custom") + [BUILT_IN] * built_in
        arrays = (array for scene in self.scenes for array in scene.arrays())
        self.fingerprints = {settings.dataset.name: digest(arrays)}
        self.data_names = {settings.dataset.name: [scene.name for scene in self.scenes]}
        if held:
            self.val = [scene.train[-held:] for scene in self.scenes]
            self.scenes = [replace(scene, train=scene.train[:-held]) for scene in self.scenes]
        self.bounds = np.array([[scene.near, scene.far] for scene in self.scenes])
        self.stages = [Stage.of(scene) for scene in self.scenes]

    def _build(self, details: Mapping[str, Any]) -> None:
        s = self.settings
        self._build_net(6 * s.frequencies, outputs=4)
        self.items, self.samples = s.batch_size * s.rays, s.samples
        self.frequencies = np.array(details["frequencies"])
        self.renderer = Renderer(self.frequencies, s.samples, s.density, self.chunk)
        self.stages = [Stage.from_record(one["stage"]) for one in details.get("submodels", ())]

    def _picture_bytes(self) -> int:
        """Every view is held three times, and the test views and the turntable are drawn whole."""
        s, scenes = self.settings, getattr(self, "scenes", ())
        held = sum(3 * len(scene.train) + 4 * len(scene.test) for scene in scenes)
        drawn = s.submodels * 16 * s.turntable_frames + BYTES_TO_SCORE * max(
            (len(scene.test) for scene in scenes), default=0
        )
        return super()._picture_bytes() + 3 * s.resolution**2 * (held + drawn)

    def item_digests(self) -> tuple[np.ndarray, np.ndarray]:
        held = self.val if self.settings.val_views else []
        trained, scored = (
            np.concatenate([array_digests(views.pictures) for views in split])
            for split in ([s.train for s in self.scenes], [s.test for s in self.scenes] + held)
        )
        # A symmetric object looks the same from several poses.
        return trained, np.setdiff1d(scored, trained)

    def declared_metrics(self) -> dict[str, Metric]:
        declared = on_splits({"psnr": "higher"}, bool(self.settings.val_views))
        others = on_splits({"white_psnr": "higher", "empty_renders": "lower"}, False)
        return declared | others

    def data(self) -> Photographs:
        views = [scene.train for scene in self.scenes]
        colours = np.concatenate([part.pictures for part in views])
        return Photographs(
            colours.reshape(len(colours), -1, 3),
            np.concatenate([part.poses for part in views]),
            np.stack([part.camera.directions() for part in views]),
            self.bounds,
        )

    def cost(self) -> Cost:
        """A call's pixels are drawn in 64 bits, narrowed, padded and put on the device."""
        flops, memory = super().cost()
        step = 4 * self.settings.submodels * self.items
        return Cost(flops, memory + 5 * max(step, min(CAPACITY * step, BATCH_BYTES)))

    def batches(self, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each ray's view (steps × objects × views) and pixel (steps × objects × rays)."""
        settings, sizes = self.settings, [len(scene.train) for scene in self.scenes]
        views, pixels = [], []
        for step in range(start, start + count):
            random = np.random.default_rng([settings.seed, 1, step])
            views.append([random.permutation(size)[: settings.batch_size] for size in sizes])
            pixels.append(random.integers(settings.resolution**2, size=(len(sizes), self.items)))
        firsts = np.cumsum(sizes) - sizes
        return (np.array(views) + firsts[:, None]).astype(np.int32), np.array(pixels, np.int32)

    def errors(
        self, prepared: Sequence[Prepared], data: Photographs, batch: Any, key: Array, items: Array
    ) -> tuple[Array, Outputs]:
        views, pixels = batch[0][:, items // self.settings.rays], batch[1][:, items]
        local = jnp.take_along_axis(data.directions, pixels[..., None], axis=1)
        origins, directions = rays(data.poses[views], local[:, :, None])

        def jitter(item: Array) -> Array:
            # Keyed by the ray, so that it does not depend on how the batch is split.
            return jax.random.uniform(jax.random.fold_in(key, item), (len(views), self.samples))

        depths, x = Rays(origins[:, :, 0], directions[:, :, 0], data.bounds).sample(
            jnp.asarray(self.renderer.frequencies), self.samples, jax.vmap(jitter, 0, 1)(items)
        )
        raw = self.net.run(prepared, x, self._masks(key, items))
        colours = shade(raw.diagonal, depths, self.settings.density)
        along_ray = raw.off_diagonal.reshape(*views.shape, -1).mean(-1, keepdims=True)
        errors = self._errors(colours, data.colours[views, pixels].astype(x.dtype) / 255)
        return errors, Outputs(colours, jnp.broadcast_to(along_ray, colours.shape))

    def schedule(self, step: Array) -> Array:
        return self.settings.lr_decay ** (step / self.steps)

    def curve_point(self, params: Params, data: Any) -> dict[str, Any]:
        field, tests = self.field(params), [scene.test for scene in self.scenes]
        drawn = self._draw(field, tests, 0)
        truth = np.stack([views.pictures[0] for views in tests])
        point = {"psnr": psnr(truth, drawn).mean(), "snapshot": np.hstack(list(as_bytes(drawn)))}
        return point | self._validate(field)

    def results(self, params: Params, data: Any) -> Results:
        field, tests = self.field(params), [scene.test for scene in self.scenes]
        counts = [len(views) for views in tests]
        drawn = np.stack([self._draw(field, tests, view) for view in range(max(counts))], axis=1)
        objects: list[dict[str, Any]] = [
            _scores(scene, views[: len(scene.test)]) | {"stage": asdict(stage)}
            for scene, views, stage in zip(self.scenes, drawn, self.stages, strict=True)
        ]
        metrics = {key: fmean(one[key] for one in objects) for key in ("psnr", "white_psnr")}
        metrics["empty_renders"] = sum(one["empty"] for one in objects)
        details = {
            "net": self.net_details(),
            "submodels": objects,
            "frequencies": self.renderer.frequencies.tolist(),
        }
        shown = min(SHOWN_VIEWS, *counts)
        pictures = {
            "truth": _sheet(np.stack([scene.test.pictures[:shown] for scene in self.scenes])),
            "prediction": _sheet(as_bytes(drawn[:, :shown])),
            "turntable": self._turntable(field, self.stages),
        }
        return Results(metrics | self._validate(field), details, pictures)

    def predictor(self, params: Params) -> Signals:
        field = self.field(params)

        def outputs(raw: Any, resolution: int | None = None) -> np.ndarray:
            """Views in [0, 1] from camera-to-world matrices in the files' coordinates: views × 4
            × 4 for all objects, or objects × views × 4 × 4."""
            poses, size = numbers(raw), resolution or self.settings.resolution
            if poses.shape[-2:] != (4, 4) or poses.shape[:-3] not in ((), (len(self.stages),)):
                raise InputError(f"This run takes poses of 4 × 4; the array is {poses.shape}.")
            poses = poses[None] if poses.ndim == 2 else poses
            each = np.broadcast_to(poses, (len(self.stages), *poses.shape[-3:]))
            placed = zip(self.stages, each, strict=True)
            views = np.stack([stage.placement.apply(own) for stage, own in placed], axis=1)
            cameras = [stage.camera.resized(size, size) for stage in self.stages]
            bounds = [np.array(list(map(Stage.bounds, self.stages, view))) for view in views]
            pairs = zip(views, bounds, strict=True)
            return np.stack([self.renderer.draw(field, cameras, *pair) for pair in pairs], axis=1)

        return Signals(outputs)

    def _validate(self, field: Any) -> dict[str, float]:
        scores = [
            psnr(np.stack([v.pictures[view] for v in self.val]), self._draw(field, self.val, view))
            for view in range(self.settings.val_views)
        ]
        return {"val_psnr": float(np.mean(scores))} if scores else {}

    def _draw(self, field: Any, objects: Sequence[Views], view: int) -> np.ndarray:
        poses = np.stack([views.poses[view % len(views)] for views in objects])
        return self.renderer.draw(field, [views.camera for views in objects], poses, self.bounds)

    def _turntable(self, field: Any, stages: Sequence[Stage]) -> np.ndarray:
        cameras, frames = [stage.camera for stage in stages], []
        for azimuth in np.linspace(0, 360, self.settings.turntable_frames, endpoint=False):
            poses = np.stack([stage.orbit(azimuth) for stage in stages])
            frames.append(np.hstack(list(self.renderer.draw(field, cameras, poses, self.bounds))))
        return as_bytes(np.stack(frames))


def _scores(scene: Scene, drawn: np.ndarray) -> dict[str, Any]:
    truth = scene.test.pictures
    return {
        "name": scene.name,
        "psnr": float(psnr(truth, drawn).mean()),
        "white_psnr": float(psnr(truth, np.ones_like(drawn)).mean()),
        "empty": bool(1 - drawn.mean() < EMPTY * (1 - truth.mean() / 255)),
    }


def _sheet(pictures: np.ndarray) -> np.ndarray:
    """One picture, with a column for each object and a row for each view."""
    return np.hstack([np.vstack(list(views)) for views in pictures])
