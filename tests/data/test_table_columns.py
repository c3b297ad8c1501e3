"""What becomes of each kind of column, and that one rule reads a cell everywhere."""

import io

import numpy as np
import pandas as pd
import pytest
from support.saved_tables import CLEAN, FRAME, load, pair

from cstar_experiments.data.labelled.summary import describe_set
from cstar_experiments.errors import InputError

RNG, ROWS = np.random.default_rng(1), 200
#: Sorted by its target, as files often are.
SORTED = pd.DataFrame({"x": RNG.normal(size=ROWS), "label": np.repeat(["ill", "well"], ROWS // 2)})
COUNT = np.arange(ROWS)
NO_INPUTS = {
    "rownames": COUNT + 1,
    "No.": COUNT[::-1],
    "#": np.where(COUNT == 7, np.nan, COUNT),
    "uid": 5000 + RNG.integers(1, 90, ROWS).cumsum(),
    "shuffled": RNG.permutation(ROWS),
    "per class": np.r_[1:131, 1:71],
    "visits": COUNT // 4 + 1001,
    "uneven visits": (RNG.random(ROWS) < 0.4).cumsum() + 1,
    "patient_id": COUNT // 10 * 37,
    "subject": [f"P{number // 4:03}" for number in COUNT],
    "case": [f"C{number // 4:03}" for number in COUNT],
    "batch": (1000 + RNG.integers(1, 9, ROWS).cumsum())[COUNT // 4],
    "logged": 1_700_000_000 + RNG.integers(0, 5, ROWS).cumsum(),
    "ticket": [f"PC {n}" if n % 3 == 0 else str(n) for n in RNG.integers(10**5, 10**6, ROWS)],
    "Order date": 45_000 + RNG.integers(0, 400, ROWS),
    "constant": 50_000,
    "constant text": "kg",
}
INPUTS = {
    "age": np.sort(RNG.integers(18, 80, ROWS)),
    "area": np.sort(RNG.integers(500, 1500, ROWS)),
    "salary": RNG.integers(20_000, 90_000, ROWS),
    "hour": COUNT % 24,
    "region_id": COUNT % 5,
    "dose": np.linspace(0, 1, ROWS),
    "children": RNG.choice(["0", "1", "2", "3+"], ROWS),
}


def inputs_of(data, raw):
    return data.inputs.prepare(raw)[:, 0, :, 0]


@pytest.mark.parametrize("name", NO_INPUTS)
def test_counters_identifiers_dates_and_constants_are_passed_over_aloud(tmp_path, name):
    data = load(tmp_path / "t.csv", SORTED.assign(**{name: NO_INPUTS[name]}))
    assert data.inputs.columns.names == ["x"] and f"ignored {name} (" in describe_set(data)
    if not name.startswith("constant"):
        assert name in load(tmp_path / "t.csv", keep=(name,)).inputs.columns.names


@pytest.mark.parametrize("name", INPUTS)
def test_measurements_that_resemble_counters_stay(tmp_path, name):
    frame = SORTED.assign(label=COUNT % 2, **{name: INPUTS[name]})
    assert load(tmp_path / "t.csv", frame).inputs.columns.names == ["x", name]


@pytest.mark.parametrize("label", [COUNT // 100, COUNT / 7], ids=["classes", "values"])
@pytest.mark.parametrize("name", ["area", "dose"])
def test_a_column_that_is_sorted_with_the_target_is_asked_about(tmp_path, name, label):
    frame = SORTED.assign(label=label, **{name: INPUTS[name]})
    np.savez(tmp_path / "a.npz", x=frame[["x", name]], y=label)
    with pytest.raises(InputError, match=f"by column {name} too.*dataset.keep"):
        load(tmp_path / "t.csv", frame)
    with pytest.raises(InputError, match="by column 1 too"):
        load(tmp_path / "a.npz", target=None)
    assert load(tmp_path / "t.csv", keep=(name,)).inputs.columns.names == ["x", name]
    assert load(tmp_path / "a.npz", target=None, keep=("1",)).shape == (1, 2, 1)


def test_the_index_of_a_sampled_frame_is_no_input(tmp_path):
    index = pd.Index(1000 * COUNT + RNG.integers(0, 999, ROWS), name="case")
    SORTED.set_axis(index).sample(frac=1, random_state=0).to_parquet(tmp_path / "t.parquet")
    assert load(tmp_path / "t.parquet").inputs.columns.names == ["x"]


def test_counters_and_constants_in_an_array_have_no_effect(tmp_path):
    x = np.c_[SORTED.x, COUNT, np.full(ROWS, 50_000)]
    np.savez(tmp_path / "a.npz", x=x, y=COUNT // 100)
    data = load(tmp_path / "a.npz", target=None)
    np.testing.assert_array_equal(inputs_of(data, x), inputs_of(data, x + [0, 900, 100]))
    assert inputs_of(load(tmp_path / "a.npz", target=None, keep=("1",)), x)[:, 1].std() > 0.9


def test_an_array_may_hold_the_columns_that_were_passed_over(tmp_path):
    frame = SORTED.assign(unit=5, y=RNG.normal(size=ROWS))
    data = load(tmp_path / "t.csv", frame)
    for names in (["x", "unit", "y"], ["x", "y"]):
        np.testing.assert_array_equal(inputs_of(data, frame[names].values), inputs_of(data, frame))


def test_possible_dates_are_said_to_be_read_as_numbers(tmp_path):
    said = describe_set(load(tmp_path / "t.csv", SORTED.assign(when=NO_INPUTS["Order date"])))
    assert "when is read as numbers" in said


@pytest.mark.parametrize(("column", "mark"), [("x", -200), ("label", -200), ("x", 999.9)])
def test_a_number_that_looks_like_a_mark_is_asked_about(tmp_path, column, mark):
    frame = SORTED.assign(label=RNG.normal(size=ROWS))
    frame.loc[COUNT % 9 == 0, column] = mark
    with pytest.raises(InputError, match=rf"row 2: .*dataset.missing=\[{mark}\]"):
        load(tmp_path / "t.csv", frame)
    assert not load(tmp_path / "t.csv", missing=("NA",)).inputs.columns.gapped


def test_being_empty_is_an_input(tmp_path):
    frame = SORTED.assign(tick=np.where(COUNT % 3, 1, np.nan), x=SORTED.x.mask(COUNT % 5 == 0))
    data = load(tmp_path / "t.csv", frame)
    np.testing.assert_array_equal(inputs_of(data, frame)[:, 1:], frame[["x", "tick"]].notna())


def test_marks_are_empty_in_inputs_and_target(tmp_path):
    frame = pd.DataFrame(RNG.normal(size=(60, 2)), columns=["x", "label"]).assign(t=[*"abc"] * 20)
    frame.loc[[3, 9], "x"], frame.loc[[5], "label"], frame.loc[[7], "t"] = np.nan, np.nan, np.nan
    marked = frame.fillna({"x": -200, "label": -200, "t": "n.d."})
    data = load(tmp_path / "marked.csv", marked, missing=("n.d.", "-200"))
    assert data.fingerprint == load(tmp_path / "blank.csv", frame).fingerprint
    np.testing.assert_array_equal(inputs_of(data, marked), inputs_of(data, frame))


@pytest.mark.parametrize(
    ("mark", "keys", "classes"),
    [("NA", {}, 2), ("?", {}, 2), ("#N/A", {}, 2), ("None", {}, 3), ("NA", {"missing": ()}, 3)],
)
def test_a_mark_in_a_target_of_text_is_no_class(tmp_path, mark, keys, classes):
    frame = SORTED.assign(label=SORTED.label.mask(COUNT % 3 > 0, mark))
    assert len(load(tmp_path / "t.csv", frame, **keys).classes) == classes


CELLS = {
    "None": (["None", "brick", "stone", ""], {}),
    "late text": (["NA"] * 1100 + ["tiled"] * 100, {}),
    "Namibia": (["NA", "ZA", "BW"], {"missing": ()}),
    "zeros": (["007", "012", "", "100"], {"categorical": ("c",)}),
    "versions": (["1.10", "1.2", "2.0"], {"categorical": ("c",)}),
    "flags": (["TRUE", "FALSE", ""], {}),
    "gaps": (["1.5", "?", "-", "2.25", "NA", "3"], {}),
}


@pytest.mark.parametrize("name", CELLS)
def test_a_file_its_frames_and_its_array_give_the_same_inputs(tmp_path, capsys, name):
    (cells, keys), path = CELLS[name], tmp_path / "t.csv"
    table = pd.DataFrame({"c": np.resize(cells, 1200), "label": RNG.normal(size=1200)})
    data = load(path, table, **keys)
    expected, frame = inputs_of(data, path), pd.read_csv(path)
    assert len(np.unique(expected, axis=0)) > 1
    for raw in (frame, frame.convert_dtypes(), frame[["c"]].to_numpy(), table):
        np.testing.assert_array_equal(inputs_of(data, raw), expected)
    assert not capsys.readouterr().err


def test_categories_are_as_written_and_a_frames_number_must_equal_one(tmp_path):
    frame = FRAME.assign(code=np.resize(["250", "250.0", "250.00", "7.50"], 40))
    data = load(tmp_path / "t.csv", frame, categorical=("code",))
    assert sorted(data.inputs.columns.categories["code"]) == ["250", "250.0", "250.00", "7.50"]
    assert len(np.unique(inputs_of(data, tmp_path / "t.csv")[:, -4:], axis=0)) == 4
    found = inputs_of(data, frame[3:4].astype({"code": float}))
    np.testing.assert_array_equal(found, inputs_of(data, frame[3:4]))
    with pytest.raises(InputError, match="may be any of 250, 250.0, 250.00"):
        inputs_of(data, frame.astype({"code": float}))


@pytest.mark.parametrize(
    ("cells", "keys", "classes", "label_type"),
    [
        (["1.1", "1.10"], {"predict": "classes"}, {"1.1", "1.10"}, "str"),
        (["01", "1"], {}, {"01", "1"}, "str"),
        (["1", "1.0", "0.0", "0"], {}, {"0", "1"}, "int"),
        (["0.5", "1"], {"predict": "classes"}, {"0.5", "1"}, "float"),
        (["TRUE", "FALSE"], {}, {"TRUE", "FALSE"}, "bool"),
    ],
)
def test_classes_are_as_written(tmp_path, cells, keys, classes, label_type):
    data = load(tmp_path / "t.csv", FRAME.assign(label=np.resize(cells, 40)), **keys)
    assert (set(data.classes), data.label_type) == (classes, label_type)


@pytest.mark.parametrize("word", ["sum", "Total", "mean"])
def test_a_last_row_with_a_category_such_as_sum_is_kept(tmp_path, word):
    data = load(tmp_path / "t.csv", f"{CLEAN}1000.5,{word},2.5,good\n")
    assert len(data.train.labels) + len(data.test.labels) == 41


def test_notes_may_run_over_several_lines(tmp_path):
    frame = FRAME.assign(city=np.resize(["one, two, three,\nfour, five", "six"], 40))
    assert len(load(tmp_path / "t.csv", frame).inputs.columns.categories["city"]) == 2


def test_a_file_without_a_header_trains_and_predicts_by_dataset_columns(tmp_path):
    path, names = tmp_path / "t.data", tuple(FRAME.columns)
    data = load(path, FRAME.to_csv(index=False, header=False), columns=names)
    assert data.fingerprint == load(tmp_path / "t.csv", CLEAN).fingerprint
    FRAME.drop(columns="label").to_csv(tmp_path / "new.data", index=False, header=False)
    for file in ("t.data", "new.data", "t.csv"):
        np.testing.assert_array_equal(inputs_of(data, tmp_path / file), inputs_of(data, FRAME))


@pytest.mark.parametrize("text", ["x,y\n1,2\n,\n\n3,4\n", "x\n1\n\n3\n", 'x\n1\n""\n3\n'])
def test_an_empty_row_is_answered_in_its_place(tmp_path, text):
    frame = pd.read_csv(io.StringIO(text), skip_blank_lines="," in text)
    train = SORTED.assign(y=SORTED.x**2)[[*frame.columns, "label"]]
    (tmp_path / "new.csv").write_text(text)
    data = load(tmp_path / "t.csv", train)
    assert len(frame) == 3
    np.testing.assert_array_equal(inputs_of(data, tmp_path / "new.csv"), inputs_of(data, frame))


@pytest.mark.parametrize("huge", [1e39, -1e30])
def test_a_huge_cell_is_refused(tmp_path, huge):
    np.savez(tmp_path / "a.npz", x=FRAME[["price", "change"]], y=COUNT[:40] % 2)
    with pytest.raises(InputError, match="row 0: .* in column 'price'"):
        inputs_of(load(tmp_path / "t.csv", CLEAN), FRAME.assign(price=huge))
    with pytest.raises(InputError, match="beyond|below"):
        inputs_of(load(tmp_path / "a.npz", target=None), np.array([[huge, 1.0]]))


@pytest.mark.parametrize("scaling", ["shared", "none"])
def test_one_scale_shifts_nothing(tmp_path, scaling):
    frame = FRAME[["change", "price"]].assign(flat=0.0, label=FRAME.change + 9)
    data = pair(tmp_path, frame, frame[:5], scaling=scaling)
    values = frame.to_numpy()
    factor = np.sqrt((values[:, :3] ** 2).mean()) if scaling == "shared" else 1
    np.testing.assert_allclose(data.train.items[:, 0, :, 0], values[:, :3] / factor, rtol=1e-6)
    assert data.target.mean == [0]


def test_tiny_values_are_not_rounded_away(tmp_path):
    np.savez(tmp_path / "a.npz", x=1e-5 * RNG.normal(size=(40, 4, 4)), y=COUNT[:40] % 2)
    assert load(tmp_path / "a.npz", target=None).train.items.std() > 0.1
