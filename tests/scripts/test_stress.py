"""Short versions of `make soak` and `make fuzz`."""

import subprocess
import sys

import pytest
from support.paths import ROOT

pytestmark = pytest.mark.slow
SCRIPTS = ROOT / "scripts"


def script(name, *arguments):
    done = subprocess.run(
        [sys.executable, SCRIPTS / name, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_killed_commands_end_as_unbroken_ones_do():
    assert "\n4 kills. " in script("soak.py", "--kills=4", "--jobs=1", "--minutes=10")


def test_damaged_files_are_read_or_refused():
    assert script("fuzz.py", "--cases=300").count(" refused, 0 faults") == 4
