"""Running the commands from a test, in its own folder."""

import os
import signal
import subprocess
import sys
from unittest.mock import patch

import pytest

from cstar_experiments import train
from cstar_experiments.cli import report
from cstar_experiments.config.compose import compose
from cstar_experiments.config.runs import build_run, recorded_settings
from cstar_experiments.config.spec import resolve
from cstar_experiments.records.record import finished_runs


def composed_run(*overrides):
    """The checked `Run` for these overrides, with its `task`, untrained."""
    return build_run(resolve(compose(*overrides)))


def serial(arguments):
    """Starting workers takes seconds, so a sweep has them only if its test names a launcher."""
    if "-m" in arguments and not any("launcher" in word for word in arguments):
        return (*arguments, "hydra/launcher=basic")
    return arguments


class Commands:
    def __init__(self, folder, capsys):
        self.runs = folder / "runs"
        self._capsys = capsys

    def train(self, *arguments, wandb="disabled"):
        """Runs `cstar-train` in this process, and returns all records in `runs`."""
        handler = signal.getsignal(signal.SIGTERM)
        try:
            with patch.object(sys, "argv", ["cstar-train"]), patch.dict(os.environ):
                train.main([f"wandb.mode={wandb}", *serial(arguments)])
        finally:
            signal.signal(signal.SIGTERM, handler)
        return self.records()

    def refused(self, *arguments):
        """The message with which `cstar-train` stops before it has stored anything."""
        before = set(self.runs.rglob("*"))
        message = self.fails(self.train, *arguments)
        assert set(self.runs.rglob("*")) == before
        return message

    def fails(self, command, *arguments):
        """What a command that exits with an error has written to stderr."""
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            command(*arguments)
        message = self._capsys.readouterr().err
        assert stop.value.code not in (0, None) and "Traceback" not in message
        return message

    def report(self, *arguments):
        """Runs `cstar-report`, which writes to `runs/reports`, and returns what it printed."""
        self._capsys.readouterr()
        report.main(arguments)
        return self.output()

    def start(self, *arguments, wandb="disabled", under=(), **options):
        """Starts `cstar-train` as a process of its own, with all its output in `stdout`."""
        command = [sys.executable, "-m", "cstar_experiments.train", f"wandb.mode={wandb}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([*under, *command, *serial(arguments)], **pipes | options)

    def output(self):
        return self._capsys.readouterr().out

    def errors(self):
        return self._capsys.readouterr().err

    def records(self):
        return finished_runs(self.runs) if self.runs.exists() else []


def composed_config(*overrides):
    """The settings as a record holds them. No data is read."""
    return recorded_settings(resolve(compose(*overrides)))
