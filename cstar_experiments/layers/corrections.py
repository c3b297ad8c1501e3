"""The switch between the layers' corrected defaults and their former ones.

Over a group, layers once had a bias and a running mean for each group element by default, and
pooled with any window. Both break the group's symmetry. A stored run of a user's own model names
the model's code but not the defaults that it relied on, so it is rebuilt under `former_defaults`.

Both contexts are part of `jax.jit`'s cache key, so no trace outlives the defaults that it saw.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import jax


class Watch:
    #: Whether a layer has done something other than its former default would have.
    corrected = False


_FORMER = jax.make_user_context(False)
_WATCH = jax.make_user_context(None)


def correction_applies() -> bool:
    """A layer asks this only where the corrected and the former default differ."""
    if _WATCH.value is not None:
        _WATCH.value.corrected = True
    return not _FORMER.value


def former_defaults() -> AbstractContextManager:
    """Layers that are built or traced within take their former defaults."""
    return _FORMER(True)


@contextmanager
def watching() -> Iterator[Watch]:
    """Finds out whether the layers that are built or traced within rely on a corrected default."""
    watch = Watch()
    with _WATCH(watch):
        yield watch
