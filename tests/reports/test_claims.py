"""From records to verdicts."""

import json
from itertools import product

import pytest
from scipy import stats
from support.records import sheet, store

from cstar_experiments.reports.verdicts import interval, verdict


def test_the_interval_is_scipys():
    differences = [0.3, -0.1, 0.25, 0.4]
    expected = stats.ttest_1samp(differences, 0).confidence_interval(0.95)
    assert interval(differences) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ([0.10, 0.11, 0.12], "holds"),
        ([-0.10, -0.11, -0.12], "reversed"),
        ([0.001, 0.0011, 0.0012], "no difference"),
        ([0.1, -0.1, 0.2], "unclear"),
        ([0.1, 0.1], "too few seeds"),
    ],
)
def test_the_rule(differences, expected):
    assert verdict(differences, 0.005) == expected


def test_nets_are_paired_by_seed_and_protocols_kept_apart(cstar):
    commutative = {"algebra": {"name": "diagonal", "field": "real"}}
    larger = {"metrics": {"parameters": 1400}}
    search = {"scale": "laptop", "protocol": "fair", "search": {"seed": 1000, "lr": [0.1, 0.2]}}
    for seed, score in enumerate((0.2, 0.5, 0.8)):
        for d, gap in ((5, 0.02), (10, 0.07)):
            store(cstar.runs, score, seed=seed, submodels=d, **commutative)
            store(cstar.runs, score + gap + seed * d / 1e4, seed=seed, submodels=d, **larger)
        store(cstar.runs, score, seed=seed, lr=0.1, **search, **commutative)
        store(cstar.runs, score - 0.1, seed=seed, lr=0.2, **search, **larger)
    store(cstar.runs, 1.0, seed=1000, protocol="fair", trial=True)
    cstar.report("claims")
    helps, grows, sizes, *rest = sheet(cstar.runs / "reports/claims.csv")
    assert helps["Paper protocol"] == "holds: +0.020"
    assert (helps["Fair protocol"], helps["Limits"]) == ("reversed: -0.100", "reduced scale")
    assert grows["Paper protocol"].startswith("holds: +0.05")
    assert grows["Fair protocol"] == sizes["Paper protocol"] == "not run"
    page = (cstar.runs / "reports/claims.md").read_text("utf-8")
    assert "[holds: +0.020](claims.md#interaction-helps-at-equal-width)" in page
    measured = [float(row["Difference"]) for row in rest if row["Difference"]]
    assert measured == pytest.approx([0.0205, 0.071, -0.1, 0.0505])


def test_a_cell_is_mixed_once_a_comparison_with_enough_seeds_disagrees(cstar):
    def cell(d, gap, seeds):
        for seed, (net, score) in product(range(seeds), (("diagonal", 0.5), ("matrix", 0.5 + gap))):
            store(cstar.runs, score, submodels=d, algebra={"name": net}, seed=seed, width=128)
        cstar.report("claims")
        return sheet(cstar.runs / "reports/claims.csv")[0]["Paper protocol"]

    assert cell(5, -0.3, seeds=1) == "unreplicated: -0.300"
    assert cell(10, 0.2, seeds=3) == "holds: +0.200"
    assert cell(20, 0.001, seeds=3) == "mixed: +0.001"


def test_one_seed_at_a_larger_d_hides_no_verdict_on_growth(cstar):
    for d, seeds in {5: 3, 10: 3, 20: 3, 40: 1}.items():
        for seed, (net, gap) in product(range(seeds), (("diagonal", 0), ("matrix", d / 100))):
            store(cstar.runs, 0.5 + gap, seed=seed, submodels=d, width=128, algebra={"name": net})
    cstar.report("claims")
    assert sheet(cstar.runs / "reports/claims.csv")[1]["Paper protocol"] == "holds: +0.150"


def test_an_interval_that_barely_crosses_zero_shows_it(cstar):
    for seed, gap in enumerate((0.0059, 0.01, 0.0141)):
        store(cstar.runs, 0.5, seed=seed, algebra={"name": "diagonal"})
        store(cstar.runs, 0.5 + gap, seed=seed, algebra={"name": "matrix"})
    assert " -0.000 0.020 unclear " in " ".join(cstar.report("claims").split())


def test_runs_that_had_no_search_get_no_fair_verdict(cstar):
    for seed, net in product(range(3), ("matrix", "diagonal")):
        store(cstar.runs, seed / 10, seed=seed, protocol="fair", algebra={"name": net})
    assert "no finished runs for claims" in cstar.fails(cstar.report, "claims")
    assert "had no search" in cstar.report("table1")


def test_equal_width_and_equal_parameters_are_separate_claims(cstar):
    fair = {"protocol": "fair", "search": {"seed": 1000, "lr": [0.1, 0.2]}}
    for seed in range(3):
        nets = ("matrix", 32, 0.7, 500), ("diagonal", 32, 0.6, 100), ("diagonal", 128, 0.8, 520)
        for net, width, score, size in nets:
            own = {"algebra": {"name": net, "field": "real"}, "metrics": {"parameters": size}}
            store(cstar.runs, score, seed=seed, **fair, **own, width=width)
    cstar.report("claims")
    rows = [row for row in sheet(cstar.runs / "reports/claims.csv") if row["Difference"]]
    assert [(row["table"], row["Where"], row["Verdict"]) for row in rows] == [
        ("Interaction helps at equal width", "MNIST, width 32, d = 5", "holds"),
        (
            "It helps at equal parameter counts",
            "Table 1's MNIST, width 32 against 128, d = 5",
            "reversed",
        ),
    ]
    cstar.report("table1")
    rows = sheet(cstar.runs / "reports/table1.csv")
    assert [(r["Net"], r["Width"], r["Paper's average, at width 128"]) for r in rows] == [
        ("Commutative", "32", "0.963"),
        ("Commutative", "128", "0.963"),
        ("Noncommutative", "32", "0.97"),
    ]
    assert [float(row["Average"]) for row in rows] == pytest.approx([0.6, 0.8, 0.7])


def test_a_control_is_set_beside_the_table1_runs_that_it_tests(cstar):
    separate = {"algebra": {"name": "diagonal"}}
    for seed in range(3):
        store(cstar.runs, 0.9, seed=seed, algebra={"name": "matrix"})
        store(cstar.runs, 0.7, seed=seed, **separate)
        store(cstar.runs, 0.8, seed=seed, **separate, experiment="controls", model="skips")
        store(cstar.runs, 0.1, seed=seed, **separate, submodels=10)
        store(cstar.runs, 0.2, seed=seed, **separate, lr=0.5)
    cstar.report("controls")
    assert sorted((r["Net"], r["Lead"]) for r in sheet(cstar.runs / "reports/controls.csv")) == [
        ("Commutative", "'+0.200 ± 0.000: holds"),
        ("Commutative, with skips", "'+0.100 ± 0.000: holds"),
        ("Noncommutative", ""),
    ]


def test_beside_a_wide_search_the_narrow_one_is_named(cstar):
    def titles(*searches):
        for search in searches:
            store(cstar.runs, 0.5, protocol="fair", search={"seed": 1000, "lr": [0.1]} | search)
        cstar.report("table1")
        return {row["table"].split("(")[1] for row in sheet(cstar.runs / "reports/table1.csv")}

    assert titles({}, {"dropout": [0.1]}) == {"protocol=fair)", "protocol=fair search.wide=false)"}
    assert len(titles({"dropout": [0.3]})) == 3


def test_faster_means_fewer_steps_to_the_weaker_final_score(cstar):
    for net, curve in (("diagonal", [5, 10, 20, 15]), ("matrix", [12, 16, 25, 30])):
        folder = store(cstar.runs, 0, experiment="image2d", algebra={"name": net})
        record = json.loads((folder / "result.json").read_bytes())
        record["metrics"]["psnr"] = curve[-1]
        record["details"]["submodels"][0]["empty"] = net == "diagonal"
        (folder / "result.json").write_text(json.dumps(record))
        points = [{"step": 100 * (i + 1), "psnr": psnr} for i, psnr in enumerate(curve)]
        (folder / "history.jsonl").write_text("\n".join(map(json.dumps, points)))
    cstar.report("claims")
    rows = [row for row in sheet(cstar.runs / "reports/claims.csv") if row["Difference"]]
    assert {row["table"]: row["Difference"] for row in rows} == {
        "Images are learned better": "15",
        "Images are learned faster": "100",
    }
    assert {row["Limits"] for row in rows} == {"an empty render decides it"}
