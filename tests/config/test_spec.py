"""The config is resolved once, and knows what was typed."""

import copy
from dataclasses import FrozenInstanceError

import pytest
from omegaconf.errors import ReadonlyConfigError
from support.patients import RUNS, written

from cstar_experiments.config.compose import compose
from cstar_experiments.config.runs import build_run
from cstar_experiments.config.spec import resolve


def test_the_data_fills_in_the_spec_and_leaves_the_config_as_it_was(tmp_path):
    composed = compose(*RUNS["groups"].split(), written(tmp_path / "data"), "seed=3")
    before = copy.deepcopy(composed.raw)
    spec = resolve(composed)
    groups = build_run(spec).task.parts.model.description.groups
    assert spec.settings.submodels == spec.settings.algebra.size == len(groups) != 5
    assert composed.raw == before and composed.config.submodels == 5
    assert "seed" in spec.typed and "submodels" not in spec.typed


def test_neither_the_config_nor_the_spec_can_be_changed():
    composed = compose()
    with pytest.raises(ReadonlyConfigError):
        composed.config.dataset.name = "other"
    with pytest.raises(FrozenInstanceError):
        resolve(composed).settings.lr = 1.0


@pytest.mark.parametrize("group", ["optimizer: sgd", "coupling: hub"])
def test_a_groups_choice_as_a_plain_value_is_explained(own, cstar, group):
    own(experiment__mine=f"# @package _global_\n{group}")
    assert f"`- override /{group}`" in cstar.refused("--config-dir=conf", "experiment=mine")
