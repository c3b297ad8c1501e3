"""Failures that the commands report in one message, without a traceback."""

import difflib
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A setting or a file that the user has to correct."""


class RunError(RuntimeError):
    """A run that started and could not finish."""


class Diverged(RunError):
    """A run whose loss or scores stopped being finite."""


class Elsewhere(RunError):
    """A run that another process is training."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest choice and all the valid ones."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(name, valid, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Valid choices: {', '.join(valid)}.")


@contextmanager
def unmasking_stops() -> Iterator[None]:
    """Raises Ctrl-C, or a signal's exit (status 128 + its number), in place of an error it caused.

    A dependency's clean-up may fail when it is interrupted, as Hydra's does while it opens a file.
    """
    try:
        yield
    except Exception as error:
        first: BaseException | None = error
        while isinstance(first, Exception):
            first = first.__context__
        if isinstance(first, KeyboardInterrupt):
            raise first from None
        if isinstance(first, SystemExit) and isinstance(first.code, int) and first.code > 128:
            raise first from None
        raise


@contextmanager
def without_traceback(*others: type[Exception]) -> Iterator[None]:
    """Decorates a command, which then exits with a message on our errors and on `others`."""
    expected: tuple[type[Exception], ...] = (InputError, RunError, *others)
    try:
        with unmasking_stops():
            yield
    except BrokenPipeError:  # The output went to a command such as head.
        raise SystemExit(128 + 13) from None
    except expected as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None
