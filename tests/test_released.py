"""What a release promised: its names, its runs' folders, and its results."""

import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest
from cells import TASKS, cell
from commands import composed_run

from cstar_experiments.records.identity import run_name
from cstar_experiments.records.record import read_record, run_folders

ROOT = Path(__file__).parents[1]
#: Each task's cell: its run hash, its last loss and its main score. If a change moves the numbers
#: on purpose, raise the task's `revision`, which moves the hash.
GOLDEN = {
    "Classification": ("a58d5701434a", 16.2, 0.14),
    "Sensitivity": ("4c628108fd2c", 0.5171, 0.1),
    "ConvolutionalClassification": ("492701abac58", 0.07651, 0.995),
    "Sharing": ("21b92ad34f4c", 9.103, 0.135),
    "PackedImages": ("3a67cebfda49", 0.1511, 1.0),
    "RotatedImages": ("9027a234bfb5", 1.91, 0.365),
    "DigitSums": ("cadfe8cb5fa5", 2.123, 0.28),
    "PictureFitting": ("16ce4f2887ad", 0.1403, 11.44),
    "SceneFitting": (None, 0.3461, 11.05),  # Its views' last bits depend on the ray caster.
    "TurnedDigits": ("891143f55560", 2.058, 0.11),
    "FunctionMaps": ("911b8ec228f4", 0.669, 0.862),
    "Universality": ("bff496713bd1", 0.7218, 0.8318),
}


@pytest.mark.parametrize("listing", sorted((ROOT / "tests/fixtures/released").iterdir()))
def test_released_names_and_arguments_are_kept(listing):
    """A line is `module:name`, then its arguments; those with a * are given by keyword."""
    for line in listing.read_text().splitlines():
        name, *arguments = line.split()
        thing = resolve_name(f"cstar_experiments.{name}")
        if arguments:
            now = inspect.signature(thing).parameters.values()
            ordered = [p.name for p in now if p.kind is not p.KEYWORD_ONLY and p.name != "self"]
            positional = [argument for argument in arguments if argument[0] != "*"]
            assert ordered[: len(positional)] == positional, line
            assert {argument.lstrip("*") for argument in arguments} <= {p.name for p in now}, line


def test_every_published_folder_name_follows_from_its_record():
    records = [read_record(folder) for folder in run_folders(ROOT / "results/records")]
    assert len(records) > 900
    for record in records:
        data, revision = record.provenance["data"], record.provenance["revision"]
        assert run_name(record.config, data, revision) == record.folder.name


@pytest.mark.parametrize("task", TASKS)
def test_every_task_gives_its_golden_result(shared_run, task):
    record = shared_run(*cell(task))
    digest, loss, score = GOLDEN[task]
    assert record.folder.name.endswith(digest or "")
    assert record.metrics["loss"] == pytest.approx(loss, rel=2e-3)
    assert next(iter(record.metrics.values())) == pytest.approx(score, rel=2e-3)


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
