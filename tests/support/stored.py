"""The run that the first release stored, and its command."""

from support.fixtures import evaluate_raw as evaluate_raw
from support.paths import FIXTURES

FIXTURE = FIXTURES / "format1"
RUN = ("submodels=2", "width=3", "depth=2", "steps=40", "curve_points=4", "dataset.resolution=3")
