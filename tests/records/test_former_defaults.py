"""Runs of a user's own code that were stored before the layers' defaults were corrected.

`fixtures/former_defaults` holds the code, the runs that commit 3eb61c5 made of `RUNS`, and what
they answered then.
"""

import json

import jax
import numpy as np
import pytest
from support.commands import composed_run
from support.paths import FIXTURES

import cstar_experiments as cs
from cstar_experiments.algebras import CyclicGroup
from cstar_experiments.errors import InputError
from cstar_experiments.nets import AlgebraDense

FIXTURE = FIXTURES / "former_defaults"
PACE = "steps=8 curve_points=1 lr=0.1"
RUNS = {
    "norm": "experiment=algebras dataset=digits model=normalised",
    "sets": "experiment=algebras dataset=digits model=sets",
    "unbiased": "experiment=fit model=unbiased",
    "pooled": "experiment=fit model=pooled",
    "explicit": "experiment=fit model=explicit",
    "function": "experiment=fit model=explicit task=group_models.FitFunction",
    "nnx": "experiment=fit model=explicit task=group_models.FitNnx",
}


@pytest.fixture(autouse=True)
def users_code(monkeypatch):
    monkeypatch.syspath_prepend(FIXTURE)


def overrides(name):
    return *f"{RUNS[name]} {PACE}".split(), f"--config-dir={FIXTURE / 'conf'}"


def stored(name):
    (folder,) = (FIXTURE / "stored" / name).iterdir()
    return folder


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_answers_as_it_did(name):
    expected = np.load(FIXTURE / "expected.npz")
    found = cs.load(stored(name)).scores(expected["x"])
    np.testing.assert_allclose(found, expected[name], atol=1e-4)


@pytest.mark.parametrize("name", ["norm", "sets", "unbiased", "function", "nnx"])
def test_a_run_that_relies_on_a_corrected_default_has_a_new_hash(name):
    run, record = (
        composed_run(*overrides(name)),
        json.loads((stored(name) / "result.json").read_text()),
    )
    assert run.revision > record["provenance"]["revision"]
    assert run.folder.name != stored(name).name


def test_a_run_that_relies_on_none_keeps_its_hash():
    assert composed_run(*overrides("explicit")).folder.name == stored("explicit").name


def test_lopsided_pooling_is_not_trained_again():
    with pytest.raises(InputError, match="would not be equivariant"):
        composed_run(*overrides("pooled"))


def test_a_new_run_loads_with_the_corrected_defaults(shared_run):
    record = shared_run(*overrides("function"))
    net = cs.load(record.folder)
    x, y = net.task.data()
    assert ((net.scores(x) - y) ** 2).mean() == pytest.approx(record.metrics["mse"], rel=1e-4)


def test_loading_leaves_the_defaults_of_other_layers_alone():
    cs.load(stored("sets"))
    layer = AlgebraDense(CyclicGroup(4), 3)
    shapes = jax.eval_shape(layer.init, jax.random.key(0), np.ones((2, 4)))
    assert shapes["params"]["bias"].shape == (3,)
