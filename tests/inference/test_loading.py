"""`run`, `load` and `read_runs`: every task's test score again, from raw inputs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio
from sklearn.datasets import load_digits
from support.cells import cell
from support.commands import composed_run
from support.generated import raw_test
from support.stored import FIXTURE

import cstar_experiments as cs
from cstar_experiments.cli import predict
from cstar_experiments.data.sampling import Strata, sample
from cstar_experiments.errors import InputError


def raw_digits():
    digits = load_digits()
    held = sample(Strata.of(digits.target), len(digits.target) // 5)
    return digits.images[held], digits.target[held]


@pytest.fixture
def loaded(shared_run, monkeypatch, tmp_path):
    """A task's record and its net, rebuilt from a copy that does not say where the data is."""

    def load(task, *overrides):
        record = shared_run(*cell(task, *overrides))
        copy = shutil.copytree(record.folder, tmp_path / "copy")
        (copy / "paths.json").unlink()
        with monkeypatch.context() as patch:
            patch.setattr("cstar_experiments.inference.loading.make_task", None)
            return record, cs.load(copy)

    return load


@pytest.mark.parametrize(
    ("task", "seed"),
    [("Classification", 0), ("Sensitivity", 0), ("ConvolutionalClassification", 2)],
)
def test_submodel_classifiers(loaded, task, seed):
    (record, net), (x, y) = loaded(task), raw_test(seed)
    each = (np.array(net.classes)[net.outputs(x).argmax(2)] == y).mean(1)
    assert each.tolist() == [one["accuracy"] for one in record.details["submodels"]]
    assert (net.predict(x) == y).mean() == record.metrics["ensemble"]
    assert (net.predict(x, submodel=1) == y).mean() == each[1]


def test_three_data_sets_in_one_net(loaded):
    record, net = loaded("Classification", "experiment=table3", "algebra=block_diagonal")
    sets = {name: raw_test(seed) for seed, name in enumerate(record.details["classes"])}
    scores = [(net.predict(x, dataset=name) == y).mean() for name, (x, y) in sets.items()]
    assert np.mean(scores) == pytest.approx(record.metrics["ensemble"])
    with pytest.raises(InputError, match="Choose one of mnist, kmnist, fashion_mnist"):
        net.predict(sets["mnist"][0])


def test_one_net_over_an_algebra(loaded):
    (record, net), (x, y) = loaded("PackedImages"), raw_test(2)
    assert (net.predict(x) == y).mean() == record.metrics["accuracy"]
    log_p = net.scores(x) - np.log(np.exp(net.scores(x)).sum(1, keepdims=True))
    assert -log_p[np.arange(100), y.astype(int)].mean() == pytest.approx(
        record.metrics["nll"], 1e-4
    )


def test_sums_of_digits(loaded):
    record, net = loaded("DigitSums")
    members, sums = (
        array[:100] for array in composed_run(*cell("DigitSums")).task.parts.data.sets["test"]
    )
    sets = raw_test(0, 200)[0][members - 600]
    assert (net.predict(sets) == sums).mean() == record.metrics["accuracy"]


def test_turned_digits(loaded):
    (record, net), (x, y) = loaded("TurnedDigits"), (array[:50] for array in raw_digits())
    turned = {
        z: ndimage.rotate(x, z, (2, 1), False, order=1, mode="grid-constant") for z in (45, 135)
    }
    scores = [(net.predict(pictures, z=z) == y).mean() for z, pictures in turned.items()]
    assert np.mean(scores) == pytest.approx(record.metrics["accuracy"])


def test_pictures(loaded):
    record, net = loaded("PictureFitting")
    rows, columns = (np.indices((12, 12)) + 0.5) / 12
    pairs = zip(
        composed_run(*cell("PictureFitting")).task.parts.data.pictures / 255,
        net.predict(np.stack([columns, rows], axis=-1)),
        strict=True,
    )
    scores = [peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs]
    assert np.mean(scores) == pytest.approx(record.metrics["psnr"], abs=1e-4)


def test_objects(loaded):
    record, net = loaded("SceneFitting")
    scores = [
        peak_signal_noise_ratio(truth / 255, view, data_range=1)
        for number, scene in enumerate(composed_run(*cell("SceneFitting")).task.parts.data.scenes)
        for truth, view in zip(
            scene.test.pictures, net.predict(scene.test.poses, submodel=number), strict=True
        )
    ]
    assert np.mean(scores) == pytest.approx(record.metrics["psnr"], abs=1e-4)


def test_maps_of_functions(loaded, cstar):
    record, net = loaded("FunctionMaps")
    splits = composed_run(*cell("FunctionMaps")).task.parts.data.splits
    for metric, (sites, x, y) in {"error": splits["test"], "fine_error": splits["fine"]}.items():
        (grid,) = sites.grid
        found = net.predict(x[..., 0], **({"grid": grid} if metric == "fine_error" else {}))
        error = np.linalg.norm(found - y[..., 0]) / np.linalg.norm(y)
        assert error == pytest.approx(record.metrics[metric], 1e-5)
    np.savez("new.npz", x=x[:, ::-1, 0], grid=grid[::-1])
    cstar.output()
    predict.main([str(record.folder), "new.npz"])
    values = [json.loads(line)["values"] for line in cstar.output().splitlines()]
    np.testing.assert_allclose(values, found[:, ::-1])


def test_the_shallow_net(loaded):
    record, net = loaded("Universality")
    x, truth = net.model.target.examples(1, 200)
    error = np.linalg.norm(net.predict(x) - truth) / np.linalg.norm(truth)
    assert error == pytest.approx(record.metrics["error"], 1e-5)


def test_raw_values_are_scaled_and_resized_as_in_training(cstar):
    (x, y), sizes = raw_digits(), ("submodels=2", "width=3", "depth=2", "steps=40", "lr=0.1")
    record = cs.run(*sizes, "dataset.resolution=5", "wandb.mode=disabled")
    assert (cs.load(record).predict(x) == y).mean() == record.metrics["ensemble"] > 0.3
    np.save("digits.npy", x)
    cstar.output()
    predict.main([str(record.folder), "digits.npy"])
    lines = [json.loads(line) for line in cstar.output().splitlines()]
    assert np.mean([int(line["class"]) for line in lines] == y) == record.metrics["ensemble"]
    assert all(max(line["scores"], key=line["scores"].get) == line["class"] for line in lines)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x / 255, "reach 1, but the run's training data was on a scale of 0 to 255"),
        (lambda x: 256.0 * x, "on a scale of 0 to 255"),
        (lambda x: x[:, :20], r"takes examples of shape \(28, 28, 1\)"),
        (lambda x: x[0], "one after another on the first axis"),
        (lambda x: np.nan * x, "finite"),
    ],
)
def test_inputs_of_another_kind_are_refused(loaded, change, message):
    with pytest.raises(InputError, match=message):
        loaded("Classification")[1].predict(change(raw_test(0)[0]))


def test_a_released_run_loads_and_is_listed(cstar):
    shutil.copytree(FIXTURE / "finished", cstar.runs)
    (old,) = cstar.records()
    x, y = composed_run("dataset.resolution=3").task.parts.data.splits.first.test
    levels = (255 * x.clip(0, 1)).round().astype(np.uint8)
    accuracy = (cs.load(old).predict(levels) == y.astype(str)).mean()
    assert accuracy == pytest.approx(old.metrics["ensemble"], abs=0.02)

    folder = Path(shutil.copytree(old.folder, cstar.runs / "new"))
    stored = json.loads((folder / "result.json").read_bytes())
    stored["config"] = composed_run("optimizer=sgd", "loss=huber").config
    (folder / "result.json").write_text(json.dumps(stored))
    frame = cs.read_runs()
    assert frame["folder"].tolist() == [Path("runs", old.folder.name), Path("runs/new")]
    assert frame["dropout"].tolist() == [0, 0] and frame["width"].tolist() == [3, 32]
    assert frame["optimizer"].tolist() == ["adam", "sgd"]
    assert (frame["config.loss"][1], frame["loss"][0]) == ("huber", old.metrics["loss"])


def test_run_raises_and_leaves_the_callers_hydra_alone(cstar):
    from hydra import compose, initialize

    with initialize(None, version_base="1.3"):
        with pytest.raises(InputError, match="Did you mean 'width'"):
            cs.run("widht=3")
        assert compose(overrides=["+own=1"]).own == 1
