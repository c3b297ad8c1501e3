"""Failures that the commands report in one message, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A setting or a file that the user has to correct."""


class RunError(RuntimeError):
    """A run that started and could not finish."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest choice and all the valid ones."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(name, valid, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Valid choices: {', '.join(valid)}.")
