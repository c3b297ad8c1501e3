"""The tutorial and the guides' examples run as they are written, but for fewer steps."""

import re
import shlex

import pytest
from support.paths import ROOT

import cstar_experiments as cs
from cstar_experiments.cli import data

SHORT = "steps=20", "curve_points=2"


def blocks(page):
    return re.findall(r"(?s)```(py|sh)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"))


def test_the_contents_list_every_page():
    contents = (ROOT / "docs/README.md").read_text("utf-8")
    pages = {page.name for page in ROOT.glob("docs/*.md")} - {"README.md"}
    assert set(re.findall(r"\]\((.+?)\)", contents)) == pages


@pytest.mark.slow
def test_the_tutorial(cstar):
    commands = {
        "cstar-data": lambda *words: data.main(words),
        "cstar-train": lambda *words: cstar.train(*words, *SHORT),
        "cstar-report": cstar.report,
    }
    for kind, code in blocks("tutorial"):
        if kind == "py":
            exec(code, {})
            continue
        for name, *words in map(shlex.split, code.splitlines()):
            commands[name](*words)
    assert cstar.output().splitlines()[-1] == "[0 0 1 1 2]"


@pytest.mark.slow
def test_the_guide_to_functions(cstar, monkeypatch):
    run, names = cs.run, {}
    monkeypatch.setattr(cs, "run", lambda *keys: run(*keys, *SHORT, "wandb.mode=disabled"))
    exec(blocks("operators")[0][1], names)
    assert names["whole"].shape == (20, 24, 24) and names["at_two_points"].shape == (20, 2)
