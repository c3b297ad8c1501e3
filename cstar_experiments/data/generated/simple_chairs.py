"""Chairs made of boxes, for running with no data at all."""

import colorsys

import numpy as np
import trimesh

from cstar_experiments.data.scenes.meshes import Model


def simple_chair(number: int) -> Model:
    """A chair whose proportions, colours, back and arms follow from its number."""
    random = np.random.default_rng(number)
    x, z = random.uniform(0.42, 0.55, 2)
    floor, top, bar = (
        -random.uniform(0.7, 0.95),
        random.uniform(0.8, 1.1),
        random.uniform(0.1, 0.15),
    )
    frame = [((-x, 0, -z), (x, bar, z)), ((-x, top - 2 * bar, -z), (x, top, bar - z))]
    for left in (-x, x - bar):
        frame.append(((left, floor, -z), (left + bar, top, bar - z)))
        frame.append(((left, floor, z - bar), (left + bar, 0.5 if number % 3 == 2 else 0, z)))
        if number % 3 == 2:
            frame.append(((left, 0.5, -z), (left + bar, 0.5 + bar, z)))
    cushions = [((bar - x, bar, bar - z), (x - bar, 2 * bar, z))]
    for low, high in [(0.3, 0.45), (0.55, 0.7)] if number % 3 == 1 else [(0.25, 0.85)]:
        cushions.append(((bar - x, low * top, bar / 2 - z), (x - bar, high * top, 1.5 * bar - z)))
    wood = colorsys.hsv_to_rgb(0.08, 0.7, random.uniform(0.3, 0.7))
    cloth = colorsys.hsv_to_rgb(0.38 * number % 1, 0.75, 0.85)
    return Model([_box(box, wood) for box in frame] + [_box(box, cloth) for box in cushions])


def _box(bounds: tuple, colour: tuple[float, float, float]) -> trimesh.Trimesh:
    return trimesh.creation.box(bounds=bounds, face_colors=np.array(colour))
