"""Message passing on point clouds: five charged particles, or a user's own clouds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cstar_experiments.algebras import Algebra, Clifford, Matrices
from cstar_experiments.data.clouds.encoding import SIZE, Batch, CloudEncoding
from cstar_experiments.data.clouds.files import PER_POINT, TARGETS, read_clouds
from cstar_experiments.data.generated.charged import charged_systems
from cstar_experiments.equivariant import ParticleNet, Symmetry, orthogonal, rotations
from cstar_experiments.errors import InputError, unknown
from cstar_experiments.nets.cloud_rivals import EGNN, MessageMLP
from cstar_experiments.records.metrics import Metric, on_splits
from cstar_experiments.settings import Count, Depth, Model, Positive, added
from cstar_experiments.tasks.parts.clouds import CloudData, CloudSettings, rotated
from cstar_experiments.tasks.parts.composed import (
    ComposedTask,
    ModelOutputs,
    ModelPart,
    Parts,
    Scorer,
)
from cstar_experiments.tasks.parts.scores import prefixed
from cstar_experiments.training.task import Cost, Params, Predictor, Results

RIVALS = {"egnn": EGNN, "message_mlp": MessageMLP}
#: The targets that share the net's scalar outputs, and those that share its vector outputs.
SCALAR_TARGETS = ("target_scalars", "target_cloud")
VECTOR_TARGETS = ("target_positions", "target_vectors")
#: A point of the curve scores so many test clouds. It scores all validation clouds.
CURVE_CLOUDS = 500
#: The record holds the paths of so many of the charged test systems.
SHOWN_SYSTEMS = 3


@dataclass(frozen=True, kw_only=True)
class NBodySettings(CloudSettings):
    algebra: Algebra
    model: Model
    #: Whether the net commutes with mirrors too. None is true where the algebra allows it.
    mirrors: bool | None
    method: Literal["auto", "sparse", "literal"]
    width: Count
    #: The rounds of messages.
    depth: Depth
    #: The loss grows linearly with errors beyond this size, in encoded units. None squares all.
    huber_delta: Positive | None = added(None)
    #: Whether a point sees its own scalars, besides their products on its edges.
    own_scalars: bool = added(True)

    @classmethod
    def idle(cls, config: Mapping[str, Any]) -> set[str]:
        is_rival = config["model"].get("name") in RIVALS
        return {"algebra", "mirrors", "method"} if is_rival else set()


def symmetry_of(settings: NBodySettings, axes: int) -> Symmetry:
    """The motions of a space with so many axes, as they act on the `algebra`."""
    algebra = settings.algebra
    if isinstance(algebra, Matrices):
        has_mirrors, options = algebra.size > axes, {"axes": min(axes, algebra.size)}
    else:
        has_mirrors, options = isinstance(algebra, Clifford), {}
    mirrors = has_mirrors if settings.mirrors is None else settings.mirrors
    symmetry = (orthogonal if mirrors else rotations)(algebra, **options)
    if len(symmetry.vector_axes()) != axes:
        raise InputError(
            f"The positions have {axes} axes, but the vectors of '{algebra.name}' have "
            f"{len(symmetry.vector_axes())}. Pass algebra=clifford algebra.p={axes}, or for "
            "spacetime algebra.p=1 algebra.q=3."
        )
    return symmetry


class CloudModel(ModelPart):
    """Predicts every target at once. The loss is the mean of their mean squared errors, encoded.

    An edge carries the products of its two points' scalars, as a force depends on two charges.
    """

    def __init__(self, s: NBodySettings, stored: Mapping[str, Any]) -> None:
        self.settings, self._points = s, stored["points"]
        self.encoding = encoding = CloudEncoding(**stored["clouds"])
        sizes: dict[str, Any] = {
            "scalar_outputs": encoding.channels(*SCALAR_TARGETS),
            "vector_outputs": encoding.channels(*VECTOR_TARGETS),
            "features": s.width,
            "rounds": s.depth,
        }
        #: Whether rotations of the coordinates are symmetries, as they are not in spacetime.
        self.is_euclidean = True
        if s.model.name == "cstar" and not s.model.build:
            symmetry = symmetry_of(s, encoding.axes)
            self.net = ParticleNet(symmetry, method=s.method, **sizes)
            lengths = np.diag(symmetry.vector_axes() @ symmetry.form @ symmetry.vector_axes().T)
            self.is_euclidean = bool(np.allclose(lengths, lengths[0]))
        elif s.model.name in RIVALS and not s.model.build:
            self.net = RIVALS[s.model.name](**sizes)
        else:
            raise unknown("model for this experiment", s.model.name, ["cstar", *RIVALS])
        if s.rotate and not self.is_euclidean:
            raise InputError("rotate=true rotates all axes alike, which would mix time and space.")

    def cost(self) -> Cost:
        s = self.settings
        numbers = s.width * (s.algebra.dim if isinstance(self.net, ParticleNet) else 1)
        values = s.batch_size * self._points**2 * s.depth * numbers
        return Cost(36 * values * s.width, 80 * values)

    def init(self, key: Array) -> Params:
        axes, channels = self.encoding.axes, self.encoding.channels
        two_points = Batch(
            positions=jnp.zeros((1, 2, axes)),
            scalars=jnp.zeros((1, 2, channels("scalars", SIZE))),
            vectors=jnp.zeros((1, 2, channels("vectors"), axes)),
            mask=jnp.ones((1, 2), bool),
            targets={},
        )
        variables = self.net.init(key, *self._inputs(two_points))
        if self.settings.dataset.path and isinstance(self.net, ParticleNet):
            # It then starts at the trivial answer, which on a noisy file may be the best one.
            weights = variables["params"]
            weights["readout"] = jax.tree.map(jnp.zeros_like, weights["readout"])
        return variables

    def loss(self, params: Params, batch: Batch, key: Array) -> Array:
        found, errors = self._predictions(params, batch), []
        for name, truth in batch.targets.items():
            error = found[name] - truth
            if delta := self.settings.huber_delta:
                error = damped(error, delta, is_vector=name in VECTOR_TARGETS)
            errors.append(mean_square(name, error, batch.mask))
        return sum(errors[1:], errors[0]) / len(errors)

    def predictions(self, params: Params, clouds: Batch) -> dict[str, np.ndarray]:
        """Each target, encoded, for any number of clouds."""
        clouds = jax.tree.map(np.asarray, clouds._replace(targets={}))
        count = len(clouds.mask)
        size = min(self.settings.batch_size, count)
        # The last chunk is filled from the start, so that all have one shape.
        chunks = np.resize(np.arange(count), (-(-count // size), size))
        found = [self._compiled(params, jax.tree.map(itemgetter(rows), clouds)) for rows in chunks]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *found)

    def outputs(self, params: Params, raw: Any, target: str | None = None) -> np.ndarray:
        """For an .npz file or a dictionary of its arrays. Of several targets, name one."""
        targets = self.encoding.targets
        if target is None and len(targets) > 1:
            raise InputError(f"Choose one of {', '.join(targets)} with target=.")
        if target is not None and target not in targets:
            raise unknown("target", target, targets)
        clouds, target = read_clouds(raw), target or targets[0]
        inputs = {name: array for name, array in clouds.arrays.items() if name not in TARGETS}
        found = self.predictions(params, self.encoding.encode(replace(clouds, arrays=inputs)))
        if not np.isfinite(found[target]).all():
            raise InputError(
                "These clouds are so unlike the training clouds that the net overflows."
            )
        return self.encoding.answers(target, found[target], clouds)[None]

    def predictor(self, params: Params) -> Predictor:
        return Predictor(ModelOutputs(self, params))

    def _inputs(self, batch: Batch) -> tuple[Array, ...]:
        own = batch.scalars[..., : self.encoding.channels("scalars")]
        edges = own[:, :, None] * own[:, None]
        scalars = batch.scalars if self.settings.own_scalars else batch.scalars[..., own.shape[2] :]
        return batch.positions, scalars, batch.vectors, batch.mask, edges

    def _predictions(self, params: Params, batch: Batch) -> dict[str, Array]:
        scalars, vectors = self.net.apply(params, *self._inputs(batch))
        found = {}
        for outputs, (first, second) in ((scalars, SCALAR_TARGETS), (vectors, VECTOR_TARGETS)):
            found[first], found[second] = jnp.split(outputs, [self.encoding.channels(first)], 2)
        present = batch.mask[..., None]
        found["target_cloud"] = (found["target_cloud"] * present).sum(1) / present.sum(1)
        return {name: found[name] for name in self.encoding.targets}

    @cached_property
    def _compiled(self) -> Callable[[Params, Batch], dict[str, Array]]:
        return jax.jit(self._predictions)


def damped(errors: Array, delta: float, is_vector: bool) -> Array:
    """Errors whose squares are the pseudo-Huber loss, 2δ²(√(1 + e²/δ²) − 1).

    A vector's e² is the mean over its coordinates, so that the loss ignores rotations.
    """
    squares = (errors**2).mean(-1, keepdims=True) if is_vector else errors**2
    return errors * jnp.sqrt(2 / (1 + jnp.sqrt(1 + squares / delta**2)))


def mean_square(target: str, errors: Any, mask: Any) -> Any:
    """Over all the numbers of a target, but for those of padded points."""
    if target not in PER_POINT:
        return (errors**2).mean()
    each_point = (errors**2).reshape(*mask.shape, -1).mean(2)
    return (each_point * mask).sum() / mask.sum()


class CloudScorer(Scorer):
    """Mean squared errors, averaged over the targets.

    `mse` is in the file's units. `relative_mse` divides each target's by that of the trivial
    answer: staying put, a zero vector, or the training mean. `rotated_mse` is `mse` on randomly
    rotated test clouds.
    """

    def __init__(self, data: CloudData, model: CloudModel) -> None:
        self.data, self.model, self.encoding = data, model, data.encoding

    def declared_metrics(self) -> dict[str, Metric]:
        # Targets in different units can only be weighed against each other by the relative error.
        is_mixed = self.encoding.channels(*TARGETS) > 1
        names = ("relative_mse", "mse") if is_mixed else ("mse", "relative_mse")
        declared = on_splits(dict.fromkeys(names, "lower"), "val" in self.data.sizes)
        if self.model.is_euclidean:
            declared["rotated_mse"] = Metric("test", "lower")
        return declared

    def curve_point(self, params: Params, arrays: dict[str, Batch]) -> dict[str, float]:
        sample = jax.tree.map(lambda array: array[:CURVE_CLOUDS], arrays["test"])
        return self._scores(params, arrays | {"test": sample})

    def results(self, params: Params, arrays: dict[str, Batch]) -> Results:
        metrics, test = self._scores(params, arrays), arrays["test"]
        if self.model.is_euclidean:
            metrics["rotated_mse"] = self._errors(params, rotated(test, jax.random.key(0)))["mse"]
        details: dict[str, Any] = {"train_clouds": self.data.sizes["train"]}
        if not self.data.settings.dataset.path:
            details |= self._charged_details(params, arrays)
        return Results(metrics, details)

    def _scores(self, params: Params, splits: Mapping[str, Batch]) -> dict[str, float]:
        scores = self._errors(params, splits["test"])
        if "val" in splits:
            scores |= prefixed("val_", self._errors(params, splits["val"]))
        return scores

    def _errors(self, params: Params, clouds: Batch) -> dict[str, float]:
        clouds, found = jax.tree.map(np.asarray, clouds), self.model.predictions(params, clouds)
        absolute, relative = [], []
        for name, truth in clouds.targets.items():
            in_units = partial(self.encoding.in_units, name)
            absolute.append(mean_square(name, in_units(found[name]) - in_units(truth), clouds.mask))
            trivial = mean_square(name, truth.astype(float), clouds.mask)
            relative.append(mean_square(name, found[name] - truth, clouds.mask) / (trivial or 1))
        return {"mse": float(np.mean(absolute)), "relative_mse": float(np.mean(relative))}

    def _charged_details(self, params: Params, splits: Mapping[str, Batch]) -> dict[str, Any]:
        """The errors of two answers that need no net, and the first systems' paths."""
        train, test = (jax.tree.map(np.asarray, splits[name]) for name in ("train", "test"))
        moves, test_moves = (clouds.targets["target_positions"] for clouds in (train, test))
        time = (moves * train.vectors).sum() / np.square(train.vectors).sum()
        charges, _, paths = charged_systems("test", len(test.mask))
        found = self.model.predictions(params, test)["target_positions"][:, :, 0]
        shown = {"charges": charges, "paths": paths, "predictions": paths[:, 0] + found}
        return {
            "staying_mse": float(np.square(test_moves).mean()),
            "straight_mse": float(np.square(test_moves - time * test.vectors).mean()),
            "examples": {k: array[:SHOWN_SYSTEMS].round(3).tolist() for k, array in shown.items()},
        }


class NBody(ComposedTask[NBodySettings]):
    settings_type = NBodySettings
    build_model = CloudModel
    description_keys = frozenset({"clouds", "points"})
    usual_schedule = "cosine"

    def __init__(self, settings: NBodySettings, data_dir: Path) -> None:
        data = CloudData(settings)
        model = CloudModel(settings, data.description)
        super().__init__(settings, Parts(data, model, CloudScorer(data, model)))
