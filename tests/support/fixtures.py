"""Fixtures for a user's code, and for the code that the manual shows."""

import re
import sys
from pathlib import Path

import pytest

from support.own_code import MINE
from support.paths import ROOT


@pytest.fixture
def own(cstar, monkeypatch):
    """Writes files into the test's folder, and forgets their modules afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(**files):
        for name, text in files.items():
            path = Path(f"conf/{name.replace('__', '/')}.yaml" if "__" in name else f"{name}.py")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    write(mine=MINE, choices="NAME = 'tanh'")
    yield write
    for name, module in list(sys.modules.items()):
        if str(cstar.runs.parent) in str(vars(module).get("__file__")):
            del sys.modules[name]


@pytest.fixture(scope="module")
def evaluate_raw():
    names = {}
    page = (ROOT / "docs/formats.md").read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], names)
    return names["evaluate_raw"]


@pytest.fixture(scope="module")
def evaluate():
    names = {}
    page = (ROOT / "docs/formats.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names["evaluate"]
