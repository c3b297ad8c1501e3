import numpy as np
import pytest
from PIL import Image
from support.view_files import POSES, capture, learnit

from cstar_experiments.data.scenes.objects import read_scene
from cstar_experiments.data.scenes.summary import describe_scenes, draw_cameras
from cstar_experiments.errors import InputError


@pytest.fixture
def scenes(tmp_path):
    poses = POSES.copy()
    poses[:, :3, 3] = 100 * poses[:, :3, 3] + [500, 0, 0]
    green = np.full((1, 8, 8, 3), [0, 255, 0], np.uint8)
    (capture(tmp_path / "b", {"fl_x": 15}, poses, green) / "images/2.png").unlink()
    return [read_scene("a", learnit(tmp_path / "a"), 8), read_scene("$b^$", tmp_path / "b", 8)]


def test_the_line_says_what_was_read_in_the_units_of_the_files(scenes):
    assert describe_scenes(scenes[:1]) == (
        "1 object (a): 3 training and 3 test views of 8 × 8 pixels, near 2, far 6."
    )
    assert describe_scenes(scenes) == (
        "2 objects (a, $b^$): 3 to 4 training and 1 to 3 test views each of 8 × 8 pixels, "
        "near 2 to 200, far 6 to 600; $b^$: centred on (500, 0, 0), scaled by 0.01, "
        "ignored 1 absent image (images/2.png)."
    )
    assert describe_scenes(scenes * 9).endswith("and 5 more objects with changes or parts ignored.")


def test_the_figure_shows_both_splits_and_the_views(scenes, tmp_path):
    draw_cameras(scenes[1:], tmp_path / "cameras.png")
    pixels = np.asarray(Image.open(tmp_path / "cameras.png", formats=["PNG"]))[..., :3]
    plans, views = np.split(pixels, [760], axis=1)
    assert (plans == [0, 114, 178]).all(-1).any() and (plans == [213, 94, 0]).all(-1).any()
    assert (views == [0, 255, 0]).all(-1).mean() > 0.2
    with pytest.raises(InputError, match="Cannot write .*lost"):
        draw_cameras(scenes[:1], tmp_path / "lost" / "cameras.png")
