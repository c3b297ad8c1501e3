"""Every way of storing labelled pictures gives the same data, or a message with the cause."""

import gzip
import shutil

import numpy as np
import pytest
from PIL import Image
from support.generated import idx_bytes, labelled, write_idx_set
from support.paths import FIXTURES

from cstar_experiments.data.labelled.idx import FILES
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.loading import data_notes, load_labelled
from cstar_experiments.data.partitions import subsets
from cstar_experiments.errors import InputError

X, Y = labelled(30, shape=(6, 5), classes=3)
X_TEST, Y_TEST = labelled(12, shape=(6, 5), classes=3, split=1)


def load(path, **settings):
    return load_labelled(LabelledDataset(name="custom", path=path, **settings), path.parent)


def npz(path, x=lambda x: x, y=lambda y: y, **replaced):
    arrays = {"x_train": x(X), "y_train": y(Y), "x_test": x(X_TEST), "y_test": y(Y_TEST)}
    np.savez(path, **{k: v for k, v in (arrays | replaced).items() if v is not None})
    return path


def class_folders(root, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = root / ("cat", "dog", "émeu")[label]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.{'PNG' if number % 2 else 'bmp'}")


def contents(split):
    return sorted(zip(split.labels.tolist(), map(bytes, split.items), strict=True))


@pytest.mark.parametrize(
    ("folder", "name", "pack"),
    [
        ("mnist", "{}.gz", gzip.compress),
        ("mnist", "{}", bytes),
        ("mnist", "{}.gz", bytes),
        ("MNIST/raw", "{}", bytes),
        ("mnist/MNIST/raw", "{}.gz", gzip.compress),
    ],
)
def test_idx_files_as_sites_browsers_and_torchvision_leave_them(tmp_path, folder, name, pack):
    (tmp_path / folder).mkdir(parents=True)
    for file, array in zip(FILES, (X, Y, X_TEST, Y_TEST), strict=True):
        (tmp_path / folder / name.format(file)).write_bytes(pack(idx_bytes(array)))
    dataset = LabelledDataset(name="mnist")
    data = load_labelled(dataset, tmp_path)
    np.testing.assert_array_equal(data.train.items[..., 0], X)
    np.testing.assert_array_equal(data.test.labels, Y_TEST)
    assert "stand-in" in data_notes(dataset, data)[0]


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: path.unlink(), "lacks train-images"),
        (lambda path: path.write_bytes(path.read_bytes()[:999]), "truncated"),
        (lambda path: path.write_bytes(gzip.decompress(path.read_bytes())[:999]), "promises"),
        (lambda path: path.write_text("<html>Not found</html>"), "not an IDX file of images"),
        (lambda path: shutil.copy(path.with_name(f"{FILES[1]}.gz"), path), "not an IDX file"),
        (lambda path: shutil.copy(path.with_name(f"{FILES[2]}.gz"), path), "20 images, but"),
    ],
)
def test_harmed_idx_files(tmp_path, harm, cause):
    write_idx_set(tmp_path / "mnist", train=40, test=20)
    harm(tmp_path / "mnist" / f"{FILES[0]}.gz")
    with pytest.raises(InputError, match=cause):
        load_labelled(LabelledDataset(name="mnist"), tmp_path)


@pytest.mark.parametrize(
    "form",
    [
        {"x": lambda x: x / 255},
        {"x": lambda x: x.astype(np.float32)},
        {"x": lambda x: x.astype(np.int64)[..., None]},
        {"x": lambda x: x[:, None]},
        {"x": np.asfortranarray},
        {"y": lambda y: y[:, None]},
        {"y": lambda y: np.eye(3)[y]},
        {"y": lambda y: y * 10.0 + 1},
        {"y": lambda y: np.array(["a", "b", "c"])[y]},
        {"y": lambda y: np.array([b"a", b"b", b"c"])[y]},
    ],
)
def test_an_npz_in_any_usual_form(tmp_path, form):
    plain = load(npz(tmp_path / "plain.npz"))
    np.testing.assert_array_equal(plain.train.items[..., 0], X)
    assert load(npz(tmp_path / "other.npz", **form)).fingerprint == plain.fingerprint


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"y_test": None}, "lacks y_test"),
        ({"y_train": Y[:-1]}, "30 images, but labels"),
        ({"x_test": X_TEST[:, :4]}, "training images have shape"),
        ({"x_train": np.where(X > 250, np.nan, X)}, "NaN"),
        ({"y_train": np.where(Y, Y, np.nan)}, "NaN"),
        ({"y_train": 1 - np.eye(3)[Y]}, "not one-hot"),
        ({"y_train": 0 * Y}, "only one class"),
        ({"y_test": Y_TEST + 1}, "class '3' has no training images"),
        ({"y_train": Y.astype(object)}, "Cannot read"),
    ],
)
def test_a_wrong_npz(tmp_path, form, cause):
    with pytest.raises(InputError, match=cause):
        load(npz(tmp_path / "wrong.npz", **form))


def test_a_truncated_or_missing_npz(tmp_path):
    path = npz(tmp_path / "cut.npz")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="truncated"):
        load(path)
    with pytest.raises(InputError, match="There is no .*absent.npz"):
        load(tmp_path / "absent.npz")


def test_class_folders_under_train_and_test(tmp_path):
    class_folders(tmp_path / "set/Train", X, Y)
    class_folders(tmp_path / "set/test", X_TEST, Y_TEST)
    for stray in (".DS_Store", "Train/cat/Thumbs.db", "Train/cat/._0.PNG", "test/notes.txt"):
        (tmp_path / "set" / stray).write_text("not an image")
    data, plain = load(tmp_path / "set"), load(npz(tmp_path / "plain.npz"))
    assert data.classes == ("cat", "dog", "émeu")
    assert (contents(data.train), contents(data.test)) == tuple(
        map(contents, (plain.train, plain.test))
    )


def test_class_folders_are_split_alike_every_time(tmp_path):
    for name in "ab":
        class_folders(tmp_path / name, X, Y)
    data = load(tmp_path / "a")
    assert data.fingerprint == load(tmp_path / "b").fingerprint
    assert np.bincount(data.test.labels).tolist() == [2, 2, 2]
    assert len(set(contents(data.train)) | set(contents(data.test))) == len(X)


def test_pictures_of_several_sizes_need_a_resolution(tmp_path):
    class_folders(tmp_path / "set", X, Y)
    Image.new("RGB", (9, 20), "red").save(tmp_path / "set/dog/tall.jpg")
    with pytest.raises(InputError, match=r"tall.jpg is 9 × 20.*dataset.resolution"):
        load(tmp_path / "set")
    assert load(tmp_path / "set", resolution=4).shape == (4, 4, 3)


def prepare_array_records(tmp_path):
    import tensorflow_datasets as tfds

    class Pets(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            image = tfds.features.Image(shape=(6, 5, 1))
            label = tfds.features.ClassLabel(names=["cat", "dog", "emu"])
            features = tfds.features.FeaturesDict({"image": image, "label": label})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, manager):
            splits = {"train": (X, Y), "test": (X_TEST, Y_TEST)}
            return {name: self._generate_examples(*split) for name, split in splits.items()}

        def _generate_examples(self, images, labels):
            for key, (image, label) in enumerate(zip(images, labels.tolist(), strict=True)):
                # TFDS stores a file as it is, but needs TensorFlow to encode an array.
                Image.fromarray(image).save(tmp_path / "example.png")
                yield key, {"image": tmp_path / "example.png", "label": label}

    Pets(data_dir=tmp_path, file_format="array_record").download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )


def copy_tfrecords(tmp_path):
    """The same set as TFDS 4.9.10 writes it with TensorFlow."""
    shutil.copytree(FIXTURES / "pets", tmp_path / "pets")


@pytest.mark.parametrize("prepare", [prepare_array_records, copy_tfrecords])
def test_a_set_that_tfds_has_prepared(tmp_path, prepare):
    prepare(tmp_path)
    data, plain = load(tmp_path / "pets"), load(npz(tmp_path / "plain.npz"))
    assert data.classes == ("cat", "dog", "emu")
    assert contents(data.train) == contents(plain.train)
    assert contents(data.test) == contents(plain.test)
    shard = next(tmp_path.glob("pets/*/*train*"))
    shard.write_bytes(shard.read_bytes()[:100])
    with pytest.raises(InputError, match="Cannot read the TFDS set"):
        load(tmp_path / "pets")


@pytest.mark.parametrize("partition", ["disjoint", "shared", "dirichlet"])
def test_partitions(partition):
    labels = np.arange(600) % 4
    rows = subsets(labels, 5, 30, partition, 0.1, np.random.default_rng(0))
    counts = np.array([np.bincount(labels[row], minlength=4) for row in rows])
    assert rows.shape == (5, 120)
    assert len(np.unique(rows)) == (120 if partition == "shared" else 600)
    assert counts.max() > 80 if partition == "dirichlet" else (counts == 30).all()
