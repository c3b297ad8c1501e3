"""The example models, small and for a few steps."""

import runpy

import pytest
from support.paths import ROOT

EXAMPLES = ROOT / "examples"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [("quaternion_resnet", {"widths": (3, 4)}), ("hypercomplex_transformer", {"depth": 1})],
)
def test_an_example_is_short_and_learns(name, sizes):
    path = EXAMPLES / f"{name}.py"
    assert len(path.read_text("utf-8").splitlines()) < 80
    assert runpy.run_path(str(path))["main"](steps=60, **sizes) > 0.7  # Chance is 0.1.
