"""However a table is saved, it gives the same data, or a message with the cause."""

import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_wine
from support.saved_tables import CLEAN, FRAME, RNG, load, pair

from cstar_experiments.data.labelled.summary import describe_set
from cstar_experiments.data.tables import examples as tables
from cstar_experiments.data.tables import files as table_files
from cstar_experiments.data.tables import inputs as table_inputs
from cstar_experiments.data.tables.files import decoded
from cstar_experiments.errors import InputError

GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",")


def changed(column, value, row=3):
    frame = FRAME.astype(object)
    frame.loc[row, column] = value
    return frame


def parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "semicolons.csv": GERMAN,
    "quoted commas.csv": FRAME.to_csv(index=False, decimal=","),
    "bom.CSV": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "doubled returns.csv": CLEAN.replace("\n", "\r\r\n"),
    "commas.dat": CLEAN,
    "spaces.txt": FRAME.to_csv(index=False, sep=" ").replace(" good", "   good"),
    "savetxt.txt": "# " + FRAME.to_csv(index=False, sep=" "),
    "write.table.txt": FRAME.set_axis(range(1, 41)).to_csv(sep=" ", index_label=False),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "unicode.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t"),
    "pipes.csv": FRAME.to_csv(index=False, sep="|"),
    "quoted.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces.csv": CLEAN.replace(",", " , "),
    "title.csv": "sep=;\nSales, by label;;;\nlabel;2024;;\n;;;\n" + GERMAN + ";;;\n\n",
    "empty rows.csv": CLEAN.replace("good\n", "good\n\n,,,\n"),
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "footnote.csv": FRAME.iloc[:, [3, 0, 1, 2]].to_csv(index=False) + "\nSource: a survey,,,\n",
    "totals.csv": CLEAN + "1,Total,2,\n",
    "sums.csv": CLEAN + f"{FRAME.price.sum()},,{FRAME.change.sum()},\n",
    "index.csv": FRAME.to_csv(),
    "id.csv": FRAME.assign(RowId=range(40), name=[f"n{i}" for i in range(40)]).to_csv(index=False),
    "dates.csv": FRAME.assign(day="31.01.2024").to_csv(index=False),
    "thousands.csv": FRAME.assign(price=FRAME.price.map("{:,}".format)).to_csv(index=False),
    "case.csv": CLEAN.replace("poor", "Poor", 2).replace("New York", "new  york", 1),
    "composed.csv": CLEAN.replace("ö", "o\u0308", 3),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "typed.parquet": parquet(FRAME.astype({"city": "category", "price": "Float64"})),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_usual_way_of_saving_gives_the_clean_files_data(tmp_path, name):
    clean = load(tmp_path / "clean.csv", CLEAN)
    assert load(tmp_path / name, SAVED[name]).fingerprint == clean.fingerprint


def test_columns_are_encoded_from_the_training_rows_alone(tmp_path):
    train = pd.DataFrame({"x": [1, 3, None, 5], "t": ["a", "b", "a", None], "label": [*"nyny"]})
    test = pd.DataFrame({"LABEL": ["y", "n", None], "T": ["B", "c", "a"], "X": [103, "?", 0]})
    data, deviation = pair(tmp_path, train, test), np.std([1, 3, 5])
    expected = [[-2 / deviation, 1, 0, 1], [0, 0, 1, 1], [0, 1, 0, 0], [2 / deviation, 0, 0, 1]]
    np.testing.assert_allclose(data.train.items[:, 0, :, 0], expected, rtol=1e-6)
    expected = [[100 / deviation, 0, 1, 1], [0, 0, 0, 0]]
    np.testing.assert_allclose(data.test.items[:, 0, :, 0], expected)
    assert (data.classes, data.test.labels.tolist()) == (("n", "y"), [1, 0])
    for said in ("filled 3 empty cells", "1 cell with a category", "1 test row without label"):
        assert said in describe_set(data)


def test_a_test_file_without_the_target_is_passed_over(tmp_path):
    data = pair(tmp_path, FRAME, FRAME.drop(columns="label"))
    assert (len(data.train.labels), len(data.test.labels)) == (32, 8)
    assert "ignored Test.csv, which has no label" in describe_set(data)


def test_a_validation_file_is_used(tmp_path):
    FRAME[:6].to_csv(tmp_path / "valid.tsv", sep="\t", index=False)
    data = pair(tmp_path, FRAME, FRAME[6:9])
    np.testing.assert_array_equal(data.val.items, data.train.items[:6])


def test_wine_has_classes_and_diabetes_has_values(tmp_path):
    wine = load(tmp_path / "wine.csv", load_wine(as_frame=True).frame, target="target")
    assert (wine.classes, wine.shape) == (("0", "1", "2"), (1, 13, 1))
    frame = load_diabetes(as_frame=True, scaled=False).frame
    data = load(tmp_path / "diabetes.csv", frame, target="target")
    values = data.target.in_units(np.concatenate([data.train.labels, data.test.labels]))
    np.testing.assert_allclose(np.sort(values[:, 0]), np.sort(frame.target), atol=1e-3)
    assert load(tmp_path / "wine.csv", target="target", predict="values").target


def test_a_key_settles_whether_whole_numbers_are_classes(tmp_path):
    frame = pd.DataFrame({"x": RNG.normal(size=300), "label": np.arange(300) % 30})
    with pytest.raises(InputError, match="30 different whole numbers.*dataset.predict=classes"):
        load(tmp_path / "ages.csv", frame)
    assert load(tmp_path / "ages.csv", predict="classes").classes == tuple(map(str, range(30)))
    assert load(tmp_path / "ages.csv", predict="values").target.mean[0] == pytest.approx(14.5, 0.1)


def test_a_key_settles_what_a_file_leaves_in_doubt(tmp_path):
    text = "x;label\n" + "1,250;a\n3,750;b\n" * 5
    with pytest.raises(InputError, match="'1,250'.*dataset.decimal"):
        load(tmp_path / "t.csv", text)
    assert load(tmp_path / "t.csv", decimal="comma").inputs.mean == [2.5]
    assert load(tmp_path / "t.csv", decimal="point").inputs.mean == [2500]
    data = load(
        tmp_path / "t.csv", CLEAN.replace("Köln", "Омск").encode("cp1251"), encoding="cp1251"
    )
    assert "Омск" in data.inputs.columns.categories["city"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["a,b\n5°", "a,b\n€5,“x”\n", "é\n"])
def test_a_file_of_one_row_is_decoded_as_it_was_saved(text, encoding):
    assert decoded("a file", text.encode(encoding)) == text


def test_codes_and_letters_stay_apart(tmp_path):
    frame = pd.DataFrame({"zip": ["007", "7", "07"] * 4, "note": "x", "label": ["a", "A"] * 6})
    data = load(tmp_path / "t.csv", frame, categorical=("zip",), ignore=("note",))
    assert sorted(data.classes) == ["A", "a"]
    assert sorted(data.inputs.columns.inputs()) == [("zip", "007"), ("zip", "07"), ("zip", "7")]


def test_the_same_numbers_in_other_units_are_other_data(tmp_path):
    doubled = load(tmp_path / "b.csv", FRAME.assign(price=2 * FRAME.price))
    assert doubled.fingerprint != load(tmp_path / "a.csv", FRAME).fingerprint


@pytest.mark.parametrize("channels", ["first", "last"])
def test_rows_of_pixels_become_pictures(tmp_path, channels):
    pictures = RNG.integers(0, 256, (10, 4, 5, 3))
    stored = pictures.transpose(0, 3, 1, 2) if channels == "first" else pictures
    frame = pd.DataFrame(stored.reshape(10, -1)).assign(label=[*"ab"] * 5)
    data = pair(tmp_path, frame, frame[:4], shape=(4, 5, 3), channels=channels)
    np.testing.assert_array_equal(data.train.items, pictures)
    for raw in (frame, tmp_path / "train.csv", stored, stored.reshape(10, -1)):
        np.testing.assert_allclose(data.inputs.prepare(raw), pictures / 255, atol=1e-6)


def test_groups_without_training_rows_or_test_rows_are_named(tmp_path):
    train = FRAME.assign(ward=["007"] * 30 + ["b"] * 8 + ["c", None])
    data = pair(tmp_path, train, FRAME[:3].assign(ward=["007", "new", "c"]), group="ward")
    assert (data.groups.names, data.groups.owners["test"].tolist()) == (["007", "b", "c"], [0, 2])
    assert "ward" not in data.inputs.columns.names
    for said in ("1 row without ward", "1 test row of groups that have no", "no test rows for b"):
        assert said in describe_set(data)


LATE = "x;label\n" + "1;a\n2;b\n" * 600 + "1,234;a\n"
BAD = [
    (CLEAN, {"target": None}, "dataset.target. It has price, city, change, label"),
    (CLEAN, {"target": "lable"}, "no column 'lable'. It has price"),
    ("Sales by price\nx,sale price\n1,2\n", {"target": "price"}, "It has x, sale price"),
    (CLEAN, {"ignore": ("town",)}, "no column 'town'"),
    (CLEAN, {"predict": "values"}, "row 2: 'good' in column 'label'"),
    (CLEAN, {"resolution": 8}, "dataset.shape"),
    (CLEAN, {"shape": (2, 2)}, "city holds text"),
    (CLEAN, {"shape": (2, 2), "ignore": ("city",)}, "takes 4 values"),
    (CLEAN, {"encoding": "klingon"}, "unknown encoding"),
    (changed("price", "about 3"), {}, "row 5: 'about 3' in column 'price'"),
    (changed("change", np.inf), {}, "row 5: 'inf'"),
    (FRAME.assign(price=FRAME.price.map("${}".format)), {}, "row 2: '\\$"),
    (FRAME.assign(label="good"), {}, "only one class"),
    (FRAME.assign(label=0.5), {}, "the same for all"),
    (FRAME[["label"]], {}, "no column to predict from"),
    (LATE, {}, "row 1202: '1,234'"),
    (CLEAN + CLEAN, {}, "row 42: 'price'"),
    (CLEAN + "1,New,York,2,good\n", {}, "row 42: there are more cells"),
    (LATE + "1;a;b\n", {}, "fields"),
    (CLEAN + '1,"New,2,good\n', {}, "quotation mark in row 42 is never closed"),
    (CLEAN.replace("change", "price"), {}, "several columns called price"),
    (CLEAN.replace("York", "Y\0rk"), {}, "NUL"),
    ("1,2.5,3\n4,5,6\n", {"target": "3"}, "no header"),
    ("1.5,?,no\n2.5,3,yes\n", {}, "no header that names label.*dataset.columns"),
    ("1.5,2,no\n2.5,3,no\n", {"target": "no"}, "no header.*dataset.columns"),
    ("1.5,2,no\n2.5,3,yes\n", {"columns": ("x", "label")}, "do not have 2 cells"),
    ("x y label\n1 2 a\n3 b\n", {}, "row 3: spaces separate the cells"),
    (CLEAN.replace(",Köln", ',"Köln', 2), {}, "line 2 is closed only in line 5"),
    (CLEAN.replace(",good", ',"good', 1).replace(",poor", ',"poor', 1), {}, "line 2 is closed"),
    (changed("price", 1e39), {}, "row 5: '1e\\+39'"),
    (changed("price", 9.97e36), {}, "row 5: .*dwarfs.*dataset.missing"),
    (CLEAN, {"keep": ("label",)}, "dataset.keep makes 'label'"),
    (FRAME.assign(unit=5), {"keep": ("unit",)}, "empty or constant"),
    ("x,label\n", {}, "no rows"),
    ("", {}, "is empty"),
]


@pytest.mark.parametrize(("content", "keys", "cause"), BAD, ids=[case[2] for case in BAD])
def test_a_bad_table_is_refused_with_its_name_and_the_cause(tmp_path, content, keys, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load(tmp_path / "bad.csv", content, **keys)
    assert "bad.csv" in str(refusal.value)


@pytest.mark.parametrize("name", ["bom.CSV", "typed.parquet"])
@pytest.mark.parametrize(("limit", "value"), [("ROWS", 39), ("COLUMNS", 3), ("CELLS", 159)])
def test_limits_are_checked_before_pandas_reads(tmp_path, monkeypatch, name, limit, value):
    monkeypatch.setattr(table_files, f"MAX_{limit}", value)
    monkeypatch.delattr(pd, "read_csv"), monkeypatch.delattr(pd, "read_parquet")
    with pytest.raises(InputError, match=f"The limits are.* {value} {limit.lower()}"):
        load(tmp_path / name, SAVED[name])


def test_categories_and_groups_have_limits(tmp_path, monkeypatch):
    (
        monkeypatch.setattr(table_inputs, "MAX_CATEGORIES", 2),
        monkeypatch.setattr(tables, "MAX_GROUPS", 2),
    )
    for group in (None, "city"):
        with pytest.raises(InputError, match="'city' has 3 different values, and the limit"):
            load(tmp_path / "t.csv", CLEAN, group=group)


def test_pandas_is_imported_only_for_a_table():
    probe = "import sys, cstar_experiments.data.labelled.splits; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0


@pytest.mark.slow
@pytest.mark.lowest
def test_rows_beyond_the_head_and_the_first_block_are_read_alike(tmp_path):
    frame = pd.DataFrame({"x": np.arange(20_000.0), "t": "two\nlines", "label": "a"})
    frame.loc[15_000:, ["t", "label"]] = "one", "b"
    dirty = frame.astype(object)
    dirty.loc[[17_000, 19_000], "x"] = " ? ", "19 000"
    data = pair(tmp_path, dirty, frame[:9000], keep=("x",))
    inputs, rows = data.inputs, data.train.items[:, 0, :, 0]
    expected = frame.x.mask(frame.index == 17_000, inputs.mean[0])
    np.testing.assert_allclose(rows[:, 0] * inputs.scale[0] + inputs.mean[0], expected, atol=0.01)
    np.testing.assert_array_equal(rows[:, 1], data.train.labels)
