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
)
from cstar_experiments.tasks.parts.composed import ComposedTask, DataInfo, DataPart, Parts, Scorer
from cstar_experiments.tasks.parts.drawing import Renderer, Stage, as_bytes, psnr
from cstar_experiments.tasks.parts.models import check_coupling, value_errors
from cstar_experiments.tasks.parts.signals import (
    BYTES_TO_SCORE,
    FieldModel,
    SignalSettings,
    digest,
    picture_bytes,
    require_room,
)
from cstar_experiments.training.stepper import BATCH_BYTES, CAPACITY
from cstar_experiments.training.task import Params, Results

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
class SceneSettings(SignalSettings):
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


class SceneData(DataPart):
    """The first objects by name. A step draws some views of each, and some pixels of each view."""

    def __init__(self, s: SceneSettings, data_dir: Path, frequencies: np.ndarray) -> None:
        self.settings, self.steps = s, s.steps
        turntable = 16 * s.submodels * s.turntable_frames  # In 8-bit pictures, with its copies
        require_room(picture_bytes(s, turntable))
        scenes, built_in = first_scenes(
            s.dataset, data_dir, s.submodels, s.resolution, s.test_size, near=s.near, far=s.far
        )
        _check_views(s, min(scenes, key=lambda scene: len(scene.train)))
        notes = [] if s.dataset.name == "custom" else [STAND_IN]
        self.info = DataInfo(
            fingerprints={s.dataset.name: digest(a for scene in scenes for a in scene.arrays())},
            names={s.dataset.name: [scene.name for scene in scenes]},
            notes=[*notes, BUILT_IN] if built_in else notes,
            summary=describe_scenes(scenes),
        )
        self.scenes, self.val = scenes, list[Views]()
        if s.val_views:
            self.val = [scene.train[-s.val_views :] for scene in scenes]
            self.scenes = [replace(scene, train=scene.train[: -s.val_views]) for scene in scenes]
        self.bounds = np.array([[scene.near, scene.far] for scene in scenes])
        self.stages = [Stage.of(scene) for scene in self.scenes]
        stages = [{"stage": asdict(stage)} for stage in self.stages]
        self.description = {"frequencies": frequencies.tolist(), "submodels": stages}

        # Every view is held three times, and the test views are drawn whole.
        held = sum(3 * len(scene.train) + 4 * len(scene.test) for scene in self.scenes)
        drawn = BYTES_TO_SCORE * max(len(scene.test) for scene in scenes)
        # A call's pixels are drawn in 64 bits, narrowed, padded and put on the device.
        step = 4 * s.submodels * s.batch_size * s.rays
        pixels = 5 * max(step, min(CAPACITY * step, BATCH_BYTES))
        self.memory = picture_bytes(s, turntable + held + drawn) + pixels

    def arrays(self) -> Photographs:
        views = [scene.train for scene in self.scenes]
        colours = np.concatenate([part.pictures for part in views])
        return Photographs(
            colours.reshape(len(colours), -1, 3),
            np.concatenate([part.poses for part in views]),
            np.stack([part.camera.directions() for part in views]),
            self.bounds,
        )

    def draw(self, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The views (steps × objects × views) and each ray's pixel (steps × objects × rays)."""
        s, sizes = self.settings, [len(scene.train) for scene in self.scenes]
        views, pixels = [], []
        for step in range(start, start + count):
            random = np.random.default_rng([s.seed, 1, step])
            views.append([random.permutation(size)[: s.batch_size] for size in sizes])
            pixels.append(
                random.integers(s.resolution**2, size=(len(sizes), s.batch_size * s.rays))
            )
        firsts = np.cumsum(sizes) - sizes
        return (np.array(views) + firsts[:, None]).astype(np.int32), np.array(pixels, np.int32)

    def batch(self, arrays: Photographs, drawn: Any, key: Array) -> Any:
        """The model gathers the rays, a chunk at a time."""
        return arrays, *drawn

    def item_digests(self) -> tuple[np.ndarray, np.ndarray]:
        trained = [array_digests(scene.train.pictures) for scene in self.scenes]
        held_out = [*(scene.test for scene in self.scenes), *self.val]
        scored = [array_digests(views.pictures) for views in held_out]
        # A symmetric object looks the same from several poses.
        return np.concatenate(trained), np.setdiff1d(
            np.concatenate(scored), np.concatenate(trained)
        )


class SceneModel(FieldModel):
    """The loss is the error of rendered rays, plus the penalty on the raw outputs along them."""

    def __init__(self, s: SceneSettings, stored: Mapping[str, Any]) -> None:
        super().__init__(s, stored, outputs=4, items=s.batch_size * s.rays, samples=s.samples)
        self.renderer = Renderer(self.frequencies, s.samples, s.density, self.chunk)
        self.stages = [Stage.from_record(one["stage"]) for one in stored["submodels"]]

    def errors(
        self, prepared: Sequence[Prepared], batch: Any, key: Array, items: Array
    ) -> tuple[Array, Outputs]:
        data, views, pixels = batch
        views, pixels = views[:, items // self.settings.rays], pixels[:, items]
        local = jnp.take_along_axis(data.directions, pixels[..., None], axis=1)
        origins, directions = rays(data.poses[views], local[:, :, None])

        def jitter(item: Array) -> Array:
            # Keyed by the ray, so that it does not depend on how the batch is split.
            return jax.random.uniform(jax.random.fold_in(key, item), (len(views), self.samples))

        depths, x = Rays(origins[:, :, 0], directions[:, :, 0], data.bounds).sample(
            jnp.asarray(self.frequencies), self.samples, jax.vmap(jitter, 0, 1)(items)
        )
        raw = self.net.run(prepared, x, self.masks(key, items))
        colours = shade(raw.diagonal, depths, self.settings.density)
        along_ray = raw.off_diagonal.reshape(*views.shape, -1).mean(-1, keepdims=True)
        truth = data.colours[views, pixels].astype(x.dtype) / 255
        errors = value_errors(self.settings.loss, colours, truth)
        return errors, Outputs(colours, jnp.broadcast_to(along_ray, colours.shape))

    def own_gradient(self, params: Params, batch: Any, key: Array) -> tuple[Any, Params] | None:
        return self.chunked_gradient(params, batch, key)

    def outputs(self, params: Params, raw: Any, resolution: int | None = None) -> np.ndarray:
        """Views in [0, 1] from camera-to-world matrices in the files' coordinates: views × 4 × 4
        for all objects, or objects × views × 4 × 4."""
        poses, size = numbers(raw), resolution or self.settings.resolution
        if poses.shape[-2:] != (4, 4) or poses.shape[:-3] not in ((), (len(self.stages),)):
            raise InputError(f"This run takes poses of 4 × 4; the array is {poses.shape}.")
        poses = poses[None] if poses.ndim == 2 else poses
        each = np.broadcast_to(poses, (len(self.stages), *poses.shape[-3:]))
        placed = zip(self.stages, each, strict=True)
        views = np.stack([stage.placement.apply(own) for stage, own in placed], axis=1)
        field, cameras = self.field(params), [s.camera.resized(size, size) for s in self.stages]
        drawn = []
        for view in views:
            bounds = np.array(list(map(Stage.bounds, self.stages, view)))
            drawn.append(self.renderer.draw(field, cameras, view, bounds))
        return np.stack(drawn, axis=1)


class SceneScorer(Scorer):
    """The PSNR of held-out views, beside that of a white picture."""

    def __init__(self, data: SceneData, model: SceneModel) -> None:
        self.data, self.model, self.settings = data, model, data.settings
        self._tests = [scene.test for scene in data.scenes]

    def declared_metrics(self) -> dict[str, Metric]:
        declared = on_splits({"psnr": "higher"}, bool(self.settings.val_views))
        return declared | on_splits({"white_psnr": "higher", "empty_renders": "lower"}, False)

    def curve_point(self, params: Params, arrays: Any) -> dict[str, Any]:
        field = self.model.field(params)
        drawn = self._draw(field, self._tests, 0)
        truth = np.stack([views.pictures[0] for views in self._tests])
        point = {"psnr": psnr(truth, drawn).mean(), "snapshot": np.hstack(list(as_bytes(drawn)))}
        return point | self._validate(field)

    def results(self, params: Params, arrays: Any) -> Results:
        field, counts = self.model.field(params), [len(views) for views in self._tests]
        drawn = np.stack([self._draw(field, self._tests, n) for n in range(max(counts))], axis=1)
        objects: list[dict[str, Any]] = [
            _scores(scene, views[: len(scene.test)]) | {"stage": asdict(stage)}
            for scene, views, stage in zip(self.data.scenes, drawn, self.data.stages, strict=True)
        ]
        metrics = {key: fmean(one[key] for one in objects) for key in ("psnr", "white_psnr")}
        metrics["empty_renders"] = sum(one["empty"] for one in objects)
        details = {"net": self.model.net_details(), "submodels": objects}
        shown = min(SHOWN_VIEWS, *counts)
        pictures = {
            "truth": _sheet(np.stack([views.pictures[:shown] for views in self._tests])),
            "prediction": _sheet(as_bytes(drawn[:, :shown])),
            "turntable": self._turntable(field),
        }
        return Results(metrics | self._validate(field), details, pictures)

    def _validate(self, field: Any) -> dict[str, float]:
        val = self.data.val
        scores = [
            psnr(np.stack([views.pictures[n] for views in val]), self._draw(field, val, n))
            for n in range(self.settings.val_views)
        ]
        return {"val_psnr": float(np.mean(scores))} if scores else {}

    def _draw(self, field: Any, objects: Sequence[Views], view: int) -> np.ndarray:
        poses = np.stack([views.poses[view % len(views)] for views in objects])
        cameras = [views.camera for views in objects]
        return self.model.renderer.draw(field, cameras, poses, self.data.bounds)

    def _turntable(self, field: Any) -> np.ndarray:
        stages, frames = self.data.stages, []
        cameras = [stage.camera for stage in stages]
        for azimuth in np.linspace(0, 360, self.settings.turntable_frames, endpoint=False):
            poses = np.stack([stage.orbit(azimuth) for stage in stages])
            drawn = self.model.renderer.draw(field, cameras, poses, self.data.bounds)
            frames.append(np.hstack(list(drawn)))
        return as_bytes(np.stack(frames))


class SceneFitting(ComposedTask[SceneSettings]):
    settings_type = SceneSettings
    build_model = SceneModel
    description_keys = frozenset({"frequencies", "submodels"})
    submodel_axes = (0, 1)
    usual_schedule = "geometric"
    split_keys = ("val_views",)

    def __init__(self, settings: SceneSettings, data_dir: Path) -> None:
        frequencies = axis_frequencies(settings.frequencies, settings.top_frequency)
        data = SceneData(settings, data_dir, np.array(frequencies))
        model = SceneModel(settings, data.description)
        check_coupling(settings, model.net)
        super().__init__(settings, Parts(data, model, SceneScorer(data, model)))

    def schedule(self, step: Array) -> Array:
        return self.settings.lr_decay ** (step / self.steps)


def _check_views(s: SceneSettings, fewest: Scene) -> None:
    if (left := len(fewest.train) - s.val_views) >= s.batch_size:
        return
    remedy = f". Pass batch_size={left} or less."
    if s.val_views:
        remedy = f", and val_views takes {s.val_views}."
    raise InputError(
        f"batch_size is {s.batch_size}, but {fewest.name} has only {len(fewest.train)} training "
        f"views{remedy}"
    )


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
