"""The search in stages, over the schedule and the regularisers too."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from cstar_experiments.records.metrics import Metric
from cstar_experiments.settings import REGULARISERS, Search
from cstar_experiments.sweeps.search import Trial, next_trials, planned_divisors

SEARCH = Search(
    seed=1000,
    init=["standard", "calibrated"],
    lr=[1e-4, 3e-4, 1e-3, 3e-3],
    wide=True,
    schedule=("cosine",),
    input_dropout=(0.2, 0.5),
    dropout=(0.1, 0.3),
    weight_decay=(1e-5, 1e-4),
    penalty=(0.05, 5),
)
KEYS = ("init", "lr", *REGULARISERS)
SWEEP = ("-m", "protocol=fair", "steps=45", "width=8", "init=standard", "wandb.mode=disabled")


def searched(score, keys=KEYS, better="higher", search=SEARCH):
    scores = {}
    while True:
        missing, winner = next_trials(search, keys, scores, Metric("val", better))
        if not missing:
            return winner and winner.settings(), scores
        scores |= {trial: score(trial.settings(), trial.divisor) for trial in missing}


@pytest.mark.parametrize("better", ["higher", "lower"])
@pytest.mark.parametrize("lr", [1e-5, 1e-4, 5.5e-4, 1e-3, 3e-2])
def test_it_finds_the_best_value_of_every_key(lr, better):
    best = {"init": "calibrated", "schedule": "cosine", "input_dropout": 0.5, "penalty": 0.05}

    def score(settings, divisor):
        found = sum(1 if best.get(k) == v else -1 for k, v in settings.items() if k != "lr")
        return (found - abs(math.log(settings["lr"] / lr))) * (1 if better == "higher" else -1)

    assert searched(score, better=better)[0] == best | {"lr": lr}


@pytest.mark.parametrize("seed", range(20))
def test_every_net_gets_as_many_trials_whatever_their_scores(seed):
    rng = np.random.default_rng(seed)
    winner, scores = searched(lambda *_: rng.random())
    divisors = [trial.divisor for trial in scores]
    assert Counter(divisors) == {9: 10, 3: 14, 1: 2}
    assert divisors == planned_divisors(SEARCH, KEYS)
    middle, whole = (
        [t.settings() for t in sorted(scores, key=scores.get, reverse=True) if t.divisor == n]
        for n in (3, 1)
    )
    assert winner == whole[0] and whole in (middle[:2], middle[1::-1])


@pytest.mark.parametrize("regularised", [1e-5, 1e-2])
def test_it_follows_a_rate_that_a_regulariser_has_moved_far(regularised):
    def score(settings, divisor):
        dropped = settings.get("input_dropout") == 0.5
        return 10 * dropped - abs(math.log(settings["lr"] / (regularised if dropped else 3e-4)))

    assert searched(score)[0]["lr"] == regularised


def test_a_penalty_with_no_effect_takes_no_place_among_the_finalists():
    def score(settings, divisor):
        helps = settings.get("dropout", 0) * (1 if divisor == 1 else -1)
        return helps - abs(math.log(settings["lr"] / 3e-4))

    assert searched(score, ("lr", "dropout", "penalty"))[0] == {"lr": 3e-4, "dropout": 0.1}


def test_ties_divergence_and_fixed_keys():
    assert searched(lambda *_: 0.1)[0] == {"init": "standard", "lr": 3e-4}
    assert searched(lambda s, _: math.nan if s["lr"] > 1e-3 else s["lr"])[0]["lr"] == 1e-3
    assert searched(lambda _, divisor: math.nan if divisor == 1 else 1)[0] is None
    winner, scores = searched(lambda s, _: s.get("dropout", 0), ["dropout"])
    assert winner == {"dropout": 0.3} and len(scores) == 5
    scores = searched(lambda *_: 0, search=replace(SEARCH, lr=[0.1]))[1]
    assert {trial.settings()["lr"] for trial in scores} == {0.1}


def test_a_short_trial_keeps_its_warm_up_and_its_curve_in_proportion():
    assert Trial((), 3).length(900, 90, 60) == {
        "steps": 300,
        "warmup_steps": 30,
        "curve_points": 20,
    }
    assert Trial((), 9).length(9, 8, 40) == {"steps": 1, "warmup_steps": 0, "curve_points": 10}
    assert Trial((), 1).length(900, 90, 60) == {}


@pytest.mark.slow
def test_a_sweep_runs_the_stages_and_then_the_winner(cstar):
    few = "search.dropout=[0.1]", "search.weight_decay=[]", "search.schedule=[]", "penalty=0.5"
    keys = *SWEEP, *few, "search.input_dropout=[0.9]", "lr=1e-2", "algebra=diagonal", "depth=1"
    records = cstar.train(*keys, "seed=0")
    assert cstar.output().startswith("5 of 5 trials and runs to do")
    (winner,) = [record for record in records if not record.trial]
    trials = {(r.provenance["steps"], r.config["input_dropout"]): r for r in records if r.trial}
    assert sorted(trials) == [(15, 0), (15, 0.9), (45, 0), (45, 0.9)]
    assert trials[45, 0].metrics["val_average"] > trials[45, 0.9].metrics["val_average"]
    assert (winner.config["input_dropout"], winner.provenance["steps"]) == (0, 45)
    assert winner.searched == ["input_dropout", "dropout"]
    (chosen,) = [line.split() for line in cstar.report("search").splitlines() if "yes" in line]
    assert chosen[:2] == ["45", "0"]
    cstar.train(*keys, "seed=0,1")
    assert cstar.output().startswith("1 of 6 trials and runs to do")


def test_a_regulariser_that_a_file_sets_is_not_searched(cstar, tmp_path):
    folder = tmp_path / "own"
    for name, text in {
        "optimizer/decayed": "_target_: optax.adamw\nweight_decay: 0.1",
        "experiment/mine": "# @package _global_\ndefaults: [demo, _self_]\ndropout: 0.2",
    }.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / f"{name}.yaml").write_text(text)
    keys = *SWEEP, "lr=1e-2", "algebra=matrix", "seed=0", "dry_run=true", f"--config-dir={folder}"
    for own, count in (((), 14), (("optimizer=decayed", "experiment=mine"), 10)):
        cstar.train(*own, *keys)
        assert cstar.output().startswith(f"{count} of {count} trials and runs")
