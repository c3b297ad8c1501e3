"""What was read of some objects, as one line and as a figure of their cameras."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cstar_experiments.data.naming import counted, first_few
from cstar_experiments.data.scenes.cameras import orbit_pose, rays, upright_axis
from cstar_experiments.data.scenes.objects import Scene
from cstar_experiments.errors import InputError

#: The most objects that the line names, and that the figure draws.
SHOWN = 4
#: The most cameras drawn, and pictures shown, of each split.
_CAMERAS, _PICTURES = 100, 3
_SPLITS = {"fitted": "#0072B2", "held out": "#D55E00"}


def describe_scenes(scenes: Sequence[Scene]) -> str:
    """Says in one line what was read. Depths are in the files' units, like `near` and `far`."""
    names = first_few([scene.name for scene in scenes], SHOWN)
    each = " each" if len(scenes) > 1 else ""
    camera = scenes[0].train.camera
    near, far = zip(*map(_depths, scenes), strict=True)
    parts = [
        f"{counted(len(scenes), 'object')} ({names}): "
        f"{_span(len(scene.train) for scene in scenes)} training and "
        f"{_span(len(scene.test) for scene in scenes)} test views{each} "
        f"of {camera.width} × {camera.height} pixels, near {_span(near)}, far {_span(far)}"
    ]
    remarks = [(scene.name, remark) for scene in scenes if (remark := _remark(scene))]
    for name, remark in remarks[:SHOWN]:
        parts.append(f"{name}: {remark}" if len(scenes) > 1 else remark)
    if rest := remarks[SHOWN:]:
        parts.append(f"and {counted(len(rest), 'more object')} with changes or parts ignored")
    return " ".join("; ".join(parts).split()) + "."


def draw_cameras(scenes: Sequence[Scene], path: Path) -> None:
    """Writes a PNG with a row for each of the first objects: its cameras, then some views."""
    from matplotlib.figure import Figure

    shown = scenes[:SHOWN]
    figure = Figure(figsize=(13, 3.9 * len(shown)), layout="constrained")
    if len(scenes) > SHOWN:
        figure.suptitle(f"The first {SHOWN} of {len(scenes)} objects")
    rows = figure.subfigures(len(shown), squeeze=False)[:, 0]
    for scene, row in zip(shown, rows, strict=True):
        near, far = _depths(scene)
        title = f"{scene.name}: near {near:.3g}, far {far:.3g}"
        row.suptitle(title, fontweight="bold", parse_math=False)
        grid = row.add_gridspec(2, 2 + _PICTURES, width_ratios=[2.2, 2.2] + [1] * _PICTURES)
        above, side = row.add_subplot(grid[:, 0]), row.add_subplot(grid[:, 1])
        _draw_projection(above, scene, "From above", elevation=90)
        _draw_projection(side, scene, "From the side", elevation=0)
        row.legend(*above.get_legend_handles_labels(), loc="outside lower left", ncols=4)
        for line, (views, split) in enumerate(zip((scene.train, scene.test), _SPLITS, strict=True)):
            for column, view in enumerate(_spread(len(views), _PICTURES)):
                axes = row.add_subplot(grid[line, 2 + column], xticks=[], yticks=[])
                axes.imshow(views.pictures[view], interpolation="nearest")
                axes.set_title(f"{split} {view}", color=_SPLITS[split], fontsize=10)
    try:
        figure.savefig(path, format="png", dpi=100)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _draw_projection(axes: Any, scene: Scene, title: str, elevation: float) -> None:
    """The cameras as seen from afar, in the units of the files."""
    from matplotlib.collections import LineCollection

    up = upright_axis(scene.train.poses)
    onto_page = orbit_pose(-90, elevation, 1, up)[:3, :2] / scene.placement.scale
    for views, (split, colour) in zip((scene.train, scene.test), _SPLITS.items(), strict=True):
        poses = views.poses[_spread(len(views), _CAMERAS)]
        origins, corners = rays(poses, views.camera.outline()[None, :, 0])
        # Each camera is a pyramid, with its tip at the lens.
        base = origins + corners * (scene.near + scene.far) / 20
        edges = [
            np.stack(np.broadcast_arrays(base, end), 2) for end in (origins, np.roll(base, 1, 1))
        ]
        lines = np.reshape(edges, (-1, 2, 3)) @ onto_page
        axes.add_collection(LineCollection(list(lines), colors=colour, linewidths=0.5))
        axes.plot(*(origins[:, 0] @ onto_page).T, ".", color=colour, label=f"{len(views)} {split}")
    poses = scene.train.poses[_spread(len(scene.train), 12)]
    sampled = poses[:, None, :3, 3] - np.array([[scene.near], [scene.far]]) * poses[:, None, :3, 2]
    axes.add_collection(
        LineCollection(list(sampled @ onto_page), colors="0.75", zorder=0, label="near to far")
    )
    axes.plot(0, 0, "k+", markersize=10, label="the net's origin")
    axes.set_title(title, fontsize=10)
    axes.set_aspect("equal", adjustable="datalim")


def _remark(scene: Scene) -> str:
    phrases, placement = [], scene.placement
    if any(placement.centre):
        phrases.append(f"centred on ({', '.join(f'{x:g}' for x in placement.centre)})")
    if placement.scale != 1:
        phrases.append(f"scaled by {placement.scale:g}")
    if scene.train.resampled or scene.test.resampled:
        phrases.append("resampled to one camera")
    if scene.passed_over:
        phrases.append(f"ignored {', '.join(scene.passed_over)}")
    return ", ".join(phrases)


def _depths(scene: Scene) -> tuple[float, float]:
    return scene.near / scene.placement.scale, scene.far / scene.placement.scale


def _span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    ends = (str(end) if isinstance(end, int) else f"{end:.4g}" for end in (ordered[0], ordered[-1]))
    return " to ".join(dict.fromkeys(ends))


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)
