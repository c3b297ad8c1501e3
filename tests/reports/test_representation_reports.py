import csv
import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.view_files import learnit

from cstar_experiments.records.record import Record
from cstar_experiments.reports.experiments.representations import REPORTS
from cstar_experiments.reports.items import Figure, Table

GREY = {"diagonal": 60, "matrix": 120, "truth": 180}


def record(folder, algebra, seed, scores, empty=False, **config):
    """A run of two sub-models, whose tiles hold their net, view and sub-model as their colour."""
    folder = folder / f"{algebra}-{seed}-{len(list(folder.iterdir()))}"
    (folder / "pictures").mkdir(parents=True)
    for name, net in [("truth", "truth"), ("prediction", algebra)]:
        tiles = np.array([[[GREY[net], view, j] for j in range(2)] for view in range(3)], np.uint8)
        Image.fromarray(tiles.repeat(4, 0).repeat(4, 1)).save(folder / f"pictures/{name}.png")
    mean = float(np.mean(scores))
    point = {"snapshot": "pictures/prediction.png"}
    history = [point | {"step": 10 * i, "psnr": mean * i / 10} for i in range(1, 11)]
    (folder / "history.jsonl").write_text("\n".join(map(json.dumps, history)))
    submodels = [
        {"name": name, "psnr": score, "white_psnr": 10, "empty": empty and name == "a"}
        for name, score in zip(["a", "$b_"], scores, strict=True)
    ]
    config = {"dataset": "chairs", "algebra": algebra, "seed": seed, "resolution": 4} | config
    return Record(folder, config, {"psnr": mean, "white_psnr": 10}, {}, {"submodels": submodels})


@pytest.fixture
def records(tmp_path):
    return [
        record(tmp_path, "matrix", 0, [21, 25]),
        record(tmp_path, "matrix", 1, [25, 29]),
        record(tmp_path, "diagonal", 1, [10, 26], empty=True),
        record(tmp_path, "diagonal", 2, [20, 20]),
    ]


def built(name, records, kind):
    return [item for item in REPORTS[name].build(records) if isinstance(item, kind)]


def rows(table):
    return {row[0]: [cell and str(cell) for cell in row[1:]] for row in table.rows}


def colours(figure):
    return [panel.images[0].get_array()[0, 0].tolist() for panel in figure.content.axes]


def test_table5_pairs_the_nets_by_seed_and_names_an_empty_render(records):
    (table,) = built("table5", records, Table)
    found = rows(table)
    assert found["Mean"] == ["19.00 ± 1.41 (n=2)", "25.00 ± 2.83 (n=2)", "9.00 (n=1)", "10.00"]
    assert found["a"][:3] == ["15.00 ± 7.07 (n=2)", "23.00 ± 2.83 (n=2)", "15.00 (n=1)"]
    assert found["Gain over all white"][:2] == ["+9.00", "+15.00"]
    assert found["Sd over objects"][:2] == ["5.66", "2.83"]
    assert found["Empty renders"][:2] == ["1 of 4", "0 of 4"]
    assert "Commutative: the render is empty for a at seed 1." in " ".join(table.notes)


def test_other_data_gets_its_own_table_without_the_papers_values(records, tmp_path):
    own = record(tmp_path, "matrix", 0, [30, 32], dataset="custom")
    chairs, custom = built("table5", [own, *records], Table)
    assert "Paper, on its own chairs" in rows(chairs).keys() - rows(custom).keys()
    assert custom.headers == ["Object", "Noncommutative", "All white"]
    assert rows(custom)["Mean"] == ["31.00 (n=1)", "10.00"]


def test_a_table_of_chairs_names_its_density(tmp_path):
    (table,) = built("table5", [record(tmp_path, "matrix", 0, [30, 32], density="relu")], Table)
    assert "density=relu" in table.title


def test_each_tile_stands_under_its_own_labels(records):
    order = [GREY["truth"], GREY["diagonal"], GREY["matrix"]]
    objects, views = built("figure4", records, Figure)[0], built("figure8", records, Figure)[0]
    assert colours(objects) == [[net, 0, j] for net in order for j in range(2)]
    assert colours(views) == [[net, view, 0] for net in order for view in range(3)]
    labels = [panel.get_ylabel() for panel in objects.content.axes[::2]]
    assert labels == ["Ground truth", "Commutative", "Noncommutative"]


def test_records_without_pictures_still_give_their_curves_and_scores(records):
    for run in records:
        shutil.rmtree(run.folder / "pictures")
    figure, table = REPORTS["figure2"].build(records)
    np.testing.assert_allclose(figure.content.axes[0].lines[1].get_ydata(), np.arange(1, 11) * 2.5)
    assert list(rows(table)) == [20, 40, 60, 80, 100]
    assert rows(table)[20] == ["3.80 ± 0.28 (n=2)", "5.00 ± 0.57 (n=2)", "1.80 (n=1)"]
    assert [type(item) for item in REPORTS["figure3"].build(records)] == [Table]


def test_controls_stand_beside_the_pair_that_they_test(tmp_path):
    def tables(nets):
        runs = []
        for (algebra, config, size, psnr), seed in product(nets, range(3)):
            step = seed if algebra == "matrix" else 0
            runs.append(record(tmp_path, algebra, seed, [psnr + step] * 2, **config))
            runs[-1].metrics["parameters"] = size
        return [item for item in REPORTS["figure2"].build(runs) if isinstance(item, Table)]

    nets = [
        ("matrix", {"width": 8}, 500, 30),
        ("diagonal", {"width": 8}, 100, 20),
        ("diagonal", {"width": 20}, 510, 35),
        ("diagonal", {"width": 8, "model": "skips"}, 300, 31),
    ]
    curve, leads = tables(nets)
    assert [cell.value for cell in curve.rows[-1][1:]] == [20, 31, 31, 35, 11]
    assert [(row[0], row[-1]) for row in leads.rows] == [
        ("Commutative", "+11.00 ± 2.48: holds"),
        ("Noncommutative", ""),
        ("With skips, width 8", "+0.00 ± 2.48: unclear"),
        ("Commutative, width 20", "-4.00 ± 2.48: reversed"),
    ]
    assert len(tables(nets[:2])) == 1
    sweep = tables([*nets[:3], ("matrix", {"width": 20}, 2550, 40)])
    assert [table.rows[-1][-1].value for table in sweep] == [6, 11]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "files"),
    [
        ("image2d", ["figure2.png", "figure2-2.png", "figure3.png", "figure6.png"]),
        ("figure7", ["figure7.png", "figure7-2.png"]),
        ("table5", ["figure4.png", "figure4.gif", "figure4-2.gif", "figure8.png"]),
    ],
)
def test_each_experiment_runs_from_a_users_folder_to_its_figures(cstar, experiment, files):
    for name in ("$a^_", "=b"):
        folder = learnit(Path("own", name))
    data = "own" if experiment == "table5" else f"'{folder}'"
    trained = cstar.train(
        "-m", f"experiment={experiment}", "scale=smoke", "submodels=2", f"dataset.path={data}"
    )
    assert sorted(run.settings["algebra"] for run in trained) == ["diagonal", "matrix"]
    cstar.report("all")
    for name in files:
        assert np.asarray(Image.open(cstar.runs / "reports" / name)).std() > 0
    name = {"image2d": "figure3"}.get(experiment, experiment)
    with (cstar.runs / "reports" / f"{name}.csv").open(encoding="utf-8-sig") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    numbers = np.array([float(cell) for cell in cells if cell.replace(".", "").isdigit()])
    assert all(np.abs(numbers - run.metrics["psnr"]).min() < 0.006 for run in trained)
