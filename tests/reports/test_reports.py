"""Tables from records: what goes into a cell, and what each format makes of it."""

import csv
import io
import itertools
import json
import shutil
import subprocess
from pathlib import Path
from statistics import fmean

import pytest
from support.paths import ROOT
from support.records import STORED, sheet, store

from cstar_experiments.cli import report as command
from cstar_experiments.records.record import finished_runs
from cstar_experiments.reports import formats
from cstar_experiments.reports.catalogue import bounded
from cstar_experiments.reports.compare import compare
from cstar_experiments.reports.items import Estimate, Figure, Table

RESULTS = ROOT / "results"


def test_table2_says_when_the_best_points_came(cstar):
    steps = {"matrix": (400, 50, 1200), "diagonal": (2000, 2000)}
    for net, own in steps.items():
        for seed, step in enumerate(own):
            folder = store(cstar.runs, 0.5, experiment="table2", seed=seed, algebra={"name": net})
            record = json.loads((folder / "result.json").read_bytes())
            record["details"]["best_step"] = step
            (folder / "result.json").write_text(json.dumps(record))
    printed = " ".join(cstar.report("table2").split())
    assert "Noncommutative: the seeds' best checkpoints are at step 50 to 1,200 on MNIST" in printed
    assert "Commutative: the seeds' best checkpoints are at step 2,000 on MNIST." in printed


def test_a_cell_stands_beside_the_papers(cstar):
    for seed, average in enumerate((0.95, 0.96, 0.97)):
        store(cstar.runs, average, seed=seed)
    store(cstar.runs, 0.1, seed=0, method="literal")
    printed = cstar.report("table1")
    row = next(line for line in printed.splitlines() if line.startswith("MNIST"))
    assert row.split()[1:4] == ["5", "not", "run"]
    assert "0.960 ± 0.010 (n=3) 0.970 ± 0.002 -0.010" in " ".join(row.split())
    assert "calibrated: it was fitted" in printed
    first = sheet(cstar.runs / "reports/table1.csv")[0]
    parts = [first[f"Noncommutative{part}"] for part in ("", " sd", " n", " paper", " difference")]
    assert list(map(float, parts)) == pytest.approx([0.96, 0.01, 3, 0.97, -0.01])
    assert r"0.960 $\pm$ 0.010" in (cstar.runs / "reports/table1.tex").read_text("utf-8")
    assert "| 0.960 ± 0.010 (n=3)" in (cstar.runs / "reports/table1.md").read_text("utf-8")


@pytest.mark.parametrize(
    "other", [{"lr": 0.5}, {"scale": "laptop"}, {"protocol": "fair"}, {"data": "two"}]
)
def test_other_settings_make_a_table_of_their_own(cstar, other):
    store(cstar.runs, 0.9, seed=0)
    store(cstar.runs, 0.2, seed=1, **other)
    printed = cstar.report("table1")
    assert "0.900 (n=1)" in printed and "0.200 (n=1)" in printed
    assert printed.count("Table 1: average") == 2


def test_a_damaged_record_is_left_out_and_listed(cstar):
    store(cstar.runs, 0.9)
    (store(cstar.runs, 0.2, seed=1) / "result.json").write_text('{"format": 1, "con')
    command.main(["table1"])
    assert "run1/result.json is damaged" in cstar.errors()
    assert "1 finished, 1 damaged" in cstar.report("status")


def test_a_users_task_with_other_details_breaks_no_report(cstar):
    store(cstar.runs, 0.9)
    path = store(cstar.runs, 0.2, task={"name": "mine.Task"}) / "result.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"details": {}}))
    command.main(["table1"])
    assert "run1, whose record this report cannot read (KeyError('submodels'))" in cstar.errors()
    assert "0.900 (n=1)" in cstar.report("table1")


def test_compare_finds_the_keys_and_ranks(cstar):
    for lr, width, score in ((0.1, 8, 0.5), (0.01, 8, 0.7), (0.1, 16, 0.2), (0.01, 16, 0.8)):
        for seed in range(2):
            store(cstar.runs, score + seed / 10, lr=lr, width=width, seed=seed)
    cstar.report("compare", "--metric", "average")
    rows = sheet(cstar.runs / "reports/compare.csv")
    assert [(row["lr"], row["width"], row["average"], row["average n"]) for row in rows] == [
        ("0.01", "16", "0.85", "2"),
        ("0.01", "8", "0.75", "2"),
        ("0.1", "8", "0.55", "2"),
        ("0.1", "16", "0.25", "2"),
    ]
    assert "seed" not in rows[0] and (cstar.runs / "reports/compare.png").exists()


@pytest.mark.parametrize("rates", [(0.1,), (0.1, 0.2, 0.3, 0.4)], ids=["dots", "lines"])
def test_compare_plots_long_settings_whole_and_legibly(cstar, rates):
    for (kind, last), lr in itertools.product(("aa", "ab", "bb"), rates):
        many = {f"a_long_setting_{number}": kind for number in range(9)}
        store(cstar.runs, lr, lr=lr, **many, zeta=last)
    _, (_, figure, *_) = compare(finished_runs(cstar.runs))
    (axes,) = figure.axes
    figure.draw_without_rendering()
    labels = figure.legends[0].texts if figure.legends else axes.get_yticklabels()
    assert len({label.get_text() for label in labels}) == 3
    assert axes.get_position().width > 0.35
    for box in (label.get_window_extent() for label in labels):
        assert figure.bbox.count_contains(box.corners()) == 4 and not box.overlaps(axes.bbox)


def test_compare_ranks_by_no_test_score_where_there_is_validation(cstar):
    store(cstar.runs, 0.99, lr=0.5)
    store(cstar.runs, 0.9, lr=0.1, val_size=9, metrics={"val_average": 0.5})
    store(cstar.runs, 0.2, lr=0.2, val_size=9, metrics={"val_average": 0.6})
    store(cstar.runs, 0.3, lr=0.3, val_size=9, metrics={"val_average": 0.7}, trial=True)
    printed = cstar.report("compare")
    rows = sheet(cstar.runs / "reports/compare.csv")
    assert [(row["Rank"], row["average"]) for row in rows] == [
        ("1", "0.2"),
        ("2", "0.9"),
        ("", "0.99"),
    ]
    assert "ranked by average" not in printed


def test_compare_lists_runs_without_validation_in_the_order_of_their_settings(cstar):
    for lr, score in ((0.1, 0.5), (0.2, 0.9), (0.3, 0.7)):
        store(cstar.runs, score, lr=lr)
    printed = cstar.report("compare")
    rows = sheet(cstar.runs / "reports/compare.csv")
    assert [row["lr"] for row in rows] == ["0.1", "0.2", "0.3"]
    assert "Rank" not in rows[0] and "ranked by" not in printed


@pytest.mark.parametrize("metric", ["val_mse", "nll"])
def test_an_older_records_costs_are_minimised(cstar, metric):
    for lr in (0.1, 0.2):
        store(cstar.runs, 0.5, lr=lr, metrics={metric: lr})
    cstar.report("compare", "--metric", metric)
    assert [row["lr"] for row in sheet(cstar.runs / "reports/compare.csv")] == ["0.1", "0.2"]


def test_compare_names_the_data_and_ranks_each_set_alone(cstar):
    def add(name, place, resolution, score, seed=0):
        dataset = {"name": "custom", "resolution": resolution}
        source = {"source": {"name": name, "place": place}}
        store(cstar.runs, score, f"{place}{resolution}", (), source, dataset=dataset, seed=seed)

    def tables():
        cstar.report("compare", "--metric", "average")
        rows = sheet(cstar.runs / "reports/compare.csv")
        return [(row["table"].split()[2:-3], row["Rank"], row["average"]) for row in rows]

    add("pets", "aaaaaa", 8, 0.5), add("pets", "aaaaaa", 16, 0.6)
    add("data", "bbbbbb", 8, 0.7), add("data", "cccccc", 16, 0.8)
    before = tables()
    assert before == [
        (["data", "bbbbbb,"], "1", "0.7"),
        (["data", "cccccc,"], "1", "0.8"),
        (["pets,"], "1", "0.6"),
        (["pets,"], "2", "0.5"),
    ]
    add("data", "cccccc", 16, 0.8, seed=1)
    assert tables() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tabel1", "Did you mean 'table1'"),
        ("table1 --runs absent", "There is no folder absent"),
        ("compare --metric averge", "Did you mean 'average'"),
    ],
)
def test_a_wrong_report_command(cstar, arguments, message):
    store(cstar.runs, 0.9)
    assert message in cstar.fails(cstar.report, *arguments.split())


def test_users_text_stays_text():
    text = "=a_b | <i>*c*\n50% & \\input{x}, $y$"
    table = Table(text, ["Name", "Score"], [[text, Estimate(-0.5)]], [text])
    assert r"=a_b \| \<i\>\*c\* 50% \& \\input{x}, \$y\$" in formats.as_markdown(table)
    latex = formats.as_latex(table)
    assert latex.count(r"50\% \& \textbackslash{}input\{x\}, \$y\$") == 3 and r"\input" not in latex
    (row,) = csv.DictReader(io.StringIO(formats.as_csv([table])))
    assert (row["Name"], row["Score"]) == (f"'{text}", "-0.5")


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"average": "0.2"}, "metrics.average"),
        ({"average": 0.2, "provenance": {"seconds": []}}, "provenance.seconds"),
        ({"average": 0.2, "width": {"x": 1}}, "cannot read"),
    ],
)
def test_a_record_with_a_wrong_entry_costs_that_run_alone(cstar, entry, words):
    store(cstar.runs, 0.9)
    store(cstar.runs, **entry, seed=1, experiment="table2")
    store(cstar.runs, 0.7, seed=2, experiment="table2")
    command.main(["all"])
    warned = cstar.errors()
    assert "run1" in warned and words in warned and "run2" not in warned
    assert "0.700 (n=1)" in (cstar.runs / "reports/table2.md").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_any_text_compiles(tmp_path):
    letters = [*map(chr, range(0x500)), *"–—‘’“”…−√≤≥≈≠∞→猫🐈\udc80"]
    rows = [["".join(letters[at : at + 8])] for at in range(0, len(letters), 8)]
    tables = [Table("ε [猫]", ["é"], rows[at : at + 30], ["ß"]) for at in range(0, len(rows), 30)]
    texts = [*map(formats.as_latex, tables), *map(Path.read_text, RESULTS.glob("*.tex"))]
    body = "".join(texts).replace(r"\end{table}", r"\end{table}\clearpage")
    (tmp_path / "all.tex").write_text(
        f"\\documentclass{{article}}\\begin{{document}}\n{body}\\end{{document}}", "ascii"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:]
    assert b"Missing character" not in (tmp_path / "all.log").read_bytes()


@pytest.mark.slow
def test_the_published_tables_are_what_the_records_give(tmp_path):
    command.main(["all", "--runs", str(RESULTS / "records"), "--out", str(tmp_path)])
    patterns = "*.md", "*.tex", "csv/*/*"
    made, published = (
        {path.relative_to(root): path.read_bytes() for p in patterns for path in root.glob(p)}
        for root in (tmp_path, RESULTS)
    )
    stale = [path for path in made | published if made.get(path) != published.get(path)]
    assert Path("table2.md") in made and not stale, "Run `make report`."
    index = made[Path("README.md")].decode().splitlines()
    assert len(index) <= 150 and max(map(len, index)) <= 300


def test_each_table_has_a_sheet_of_its_own(cstar):
    folder = store(cstar.runs, 0.9, lr=1)
    store(cstar.runs, 0.8, lr=2)
    cstar.report("table1")
    sheets = cstar.runs / "reports/csv/table1"
    (row, *_) = sheet(sheets / "table-1-average-test-accuracy-lr-2.csv")
    assert row["Noncommutative"] == "0.8" and len([*sheets.iterdir()]) == 4
    shutil.rmtree(folder)
    cstar.report("table1")
    assert len([*sheets.iterdir()]) == 2


def test_the_overview_measures_the_gaps_to_the_paper(cstar):
    store(cstar.runs, 0.9), store(cstar.runs, 0.9, submodels=10, init="standard")
    record = json.loads(STORED.read_bytes())
    ours = fmean(one["accuracy"] for one in record["details"]["submodels"])
    cstar.report("overview")
    (row,) = sheet(cstar.runs / "reports/overview.csv")
    assert (row["Cells"], row["Within 0.02"]) == ("1", "0")
    assert float(row["Largest gap"]) == pytest.approx(0.970 - ours)


def test_the_readme_repeats_the_published_table2():
    readme = (RESULTS.parent / "README.md").read_text("utf-8")
    rows = (RESULTS / "table2.md").read_text("utf-8").splitlines()
    for name in ("MNIST", "Kuzushiji-MNIST", "Fashion-MNIST"):
        paper, fair = (
            [cell.split()[0] for cell in row.split("|")[2:8]]
            for row in rows
            if row.startswith(f"| {name} ")
        )
        pairs = [(paper[1], paper[5]), (paper[0], paper[4]), (fair[0], fair[4])]
        line = " | ".join([name, *(" / ".join(pair) for pair in pairs)])
        assert f"| {line} |" in readme.replace("*", "")


def test_compare_ranks_every_set_though_it_cannot_plot_them_all(cstar, monkeypatch):
    for module in ("catalogue", "compare"):
        monkeypatch.setattr(f"cstar_experiments.reports.{module}.MOST_FIGURES", 2)
    for number in range(4):
        store(cstar.runs, number / 10, dataset={"name": f"set{number}"})
    assert cstar.report("compare").count("It has no plot") == 2
    assert [float(r["average"]) for r in sheet(cstar.runs / "reports/compare.csv")] == [
        0,
        0.1,
        0.2,
        0.3,
    ]
    assert len(list(cstar.runs.glob("reports/*.png"))) == 2


def test_a_title_names_own_data_that_is_alone_at_its_scale(cstar):
    for name, scale in (("pets", "paper"), ("wine", "laptop")):
        source = {"source": {"name": name, "place": name}}
        store(cstar.runs, 0.5, name, (), source, dataset={"name": "custom"}, scale=scale)
    printed = cstar.report("table1")
    assert "accuracy (data=pets)" in printed and "(scale=laptop data=wine)" in printed


def test_a_report_draws_a_bounded_number_of_figures(capsys):
    *figures, note = bounded(Figure(f"lr={number}", Path()) for number in itertools.count())
    assert len(figures) == 30 and "lr=30" in note.rows[0][0] and "lr=30" in capsys.readouterr().err
