"""The sharing experiment: its shifts, its rivals and its report."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from support.commands import composed_run
from support.generated import labelled
from support.paths import ROOT

import cstar_experiments as cs
from cstar_experiments.cli import join
from cstar_experiments.data.generated.shifts import Shift
from cstar_experiments.errors import InputError
from cstar_experiments.records.record import finished_runs
from cstar_experiments.reports.experiments.sharing import sharing
from cstar_experiments.training.stepper import Stepper

SMALL = ("experiment=sharing", "scale=smoke", "dataset=mnist", "scored=200", "images=40")
X, Y = labelled(200, split=1)


@pytest.mark.slow
def test_each_sub_model_trains_and_is_scored_under_its_own_turn(shared_run, cstar):
    record = shared_run(*SMALL, "width=16", "submodels=8")
    net = cs.load(record)
    own = [(net.predict(np.rot90(X, j, (1, 2)), submodel=j) == Y).mean() for j in range(8)]
    assert own == pytest.approx([one["accuracy"] for one in record.details["submodels"]])
    assert record.metrics["average"] == pytest.approx(np.mean(own))
    assert record.metrics["worst_tenth"] == pytest.approx(min(own)) and min(own) > 0.7
    with pytest.raises(InputError, match="choose a submodel"):
        net.predict(X)

    turned = np.rot90(X, 3, (1, 2))
    for number, (picture, label) in enumerate(zip(turned[:10], Y, strict=False)):
        Path(f"few/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(f"few/{label}/{number}.png")
    np.savez("few.npz", x=turned[:10], y=Y[:10])
    shutil.copytree(record.folder, "run")
    for name in ("few", "few.npz"):
        join.main(["run", name, "--name", name])
        assert (cs.load(f"run/joined/{name}.npz").predict(turned) == Y).mean() > 0.8


def test_fine_tuning_learns_the_labels_that_one_net_cannot(shared_run):
    keys = "shift=labels", "coupling=fedavg_tuned", "coupling.local_steps=2", "lr=0.03"
    record = shared_run(*SMALL, *keys)
    truth = Shift("labels", 4, (), 10).labels(np.tile(Y, (4, 1)))
    right = cs.load(record).outputs(X).argmax(-1) == truth
    assert record.metrics["average"] == pytest.approx(right.mean()) and right.mean() > 0.7
    assert record.history()[-1]["val_average"] < 0.5


def test_one_round_of_one_step_is_the_pooled_nets_step():
    keys = *SMALL, "lr=0.125", "depth=3", "optimizer=sgd"
    with jax.enable_x64(True):
        runs = [
            composed_run(*keys, "coupling=fedavg", "coupling.local_steps=1"),
            composed_run(*keys, "algebra=real"),
        ]
        federated, pooled = (Stepper(run.task, training=run.training) for run in runs)

        def as_pooled(params):
            layers = params["params"].items()
            arrays = {f"size1_{n}_{k}": np.array(a).T for n, own in layers for k, a in own.items()}
            shapes = pooled.layout.params["params"]
            return {"params": {name: a.reshape(shapes[name].shape) for name, a in arrays.items()}}

        start = federated.start()
        before = as_pooled(start.params)
        wanted = pooled.advance(pooled.start(before), 1).params
        found = as_pooled(federated.advance(start, 1).params)
    for ours, theirs, initial in zip(*map(jax.tree.leaves, (found, wanted, before)), strict=True):
        assert np.abs(ours - initial).max() > 1e-5 and theirs.dtype == np.float64
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)


def test_the_control_keeps_only_the_first_sub_models_labels():
    true, shuffled = (
        composed_run(*SMALL, f"partition={name}").task.data() for name in ("disjoint", "shuffled")
    )
    np.testing.assert_array_equal(true[0], shuffled[0])
    same = (true[1] == shuffled[1]).reshape(4, -1).mean(1)
    assert same[0] == 1 and same[1:].max() < 0.4


def test_each_rival_is_at_least_as_large_as_the_hubs():
    def size(*keys):
        task = composed_run(
            "experiment=sharing", "submodels=4", "images=20", "val_size=10", *keys
        ).task
        return sum(a.size for a in jax.tree.leaves(jax.eval_shape(task.init, jax.random.key(0))))

    hubs = size() + 3 * 4 * (100 - 4)
    assert hubs == 221_400 <= min(map(size, ("algebra=real", "coupling=trunk", "coupling=fedavg")))


def test_the_report_gives_the_published_runs_their_own_cells():
    folder = ROOT / "results/records/sharing"
    records = [record for record in finished_runs(folder) if not record.trial]
    means, _, verdicts, *_, control = sharing(records)

    def scores(arm, partition="disjoint"):
        wanted = {"dataset": "kmnist", "shift": "turns", "submodels": 100, "partition": partition}
        own = [r for r in records if wanted.items() <= r.settings.items()]
        own = [r for r in own if r.settings.get("coupling", r.settings["algebra"]) == arm]
        return np.array([r.metrics["average"] for r in sorted(own, key=lambda r: r.config["seed"])])

    def entry(table, column):
        row = next(row for row in table.rows if row[:3] == ["Kuzushiji-MNIST", "turns", 100])
        return row[table.headers.index(column)]

    assert entry(means, "FedAvg, fine-tuned").value == pytest.approx(scores("fedavg_tuned").mean())
    gap = (scores("hub")[:3] - scores("diagonal")[:3]).mean()
    assert entry(verdicts, "Separate nets").startswith(f"{gap:+.3f}")
    assert control.rows[-1][5].value == pytest.approx(scores("hub", "shuffled").mean())


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("images=500", "images is 500, but must be from 10 to"),
        ("algebra=real width=9", "width has no effect"),
        ("coupling=hub algebra=diagonal", "keeps apart"),
        ("train_size=100", "train_size has no effect"),
    ],
)
def test_what_cannot_train_is_refused(cstar, typed, words):
    assert words in cstar.refused(*SMALL[:3], *typed.split())


@pytest.mark.slow
def test_arms_are_searched_trained_and_reported(cstar):
    records = cstar.train("-m", *SMALL, "coupling=hub,fedavg")
    assert sum(not record.trial for record in records) == 2
    printed = cstar.report("sharing")
    assert printed.count("Mean test accuracy") == 1 and printed.count("too few seeds") == 1
