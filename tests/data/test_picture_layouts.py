"""Folders and files of pictures as people have them, and what `cstar-data inspect` says."""

import gzip
import pickle
import re

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_diabetes, load_digits, load_wine
from support.generated import idx_bytes, labelled
from support.view_files import learnit

from cstar_experiments.cli.data import main
from cstar_experiments.data.labelled.inputs import Inputs
from cstar_experiments.data.labelled.keys import LabelledDataset
from cstar_experiments.data.labelled.loading import Purpose, load_labelled
from cstar_experiments.data.labelled.splits import Splits
from cstar_experiments.data.labelled.summary import describe_set
from cstar_experiments.errors import InputError

X, Y = labelled(30, shape=(6, 5), classes=3)
PARTS = {"train": slice(18), "val": slice(18, 24), "test": slice(24, 30)}


def load(path, **keys):
    return load_labelled(LabelledDataset(name="custom", path=path, **keys), path)


def folders(root, **counts):
    """For each folder, with __ for a slash, so many pictures."""
    for name, count in counts.items():
        (folder := root / name.replace("__", "/")).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            Image.fromarray(X[number]).save(folder / f"{number}.png")
    return root


def sizes(data):
    return {name: np.bincount(split.labels).tolist() for name, split in data.splits.items()}


def npz(path, x=X, y=Y, **more):
    np.savez(path, **{"x_train": x, "y_train": y, "x_test": x, "y_test": y} | more)
    return path


AB = {"train": [3, 3], "test": [2, 2]}
LAYOUTS = [
    ("a=5 a/more=5 b/day/1=10", {"train": [8, 8], "test": [2, 2]}, "a fifth"),
    ("pets/pets/a=5 pets/pets/b=5", {"train": [4, 4], "test": [1, 1]}, "a fifth"),
    ("a=5 b=5 c=0 .=1", {"train": [4, 4], "test": [1, 1]}, r"1 image.*1 empty folder \(c\)"),
    ("train/a=3 train/b=3 valid/a=2 valid/b=2 test=4", AB, "test/ has no labels; the validation"),
    ("train/a=3 train/b=3 dev/a=2 dev/b=2 test/unknown=4", AB, "ignored 4 images"),
    ("Training/a=3 Training/b=3 Testing/a=2 Testing/b=2", AB, "4 test"),
    ("x_train/x_train/a=3 x_train/x_train/b=3 x_test/a=2 x_test/b=2 pred=1", AB, "1 image"),
    ("a/train=3 a/test=2 b/train=3 b/test=2", AB, "2 classes"),
    ("train/a=3 train/b=3 test/a=2 test/b=2 val/b=1", AB | {"val": [0, 1]}, "1 validation"),
    ("bus=5 train=5", {"train": [4, 4], "test": [1, 1]}, r"\(bus, train\)"),
    ("bus=5 train/day=5", {"train": [4, 4], "test": [1, 1]}, r"\(bus, train\)"),
]


def laid_out(root, text):
    return folders(root, **{word.split("=")[0]: int(word.split("=")[1]) for word in text.split()})


@pytest.mark.parametrize(("layout", "expected", "said"), LAYOUTS)
def test_class_folders_as_people_arrange_them(tmp_path, layout, expected, said):
    data = load(laid_out(tmp_path, layout))
    assert sizes(data) == expected
    assert re.search(said, describe_set(data))


@pytest.mark.parametrize(
    "layout",
    ["train=5 test=5", "Train_images=5 valid=5", "train/all=5 test/all=5", "train=5 test=5 more=5"],
)
def test_splits_are_never_taken_for_classes(tmp_path, layout):
    with pytest.raises(InputError, match="no labels"):
        load(laid_out(tmp_path, layout))


def test_strays_and_looping_links_among_classes_are_passed_over(tmp_path):
    clean = load(laid_out(tmp_path, "a=5 b=5")).fingerprint
    npz(tmp_path / "cache.npz"), (tmp_path / "list.csv").write_text("file,label\n")
    (tmp_path / "a/up").symlink_to(tmp_path)
    data = load(tmp_path)
    assert data.fingerprint == clean
    assert "ignored 2 other files (cache.npz, list.csv)" in describe_set(data)


@pytest.mark.parametrize("names", [("{}_images", "{}_labels"), ("X_{}", "Y_{}"), ("{}X", "{}Y")])
def test_a_sets_own_validation_split_is_used(tmp_path, names):
    arrays = {
        name.format(split): array[rows]
        for split, rows in PARTS.items()
        for name, array in zip(names, (X, Y[:, None]), strict=True)
    }
    np.savez(path := tmp_path / "medical.npz", **arrays)
    for val_size in (0, 5):
        splits = Splits.read(LabelledDataset(name="custom", path=path), tmp_path, Purpose(val_size))
        (part,) = splits.parts()
        for split, rows in PARTS.items():
            found = splits.items()[np.sort(getattr(part, split)), ..., 0]
            np.testing.assert_array_equal(found, X[rows])


def test_labels_as_bytes_are_utf8(tmp_path):
    names = np.array(["chat", "éland", "猫"])
    data = load(npz(tmp_path / "a.npz", y=np.strings.encode(names, "utf-8")[Y]))
    assert data.classes == tuple(names)
    with pytest.raises(InputError, match="not UTF-8"):
        load(npz(tmp_path / "b.npz", y=np.strings.encode(names[:2], "cp1252")[Y % 2]))


def test_rows_of_pixels_take_pictures_only_with_a_shape(tmp_path):
    path = npz(tmp_path / "rows.npz", X.reshape(30, -1))
    picture = folders(tmp_path, a=1) / "a/0.png"
    with pytest.raises(InputError, match="dataset.shape"):
        load(path).inputs.prepare(picture)
    inputs = Inputs.from_record(load(path, shape=(6, 5)).meanings())
    for raw in (picture, X[:1], X[:1].reshape(1, -1)):
        np.testing.assert_allclose(inputs.prepare(raw)[0, ..., 0], X[0] / 255, atol=1e-6)


@pytest.mark.parametrize("shape", [(8, 8, 4), (6, 5, 2), (8, 8, 6)])
def test_channels_are_found_on_either_end(tmp_path, shape):
    pictures = labelled(30, shape=shape, classes=3)[0]
    for name, stored in {"last": pictures, "first": pictures.transpose(0, 3, 1, 2)}.items():
        data = load(npz(tmp_path / f"{name}.npz", stored))
        np.testing.assert_array_equal(data.train.items, pictures)
        np.testing.assert_allclose(data.inputs.prepare(stored), pictures / 255, atol=1e-6)


def test_a_key_settles_where_the_channels_are(tmp_path):
    cubes = labelled(30, shape=(6, 6, 6), classes=3)[0]
    with pytest.raises(InputError, match="dataset.channels"):
        load(path := npz(tmp_path / "cubes.npz", cubes))
    data = load(path, channels="first")
    np.testing.assert_array_equal(data.train.items, cubes.transpose(0, 2, 3, 1))
    np.testing.assert_allclose(data.inputs.prepare(cubes), data.train.items / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("train", "test", "ranges"),
    [
        (X, X / 255, "0 to 255.*0 to 1"),
        (X / 255, X, "0 to 1.*0 to 255"),
        (X / 127.5 - 1, X / 255, "-1 to 1.*0 to 1"),
    ],
)
def test_splits_on_different_scales_are_refused(tmp_path, train, test, ranges):
    with pytest.raises(InputError, match=ranges):
        load(npz(tmp_path / "scales.npz", train, x_test=test))


def test_measurements_are_standardised_but_pixels_share_a_divisor(tmp_path):
    x, y = load_wine(return_X_y=True)
    inputs = Inputs.from_record(load(npz(tmp_path / "wine.npz", x, y)).meanings())
    np.testing.assert_allclose(inputs.prepare(x)[:, 0, :, 0], (x - x.mean(0)) / x.std(0), atol=1e-5)
    assert load(npz(tmp_path / "digits.npz", *load_digits(return_X_y=True))).inputs.divisor == 16


def test_an_npz_of_values_is_a_regression(tmp_path):
    x, y = load_diabetes(return_X_y=True)
    np.savez(tmp_path / "whole.npz", X=x, y=y)
    assert load(tmp_path / "whole.npz").target.mean[0] == pytest.approx(152, abs=5)
    two = np.c_[Y + 0.5, -100.0 * Y]
    data = load(npz(tmp_path / "two.npz", y=two))
    np.testing.assert_allclose(data.target.in_units(data.test.labels), two, atol=1e-4)
    assert load(npz(tmp_path / "grades.npz"), predict="values").target.mean == [1]


def idx_set(folder, name, pictures=X, labels=None):
    for split in ("train", "test"):
        (folder / f"{name}-{split}-images-idx3-ubyte").write_bytes(idx_bytes(pictures))
        kind, content = labels or ("idx1-ubyte", idx_bytes(Y))
        (folder / f"{name}-{split}-labels-{kind}").write_bytes(content)


def test_emnist_is_turned_upright_and_named_by_its_mapping(tmp_path):
    idx_set(tmp_path, "emnist-letters", stored := X.swapaxes(1, 2))
    (tmp_path / "emnist-letters-mapping.txt").write_text("0 65 97\n1 66 98\n2 67 99\n")
    data = load(tmp_path)
    np.testing.assert_array_equal(data.test.items[..., 0], X)
    np.testing.assert_allclose(data.inputs.prepare(stored)[..., 0], X / 255, atol=1e-6)
    assert data.classes == ("A", "B", "C")
    idx_set(tmp_path, "emnist-digits")
    with pytest.raises(InputError, match="emnist-digits, emnist-letters"):
        load(tmp_path)
    assert load(tmp_path / "emnist-letters-test-labels-idx1-ubyte").classes == data.classes


def test_qmnist_has_its_class_first_in_a_row_of_labels(tmp_path):
    rows = np.c_[Y, np.full((30, 7), 4000)].astype(">i4")
    content = bytes([0, 0, 12, 2]) + np.array(rows.shape, ">u4").tobytes() + rows.tobytes()
    idx_set(tmp_path, "qmnist", labels=("idx2-int.gz", gzip.compress(content)))
    assert load(tmp_path).digests == load(npz(tmp_path / "plain.npz")).digests


@pytest.mark.parametrize(("save", "suffix"), [(np.savez, "npz"), (np.save, "npy")])
def test_a_file_for_each_array_as_in_kuzushiji_49(tmp_path, save, suffix):
    plain = load(npz(tmp_path / "plain.npz"))
    (folder := tmp_path / "k49").mkdir()
    (folder / "k49_classmap.csv").write_text("index,char\n0,あ\n", "utf-8")
    for split in ("train", "test"):
        save(folder / f"k49-{split}-imgs.{suffix}", X)
        save(folder / f"k49-{split}-labels.{suffix}", Y)
    assert load(folder).fingerprint == plain.fingerprint


@pytest.mark.parametrize(
    ("files", "names", "coarse"),
    [
        (("data_batch_1.bin", "test_batch.bin"), "batches.meta.txt", 0),
        (("train.bin", "test.bin"), "fine_label_names.txt", 1),
    ],
)
def test_cifars_binary_folder(tmp_path, files, names, coarse):
    pictures = labelled(30, shape=(32, 32, 3), classes=3)[0]
    planes = pictures.transpose(0, 3, 1, 2).reshape(30, -1)
    (folder := tmp_path / "cifar-10-batches-bin").mkdir()
    for file in files:
        np.c_[np.full((30, coarse), 9, np.uint8), Y, planes].tofile(folder / file)
    (folder / names).write_text("airplane\nautomobile\nbird\n\n")
    data = load(tmp_path)
    np.testing.assert_array_equal(data.train.items, pictures)
    assert (data.classes[2], data.test.labels.tolist()) == ("bird", Y.tolist())
    (folder / files[1]).write_bytes(b"cut")
    with pytest.raises(InputError, match=f"{files[1]} is truncated"):
        load(folder)


@pytest.mark.parametrize(
    ("name", "advice"), [("data_batch_1", "binary version"), ("mnist.pkl", "numpy.savez")]
)
def test_pickles_are_never_loaded(tmp_path, name, advice):
    (tmp_path / name).write_bytes(pickle.dumps({"data": X}))
    with pytest.raises(InputError, match=f"pickle.*{advice}"):
        load(tmp_path)


def test_a_key_that_the_data_has_no_use_for_is_refused(tmp_path):
    with pytest.raises(InputError, match="dataset.target is for a table"):
        load(npz(tmp_path / "a.npz"), target="y")
    with pytest.raises(InputError, match="dataset.shape is for"):
        load_labelled(LabelledDataset(name="digits", shape=(8, 8)), tmp_path)


def test_inspect_says_what_was_read_and_draws_it(tmp_path, cstar):
    laid_out(tmp_path / "pets", "$a_$=5 猫=5"), learnit(tmp_path / "chair")
    (tmp_path / "t.csv").write_text("x,t,y\n" + "1,a,0.5\n2,b,1.5\n" * 5)
    for arguments, said in [
        ("pets dataset.resolution=4", "8 training and 2 test images of 4 × 4 × 1"),
        ("t.csv dataset.target=y", "1 number and 1 text column (3 inputs)"),
        ("chair near=1 resolution=8", "3 test views of 8 × 8 pixels, near 1, far 6"),
    ]:
        main(["inspect", *arguments.split(), "-o", "sheet.png"])
        assert said in cstar.output() and np.asarray(Image.open("sheet.png")).std() > 10
        (tmp_path / "sheet.png").unlink()
    assert "dataset.target" in cstar.fails(main, ["inspect", "t.csv", "dataset.traget=y"])
