"""What a release promised: its names, its runs' folders, and its results."""

import inspect
from pkgutil import resolve_name

import pytest
from support.cells import TASKS, cell
from support.commands import composed_run
from support.paths import ROOT

#: Each task's cell: its run hash and its last loss. If a change moves the numbers on purpose, raise
#: the task's `revision`, which moves the hash.
GOLDEN = {
    "Classification": ("a58d5701434a", 16.2),
    "Sensitivity": ("4c628108fd2c", 0.5171),
    "ConvolutionalClassification": ("492701abac58", 0.07651),
    "Sharing": ("21b92ad34f4c", 9.103),
    "PackedImages": ("3a67cebfda49", 0.1511),
    "RotatedImages": ("9027a234bfb5", 1.91),
    "DigitSums": ("cadfe8cb5fa5", 2.123),
    "PictureFitting": ("16ce4f2887ad", 0.1403),
    "SceneFitting": (None, 0.3461),  # Its views' last bits depend on the ray caster.
    "TurnedDigits": ("891143f55560", 2.058),
    "FunctionMaps": ("911b8ec228f4", 0.669),
    "Universality": ("bff496713bd1", 0.7218),
    "Sets": ("869ba7210026", 1.048),
    "NBody": ("316002a82fe5", 0.1093),
}
#: What each cell needs in order to learn, and its main score then. Chance is an accuracy of 0.1, or
#: 0.19 for the sums; an error of 1, or 0.25 for the particles; and a PSNR of about 11.
LEARNT = {
    "Classification": ("init=standard steps=200", 0.926),
    "Sensitivity": ("power=0 gain=1 width=8 steps=300 lr=1e-3", 0.555),
    "ConvolutionalClassification": ("", 0.995),
    "Sharing": ("steps=200 shift=none width=8", 1.0),
    "PackedImages": ("", 1.0),
    "RotatedImages": ("steps=150", 1.0),
    "DigitSums": (
        "steps=1500 lr=3e-3 cnn_steps=40 train_size=2000 depth=3 width=16 set_size=2 "
        "constant_bias=true",
        1.0,
    ),
    "PictureFitting": ("steps=200 init=standard", 25.93),
    "SceneFitting": ("steps=200 init=standard", 17.48),
    "TurnedDigits": ("steps=300 submodels=7 width=32", 0.977),
    "FunctionMaps": ("steps=300", 0.3785),
    "Universality": ("steps=600", 0.3246),
    "Sets": ("steps=400 train_size=2000 width=8", 0.3674),
    "NBody": ("steps=400 train_size=300 width=4", 0.0123),
}


@pytest.mark.parametrize("listing", sorted((ROOT / "tests/fixtures/released").iterdir()))
def test_released_names_and_arguments_are_kept(listing):
    """A line is `module:name`, then its arguments; those with a * are given by keyword."""
    for line in listing.read_text().splitlines():
        name, *arguments = line.split()
        thing = resolve_name(name)
        if arguments:
            now = inspect.signature(thing).parameters.values()
            ordered = [p.name for p in now if p.kind is not p.KEYWORD_ONLY and p.name != "self"]
            positional = [argument for argument in arguments if argument[0] != "*"]
            assert ordered[: len(positional)] == positional, line
            assert {argument.lstrip("*") for argument in arguments} <= {p.name for p in now}, line


@pytest.mark.parametrize("task", TASKS)
def test_every_task_gives_its_golden_hash_and_loss(shared_run, task):
    record = shared_run(*cell(task))
    digest, loss = GOLDEN[task]
    assert record.folder.name.endswith(digest or "")
    assert record.metrics["loss"] == pytest.approx(loss, rel=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_every_task_learns_to_its_golden_score(shared_run, task):
    """The tolerance allows for another machine's rounding, which grows over many steps."""
    overrides, score = LEARNT[task]
    record = shared_run(*cell(task, *overrides.split()))
    assert next(iter(record.metrics.values())) == pytest.approx(score, rel=0.04)


@pytest.mark.parametrize(
    ("task", "digest"),
    [
        ("Classification", "f6414b88603b"),
        ("ConvolutionalClassification", "8d654cbe08f2"),
        ("PackedImages", "37c3ed4e055c"),
        ("RotatedImages", "ecbca85ed109"),
    ],
)
def test_a_cell_that_scores_its_whole_test_split_has_its_released_hash(task, digest):
    assert composed_run(*cell(task, "test_size=null")).folder.name.endswith(digest)
