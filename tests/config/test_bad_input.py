"""What `cstar-train` says about a wrong command, before it trains or stores anything."""

import re

import pytest

TINY = ("experiment=table1", "scale=smoke")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("widht=3", r"Unknown key 'widht'. Did you mean 'width'\? Valid choices: .*batch_size"),
        ("+widht=3", r"Unknown key 'widht'. Did you mean 'width'"),
        ("wandb.mod=online", r"Did you mean 'wandb.mode'"),
        ("algebra=matirx", r"Unknown algebra 'matirx'. Did you mean 'matrix'\?.*diagonal"),
        ("dataset=minst", r"Did you mean 'mnist'"),
        ("experiment=tabel1", r"Did you mean 'table1'"),
        ("scale=tiny", r"Valid choices: laptop, paper, smoke"),
        ("init=fancy", r"init is 'fancy', but should be 'standard' or 'calibrated'"),
        ("method=fourier", r"method is 'fourier', but should be .*'column'"),
        ("model=deepset_mlp", r"Valid choices: cstar"),
        ("width=0", r"width is 0, but should be greater"),
        ("width=wide", r"width is 'wide', but should be a valid integer"),
        ("width=true", r"width is True"),
        ("lr=nan", r"lr is nan"),
        ("lr=1e-3,1e-2", r"-m|multirun"),
        ("lr", r"Cannot read the argument lr"),
        ("algebra=symmetric_group", r"Sub-models need real diagonal"),
        ("algebra=block_diagonal blocks=[2,2]", r"blocks must sum to submodels"),
        ("algebra=diagonal blocks=[2,3]", r"blocks has no effect here"),
        ("submodels=61 train_size=null", r"61 sub-models, but class '0' of mnist has only 60"),
        ("train_size=601 submodels=61", r"61 sub-models"),
        ("train_size=900", r"train_size is 900, but must be from 50 to 600"),
        ("batch_size=81", r"only 80 training images per sub-model"),
        ("val_size=600", r"mnist has only 600 examples"),
        ("dataset.path=absent", r"There is no absent"),
        ("width=100000 depth=4", r"parameters and needs about [\d,.]+ GB of memory"),
        ("submodels=1000000000", r"sub-models|submodels|limit"),
        ("submodels=0", r"^Error: submodels must be"),
        ("experiment=algebras algebra=matrix submodels=0", r"^Error: submodels must be"),
        ("-m seed=range(0)", r"seed has no values"),
        ("experiment=algebras width=100000000000000000000", r"width is 1000"),
        ("experiment=algebras width=2000000000", r"GB of memory"),
        ("epochs=2000000000", r"epochs is 2000000000"),
        ("+nothing=1", r"Valid choices: (?!.*CSTAR)"),
        ("task=absent.Task", r"task is absent.Task, which cannot be imported"),
        ("task=os.path", r"not a subclass of Task"),
        ("devices=5000", r"devices"),
        ("objective=average", r"Only a validation metric"),
        ("objective=average val_size=50", r"Valid choices: val_average, val_ensemble"),
        ("val_size=1.5", r"a whole number, or a share below 1"),
        ("protocol=fair val_size=0", r"needs validation data"),
        ("trial=true", r"trial has no effect"),
        ("algebra=real partition=shuffled", r"no partners to shuffle"),
        ("-m protocol=fair seed=1000", r"the search's own"),
        ("-m protocol=fair search.lr=[]", r"search.lr is \[\], but"),
        ("-m protocol=fair search.lr=0.1", r"search.lr is 0.1, but should be a valid list"),
        ("-m protocol=fair keep_best=false val_size=0", r"A search needs validation data"),
        ("-m experiment=table1,table2", r"one experiment at a time"),
        ("-m dataset.path=somewhere", r"same data under the names"),
        ("-m width=4,0", r"width is 0"),
        ("-m lr=interval(0,1)", r"needs hydra/sweeper=optuna"),
        ("-m seed=range(1000000000)", r"limited to 100,000 runs"),
        ("-m hydra/launcher=jolbib", r"Did you mean 'joblib'"),
    ],
)
def test_a_wrong_command(cstar, arguments, message):
    typed = arguments.split()
    usual = [word for word in TINY if word.split("=")[0] + "=" not in arguments]
    error = cstar.refused(*usual, *typed).rpartition("\r")[2]  # After any progress bar
    assert re.search(message, error, re.DOTALL), error
    assert error.startswith("Error: ") and error.count("Error") == 1


def test_runs_dir_is_a_file(cstar):
    cstar.runs.with_name("notes").write_text("mine")
    assert "not a folder" in cstar.refused(*TINY, "runs_dir=notes")
    assert cstar.runs.with_name("notes").read_text() == "mine"


def test_a_diverging_run_is_marked_failed(cstar):
    assert "Try a lower lr" in cstar.fails(cstar.train, *TINY, "lr=1e30")
    assert cstar.records() == []
    assert re.search(r"failed +The loss became (nan|inf)", cstar.report("status"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dataset=null", "dataset cannot be null. Leave it out, or name one of its files: afhq"),
        ("-m algebra=matrix,null", "algebra cannot be null"),
        ("+coupling=NULL", "coupling cannot be null"),
        ("-m hydra/launcher=null", "hydra/launcher cannot be null"),
        ("-m hydra.sweeper=null", "hydra.sweeper cannot be null"),
        ("-m hydra/sweeper=optuna hydra.sweeper.max_failure_rate=null", "must be a number"),
        ("model=3", "takes the name of one of its files"),
    ],
)
def test_null_for_a_group_gets_one_line(cstar, arguments, message):
    (line,) = cstar.refused(*arguments.split()).splitlines()
    assert message in line
