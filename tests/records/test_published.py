"""The published runs' commands still lead to the published runs."""

import json

import pytest
from support.commands import composed_config
from support.paths import ROOT

from cstar_experiments.records.identity import run_name
from cstar_experiments.records.record import finished_runs

RECORDS = ROOT / "results/records"
GROUPS = ("experiment", "protocol", "scale", "dataset", "algebra", "model")
#: The keys that the published commands and their grids set. The config files give all others.
TYPED = {
    "algebras": "wide_as",
    "controls": "partition train_size submodels width",
    "darcy": "dataset.points dataset.hidden dataset.hidden_in fill epochs",
    "convolutional": "submodels",
    "functions": "algebra.terms",
    "image2d": "steps width",
    "nbody": "steps train_size rotate own_scalars huber_delta weight_decay",
    "sensitivity": "power draw bias gain",
    "set_sizes": "set_size lr",
    "sets": "algebra.order set_size steps curve_points batch_size",
    "sharing": "shift partition submodels",
    "table1": "submodels width",
    "table4": "train_size lr",
    "universality": "width",
}


@pytest.fixture(scope="module")
def published():
    return finished_runs(RECORDS)


def choices(record):
    groups = [f"{group}={record.settings[group]}" for group in GROUPS if group in record.settings]
    if coupling := record.config.get("coupling"):
        tuned = "_tuned" if coupling.get("fine_tuning") else ""
        groups.append(f"coupling={coupling['name'].removesuffix('_tuned')}{tuned}")
    return tuple(groups)


def command(record):
    """A search's winner also gets the values that the search chose."""
    keys = [
        "seed",
        "search.init",
        *TYPED.get(record.config["experiment"], "").split(),
        *record.searched,
    ]
    values = {key: record.settings[key] for key in keys if key in record.settings}
    typed = [f"{key}={json.dumps(value)}" for key, value in values.items()]
    return [*choices(record), *typed, f"tuned=[{','.join(record.searched)}]"]


def name_of(record, config):
    return run_name(config, record.provenance["data"], record.provenance["revision"])


def test_every_published_name_follows_from_its_record(published):
    assert len(published) > 2000
    for record in published:
        assert name_of(record, record.config) == record.folder.name


@pytest.mark.parametrize("groups", [3, pytest.param(None, marks=pytest.mark.slow)])
def test_the_config_files_compose_to_the_published_names(published, groups):
    """One run for each experiment, protocol and scale; or for each choice of all groups."""
    # The settings on a table follow its size, and the heart disease data is not at hand.
    published = [record for record in published if record.config["experiment"] != "heart"]
    runs = {choices(record)[:groups]: record for record in published if not record.trial}
    assert len(runs) > 25
    for record in runs.values():
        assert name_of(record, composed_config(*command(record))) == record.folder.name
