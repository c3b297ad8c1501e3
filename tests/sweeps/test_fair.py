"""The fair protocol: the search, the best validation point, and the arms that it adds."""

import math
import re
from typing import NamedTuple

import jax
import numpy as np
import pytest
from support.cells import cell
from support.commands import composed_run
from support.paths import ROOT

from cstar_experiments.algebras import Diagonal
from cstar_experiments.errors import InputError
from cstar_experiments.nets.skip_mlp import SkipMLP
from cstar_experiments.records.metrics import Metric
from cstar_experiments.records.weights import load_weights
from cstar_experiments.settings import Search
from cstar_experiments.sweeps.search import next_trials

SEARCH = Search(seed=1000, init=["standard", "calibrated"], lr=[1e-4, 3e-4, 1e-3, 3e-3])
FAIR = ("experiment=table1", "scale=smoke", "protocol=fair")
ARM = ("-m", *FAIR, "dataset=mnist", "submodels=5", "algebra=diagonal")
NARROW = (*ARM, "search.wide=false")
#: Those that need no file of a user's.
EXPERIMENTS = sorted(
    {path.stem for path in (ROOT / "conf/experiment").iterdir()} - {"heart", "sharing_table"}
)


class Choice(NamedTuple):
    init: str | None = None
    lr: float | None = None


def searched(score, keys=("init", "lr"), better="higher"):
    scores = {}
    while True:
        missing, winner = next_trials(SEARCH, keys, scores, Metric("val", better))
        if not missing:
            rates = {trial.settings().get("lr") for trial in scores}
            return winner and Choice(**winner.settings()), sorted(rates)
        scores |= {trial: score(Choice(**trial.settings())) for trial in missing}


@pytest.mark.parametrize(
    ("peak", "best", "further"),
    [
        (1e-3, 1e-3, []),
        (3e-3, 3e-3, [1e-2]),
        (1e-2, 1e-2, [1e-2, 3e-2]),
        (1.0, 3e-2, [1e-2, 3e-2]),
        (1e-4, 1e-4, [3e-5]),
        (1e-9, 1e-5, [3e-5, 1e-5]),
    ],
)
def test_the_search_goes_past_an_edge_that_wins(peak, best, further):
    winner, rates = searched(lambda c: (c.init == "calibrated") - abs(math.log(c.lr / peak)))
    assert winner == Choice("calibrated", best)
    assert rates == sorted([*SEARCH.lr, *further])


def test_ties_errors_divergence_and_fixed_keys():
    assert searched(lambda c: 0.1) == (Choice("standard", 3e-4), SEARCH.lr)
    assert searched(lambda c: abs(c.lr - 1e-3), ["lr"], "lower")[0] == Choice(None, 1e-3)
    assert searched(lambda c: math.nan if c.lr > 1e-3 else c.lr)[0].lr == 1e-3
    assert searched(lambda c: math.nan)[0] is None
    assert searched(lambda c: len(c.init), ["init"]) == (Choice("calibrated", None), [None])


@pytest.mark.slow
def test_the_winner_of_the_trials_runs_on_fresh_seeds(cstar):
    records = cstar.train(*NARROW, "seed=0,1")
    assert cstar.output().startswith("10 of 10 trials and runs to do")
    trials, winners = ([r for r in records if r.trial is kind] for kind in (True, False))
    assert {r.config["seed"] for r in trials} == {1000} and len(trials) in (8, 10, 12)
    best = max(r.metrics["val_average"] for r in trials)
    tops = [(r.config["init"], r.config["lr"]) for r in trials if r.metrics["val_average"] == best]
    assert [r.config["seed"] for r in winners] == [0, 1]
    assert all((r.config["init"], r.config["lr"]) in tops for r in winners)

    cstar.train(*NARROW, "seed=0,1,2")
    assert cstar.output().startswith(f"1 of {len(records) + 1} trials and runs to do")
    table = cstar.report("table1")
    assert table.count("average and ensemble test accuracy (scale=smoke protocol=fair)") == 1
    assert table.count("(n=3)") == 2 and "(n=1)" not in table and "Fair protocol" in table
    config = winners[0].config
    assert re.search(rf"{config['init']} +{config['lr']:g} .* yes\n", cstar.report("search"))


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_diverging_trial_only_loses_under_any_launcher(cstar, launcher):
    search = "init=standard", "search.lr=[1e-9,1e-2,1e30]", "seed=0"
    process = cstar.start(*NARROW, *search, f"hydra/launcher={launcher}")
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, output
    (winner,) = [record for record in cstar.records() if not record.trial]
    assert (winner.config["lr"], winner.searched) == (1e-2, ["lr"])
    cstar.train(*NARROW, *search)
    assert cstar.output().startswith("0 of 4 ")


@pytest.mark.slow
def test_a_search_that_every_trial_loses(cstar):
    message = cstar.fails(cstar.train, *ARM, "init=standard", "search.lr=[1e30,1e31]")
    assert "Every trial diverged" in message and cstar.records() == []


def test_the_best_validation_point_is_scored_and_kept(cstar):
    keys = *FAIR, "init=standard", "lr=0.3", "algebra=diagonal"
    (best,) = cstar.train(*keys, "steps=40", "curve_points=40")
    scores = [point["val_average"] for point in best.history()]
    step = best.details["best_step"]
    assert step == 1 + np.argmax(scores) < 40
    records = cstar.train(*keys, f"steps={step}", "keep_best=false")
    (stopped,) = [record for record in records if record.folder != best.folder]
    for metric in ("average", "ensemble", "val_average"):
        assert best.metrics[metric] == stopped.metrics[metric]
    np.testing.assert_equal(load_weights(best.folder), load_weights(stopped.folder))


@pytest.fixture(scope="module")
def two_classes(tmp_path_factory):
    """So many that the held-out ones alternate, as the test split's do."""
    path, y = tmp_path_factory.mktemp("sets") / "two.npz", np.arange(20_001) % 2
    x = np.random.default_rng(0).integers(0, 256, (20_001, 2, 2), np.uint8)
    np.savez(path, x_train=x, y_train=y, x_test=x[:2000], y_test=y[:2000])
    return "dataset=custom", f"dataset.path={path}", "val_size=2000", "test_size=null"


@pytest.mark.parametrize("name", ["Classification", "PackedImages", "TurnedDigits"])
def test_a_curve_scores_the_classes_in_proportion_and_on_the_right_split(
    two_classes, monkeypatch, name
):
    task, seen = composed_run(*cell(name, *two_classes)).task, []

    def first_class(net, items, chunk):
        seen.append(items)
        return np.tile([1.0, 0.0], (len(items), 5, 1))

    monkeypatch.setattr("cstar_experiments.tasks.parts.labelled.in_chunks", first_class)
    params = jax.tree.map(
        lambda leaf: np.zeros(leaf.shape, np.float32), jax.eval_shape(task.init, jax.random.key(0))
    )
    point = task.curve_point(params, task.data())
    main = task.validation_metrics[0]
    assert (point[main], point[main.removeprefix("val_")]) == pytest.approx((0.5, 0.5), abs=0.002)
    tests, held, trained = seen[0], seen[-1], task.batches(0, 2 * task.steps)
    assert tests.min() >= 20_001 > held.max() and not np.isin(held, trained).any()


def test_only_runs_that_chose_by_a_sample_have_a_new_revision(two_classes):
    def revision(*keys):
        return composed_run(*cell("Classification", *two_classes, *keys)).revision

    assert revision("keep_best=true") == 2
    assert revision() == revision("keep_best=true", "val_size=1000") == 1


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_every_experiment_can_choose_without_its_test_data(experiment):
    data = {"figure7": "photos", "shared_pictures": "photos", "table5": "simple_chairs"}.get(
        experiment
    )
    chosen = f"experiment={experiment}", "protocol=fair", "scale=smoke"
    task = composed_run(*chosen, *[f"dataset={data}"] * bool(data)).task
    fit = experiment in ("image2d", "figure7", "shared_pictures")
    assert task.validation_metrics[0].startswith("psnr" if fit else "val_")


def test_training_takes_the_papers_length_or_2000_steps():
    def steps(*overrides):
        return composed_run("protocol=fair", *overrides).task.steps

    assert (steps(), steps("epochs=1000"), steps("steps=5")) == (2000, 7000, 5)


def test_validation_views_are_not_trained_on(cstar):
    chairs = "experiment=table5", "scale=smoke", "dataset=simple_chairs", "submodels=1"
    whole, fair = (composed_run(*chairs, f"protocol={p}").task for p in ("paper", "fair"))
    views = whole.parts.data.scenes[0].train.poses
    np.testing.assert_array_equal(fair.data().poses, views[:-5])
    np.testing.assert_array_equal(fair.parts.data.val[0].poses, views[-5:])
    (record,) = cstar.train(*chairs, "protocol=fair")
    assert record.metrics["val_psnr"] == max(point["val_psnr"] for point in record.history())


def test_the_pooled_mlp_sees_the_batches_of_all_submodels(cstar):
    keys = "experiment=table3", "scale=smoke", "init=standard", "lr=1e-3", "width=16", "steps=300"
    apart, pooled = (composed_run(*keys, f"algebra={net}").task for net in ("diagonal", "real"))
    np.testing.assert_array_equal(pooled.batches(0, 3), apart.batches(0, 3).reshape(3, 3, -1))
    (record,) = cstar.train(*keys, "algebra=real")
    assert record.metrics["parameters"] == 3 * (785 * 16 + 17 * 10)
    assert record.metrics["average"] == record.metrics["ensemble"] > 0.9
    assert "Pooled MLP" in cstar.report("table3")


@pytest.mark.slow
def test_shuffled_partners_leave_one_submodel_with_true_labels(cstar):
    keys = "experiment=controls", "scale=smoke", "partition=shuffled", "submodels=4"
    task = composed_run(*keys).task
    data = task.parts.data
    truth, given = data.splits.labels[data.subsets], task.data()[1][data.subsets]
    assert (given[0] == truth[0]).all() and (given[1:] == truth[1:]).mean() < 0.2
    np.testing.assert_array_equal(np.sort(given), np.sort(truth))
    records = cstar.train("-m", *keys, "init=standard", "lr=1e-2")
    assert len(records) == 2
    for record in records:
        first = record.details["submodels"][0]["accuracy"]
        assert record.metrics["average"] == record.metrics["ensemble"] == first
    ours, theirs = sorted(records, key=lambda record: record.settings["algebra"] != "matrix")
    lead = re.escape(f"{ours.metrics['average'] - theirs.metrics['average']:+z.3f}")
    assert re.search(rf"Shuffled labels +Commutative .* {lead}", cstar.report("controls"))


def test_each_layer_of_the_skip_control_reads_all_before_it():
    net = SkipMLP(Diagonal(2), (7, 5, 4, 3), activation=np.tanh)
    x = np.random.default_rng(0).normal(size=(2, 6, 7)).astype(np.float32)
    params = jax.tree.map(lambda leaf: leaf + 0.1, net.init(jax.random.key(0), method="layers"))
    found = net.apply(params, x).diagonal
    for j, read in enumerate(x):
        for depth, outputs in enumerate((5, 4, 3)):
            kernel, bias = (
                params["params"][f"size1_layer{depth}_{k}"][j] for k in ("kernel", "bias")
            )
            z = read @ kernel.reshape(outputs, -1).T + bias.ravel()
            read = np.hstack([read, np.tanh(z)])
        np.testing.assert_allclose(found[j], z, atol=1e-5)
    with pytest.raises(InputError, match="Pass algebra=diagonal"):
        composed_run("model=skips")


def test_equinoxs_default_is_one_run_whatever_the_gain():
    keys = "experiment=sensitivity", "scale=smoke", "draw=equinox"
    run = composed_run(*keys)
    params = jax.jit(run.task.init)(jax.random.key(0))["params"]
    for name, value in params.items():
        inputs = 784 if "layer0" in name else 128
        assert abs(value).max() * inputs**0.5 == pytest.approx(0.98, abs=0.021)
        assert value.var() == pytest.approx(1 / (3 * inputs), rel=0.2)
    assert composed_run(*keys, "gain=1", "power=1").folder == run.folder


@pytest.mark.slow
def test_the_sensitivity_studys_weights_and_bias(cstar):
    keys = "experiment=sensitivity", "scale=smoke"
    once, repeated = (
        composed_run(*keys, "gain=3", "power=1", f"bias={bias}").task
        for bias in ("once", "per_input")
    )
    params = once.init(jax.random.key(0))["params"]
    assert params["size1_layer0_kernel"].var() == pytest.approx(3 / (784 * 20), rel=0.01)
    x = np.ones((20, 3, 784), np.float32)

    def outputs(task, first, second):
        biases = {"size1_layer0_bias": first, "size1_layer1_bias": second}
        moved = {name: value + biases.get(name, 0) for name, value in params.items()}
        return jax.jit(task.net.apply)({"params": moved}, x).diagonal

    np.testing.assert_allclose(outputs(repeated, 1, 2), outputs(once, 784, 2 * 128), rtol=1e-5)
    cstar.train("-m", *keys, "power=0")
    shown = cstar.report("sensitivity")
    assert re.search(r"Per input +0 +4 +0\.\d+ \(n=1\)\nPer input +Equinox's default +0\.", shown)


def test_the_map_of_interaction(cstar):
    (record,) = cstar.train("experiment=table3", "scale=smoke", "algebra=block_diagonal")
    strengths = np.array(record.details["interaction"])
    np.testing.assert_array_equal(strengths > 0, np.kron(np.eye(3), np.ones((5, 5))))
    kernel = load_weights(record.folder)["params"]["size5_layer1_kernel"]
    assert strengths[6, 8] == pytest.approx(np.sqrt((kernel[1, 1, :, 3] ** 2).mean()), abs=1e-6)
    cstar.report("figure1")
    assert (cstar.runs / "reports/figure1.png").exists()
