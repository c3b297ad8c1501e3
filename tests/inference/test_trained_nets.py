import json
import re
import shutil
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from support.commands import composed_run
from support.generated import labelled
from support.paths import ROOT
from support.view_files import POSES, learnit, srn

from cstar_experiments.algebras import Matrices
from cstar_experiments.cli import export, predict
from cstar_experiments.nets.submodel_mlp import SubmodelMLP
from cstar_experiments.records.weights import load_weights

DOCS = ROOT / "docs" / "formats.md"
CLASSES = ["cat", "dog", "éland"]
RUNS = {
    "classifier": "experiment=demo submodels=2 width=6 depth=3 batch_size=4 steps=60 lr=1e-2",
    "picture": "experiment=image2d algebra=block_diagonal blocks=[2,1] submodels=3 lr=1e-2",
    "object": "experiment=table5 submodels=2 density=softplus resolution=12 lr=1e-2",
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A finished run of each kind, whose data is gone."""
    root = tmp_path_factory.mktemp("trained")
    images, labels = labelled(60, shape=(6, 5), classes=3)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / "classifier" / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / "classifier" / CLASSES[label] / f"{index}.png")
    learnit(root / "object" / "a"), srn(root / "object" / "b")
    made = {}
    for kind, overrides in RUNS.items():
        data = [] if kind == "picture" else ["dataset=custom", f"dataset.path={root / kind}"]
        options = ["scale=smoke", "slope=0.2", f"runs_dir={root / 'runs'}", "wandb.mode=disabled"]
        made[kind] = composed_run(*overrides.split(), *data, *options)
        made[kind].execute()
        shutil.rmtree(root / kind, ignore_errors=True)
    return made


def drawn(run, *options):
    predict.main([str(run.folder), "-o", "new/drawn.PNG", *options])
    return np.asarray(Image.open("new/drawn.PNG"), int)


def kept(run):
    return np.asarray(Image.open(run.folder / "pictures" / "prediction.png"), int)


@pytest.mark.parametrize("kind", RUNS)
def test_the_documented_function_reproduces_the_literal_net(runs, evaluate, cstar, kind):
    net, folder = runs[kind].task.net.clone(method="literal"), runs[kind].folder
    x = np.random.default_rng(0).normal(size=(sum(net.blocks()), 7, net.units[0]))
    expected = jax.jit(net.apply)(load_weights(folder), x).diagonal
    for submodel, inputs in enumerate(x):
        export.main([str(folder), "--submodel", str(submodel), "-o", "one.npz"])
        np.testing.assert_allclose(evaluate("one.npz", inputs), expected[submodel], atol=1e-5)
    with np.load("one.npz") as stored:
        assert stored["kind"] == kind
        assert all(f"`{name}`" in DOCS.read_text("utf-8") for name in _context(stored))


@pytest.mark.parametrize("experiment", ["demo", "image2d"])
def test_a_net_with_free_skips_is_exported_too(shared_run, evaluate, cstar, experiment):
    keys = f"experiment={experiment} scale=smoke algebra=diagonal model=skips submodels=2 width=6"
    keys = *keys.split(), "depth=4", "lr=3e-2", "slope=0.2"
    folder, net = shared_run(*keys).folder, composed_run(*keys).task.net
    params = load_weights(folder)
    assert params["params"]["size1_layer3_kernel"].shape[-1] == net.units[0] + 3 * 6
    x = np.random.default_rng(0).normal(size=(2, 7, net.units[0]))
    export.main([str(folder), "--submodel", "1", "-o", "one.npz"])
    expected = jax.jit(net.apply)(params, x).diagonal[1]
    np.testing.assert_allclose(evaluate("one.npz", x[1]), expected, atol=1e-4)


def _context(stored):
    return [name for name in stored if not re.match("kernel|bias|format|depth|slope", name)]


def test_a_submodels_own_net_has_one_size_however_many_there_are():
    def shapes(d):
        net = SubmodelMLP(Matrices(d), (7, 6, 9, 2), method="folded")
        params = jax.eval_shape(partial(net.init, method="layers"), jax.random.key(0))
        fold = partial(net.apply, batch=1, diagonal_only=True, method="prepare")
        return [leaf.shape[2:] for leaf in jax.tree.leaves(jax.eval_shape(fold, params))]

    assert shapes(5) == shapes(40)


@pytest.mark.parametrize("size", [12, 31])
def test_a_picture_is_drawn_at_any_resolution_as_the_docs_define_it(runs, evaluate, cstar, size):
    run = runs["picture"]
    export.main([str(run.folder), "--submodel", "1", "-o", "one.npz"])
    rows, columns = (np.indices((size, size)).reshape(2, -1) + 0.5) / size
    with np.load("one.npz") as stored:
        phases = np.stack([columns, rows], axis=1) @ stored["frequencies"]
    colours = evaluate("one.npz", np.hstack([np.sin(phases), np.cos(phases)])).clip(0, 1)
    found = drawn(run, "--submodel", "1", "--resolution", str(size))
    assert found.std() > 5
    np.testing.assert_allclose(found, 255 * colours.reshape(size, size, 3), atol=0.51)


def test_by_default_all_pictures_are_drawn_as_the_run_left_them(runs, cstar):
    np.testing.assert_allclose(drawn(runs["picture"]), kept(runs["picture"]), atol=1)


def test_objects_are_drawn_from_any_pose_as_the_run_drew_them(runs, cstar):
    run = runs["object"]
    first_view, second_view = np.split(kept(run), 2)
    assert np.abs(first_view - second_view).max() > 5
    np.testing.assert_allclose(drawn(run, "--azimuth=210", "--elevation=37"), first_view, atol=1)
    Path("pose.txt").write_text(str(POSES[4]), "utf-8-sig", newline="\r\n")
    np.testing.assert_allclose(drawn(run, "--pose", "pose.txt"), second_view, atol=1)
    assert drawn(run, "--submodel=1", "--resolution=5").shape == (5, 5, 3)


def test_new_pictures_of_any_size_and_format_are_classified(runs, cstar):
    images, labels = labelled(9, shape=(6, 5), classes=3, split=1)
    Path("new").mkdir()
    Path("new/notes.txt").touch()
    for index, image in enumerate(images):
        large = Image.fromarray(image.repeat(index + 1, 0).repeat(index + 1, 1)).convert("RGB")
        large.save(f"new/{index}.png" if index < 8 else "last.JPG")
    for options in ([], ["--submodel", "1"]):
        predict.main([str(runs["classifier"].folder), *options, "new", "last.JPG"])
        lines = [json.loads(line) for line in cstar.output().splitlines()]
        assert [line["class"] for line in lines] == [CLASSES[label] for label in labels]
    assert [line["picture"] for line in lines[-2:]] == ["new/7.png", "last.JPG"]


@pytest.mark.parametrize(
    ("command", "kind", "arguments", "message"),
    [
        (predict, "classifier", "", "Name the images"),
        (predict, "classifier", "lost.png", "lost.png: No such file"),
        (predict, "classifier", ".", "holds no images"),
        (predict, "classifier", "--resolution 8", "leave out --resolution"),
        (predict, "picture", "-o out.txt", "ending in .png"),
        (predict, "picture", "-o out.png --resolution 5000", "from 1 to 4096"),
        (predict, "picture", "-o out.png --azimuth 0", "leave out --azimuth"),
        (predict, "picture", "-o short.txt/out.png", "Cannot write short.txt/out.png"),
        (predict, "picture", "-o {run}/pictures/truth.png", "is part of the run"),
        (predict, "object", "-o out.png --azimuth nan", "invalid degrees"),
        (predict, "object", "-o out.png --pose short.txt", "short.txt: the pose has 3 numbers"),
        (predict, "object", "-o out.png --pose short.txt --azimuth 3", "either --pose"),
        (export, "picture", "-o out.npz --submodel 3", "has 0 to 2"),
        (export, "picture", "-o out.zip --submodel 0", "must end in .npz"),
        (export, "picture", "-o {run}/weights.npz --submodel 0", "is part of the run"),
    ],
)
def test_bad_arguments_are_named_and_write_nothing(runs, cstar, command, kind, arguments, message):
    Path("short.txt").write_text("1 2 3")
    words = [word.format(run=runs[kind].folder) for word in ["{run}", *arguments.split()]]
    assert message in cstar.fails(command.main, words)
    assert [path.name for path in Path().iterdir()] == ["short.txt"]


def test_a_run_without_its_own_weights_is_named(runs, cstar):
    def message():
        return cstar.fails(export.main, ["copy", "--submodel=0", "-o", "one.npz"])

    assert "copy is not a finished run" in message()
    Path("copy").mkdir()
    shutil.copy(runs["picture"].folder / "result.json", "copy")
    assert "has no weights.npz" in message()
    shutil.copy(runs["object"].folder / "weights.npz", "copy")
    assert "belongs to another run" in message()
