"""The benchmark's bookkeeping. No test depends on a time."""

import pytest

import bench
from benchmarks.harness import Group, Measured, Row, Side, measure
from benchmarks.training import steps


def test_rows_have_names_of_their_own():
    names = [row.name for row in bench.all_rows()]
    assert len(set(names)) == len(names) > 10


@pytest.mark.slow
def test_both_sides_are_sampled_alike(monkeypatch):
    monkeypatch.setattr("benchmarks.harness.ROW_SECONDS", 0)
    side = steps("tiny", "experiment=table1", "scale=smoke")
    ours, theirs = measure(Row("tiny", "A step", side, side), peers="")
    assert len(ours.seconds) == len(theirs.seconds) == 3 and ours.peak_bytes > 1e7


def test_a_missed_target_is_marked():
    side = Side("baseline", print)
    samples = Measured(1, [1.0, 2.0, 1.0], 10**9), Measured(1, [4.0, 6.0, 5.0], 10**9)
    met, missed = bench.table([(Row("", "", side, side, t), *samples) for t in (4, 5)]).rows
    assert (met[4], met[5], missed[5]) == ("4.00 (3.00–5.00)", "4", "5, missed")


def test_a_group_is_shown_as_its_geometric_mean_and_its_worst_row():
    side, group = Side("baseline", print), Group("shapes", mean_target=1.5, worst_target=1.1)
    scores = [
        (Row("", work, side, side, group=group), Measured(1, [1.0], 0), Measured(1, [theirs], 0))
        for work, theirs in (("fast", 8.0), ("slow", 0.5))
    ]
    mean, worst = bench.table(scores).rows
    assert (mean[4], mean[5], worst[5]) == ("2.00 (0.50–8.00)", "1.5", "1.1, missed")
    assert worst[0].endswith("slow")
