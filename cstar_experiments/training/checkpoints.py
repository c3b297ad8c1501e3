"""Saving an unfinished run with Orbax, and picking it up again."""

import logging
import re
import shutil
import sys
import zlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from cstar_experiments.errors import RunError
from cstar_experiments.records.record import CHECKPOINTS
from cstar_experiments.training.signals import HeldSignals
from cstar_experiments.training.stepper import State

FORMAT = 1


class Progress(NamedTuple):
    state: State
    history: list[dict[str, Any]]
    seconds: float
    #: With `keep_best`, the weights at the best point of `history`.
    best: Any = None
    #: The median time of a step, once there is one that did not compile.
    step_seconds: float | None = None


def save(folder: Path, progress: Progress) -> None:
    """Orbax renames a checkpoint into place; only then are the older ones removed."""
    ocp = _orbax()
    path = folder.absolute() / CHECKPOINTS / str(int(progress.state.step))
    if path.exists():
        return
    metadata = {
        "format": FORMAT,
        "checksum": _checksum(progress.state, progress.best),
        "best": progress.best is not None,
        "history": progress.history,
        "seconds": progress.seconds,
        "step_seconds": progress.step_seconds,
    }
    try:
        with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
            tree = _tree(progress.state, progress.best)
            checkpointer.save(path, tree, custom_metadata=metadata)
    except Exception as error:  # TensorStore reports a full disk as a ValueError.
        for partial in path.parent.glob(f"{path.name}.*"):
            shutil.rmtree(partial, ignore_errors=True)
        raise RunError(
            f"Cannot write a checkpoint in {path.parent}; is the disk full? ({_cause(error)}) "
            "Repeat the command to continue from the last one."
        ) from error
    for other in set(path.parent.iterdir()) - {path}:
        shutil.rmtree(other)


def restore(folder: Path, layout: State) -> Progress | None:
    """The newest checkpoint, placed as `layout` says, or None if there is none."""
    saved = [path for path in (folder.absolute() / CHECKPOINTS).glob("*") if path.name.isdigit()]
    if not saved:
        return None
    # An exception from a signal's handler can leave Orbax waiting for its event loop for ever.
    with HeldSignals().holding():
        return _read(max(saved, key=lambda path: int(path.name)), layout)


def _read(path: Path, layout: State) -> Progress:
    ocp = _orbax()
    try:
        with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
            metadata: Any = checkpointer.metadata(path).custom_metadata
            if metadata["format"] != FORMAT:
                raise RunError(
                    f"The checkpoint {path} has format {metadata['format']}; this release reads "
                    f"{FORMAT}. Upgrade, or pass force=true to start this run over."
                )
            wanted = _tree(layout, layout.params if metadata.get("best") else None)
            tree = checkpointer.restore(path, args=ocp.args.StandardRestore(wanted))
        best = tree.pop("best", None)
        moments = tree.get("optimiser", {})
        if isinstance(layout.optimiser, optax.ScaleByAdamState):
            optimiser = optax.ScaleByAdamState(**moments)
        else:
            leaves = [moments[str(number)] for number in range(len(moments))]
            optimiser = jax.tree.unflatten(jax.tree.structure(layout.optimiser), leaves)
        state = State(**tree | {"optimiser": optimiser})
        if _checksum(state, best) != metadata["checksum"]:
            raise ValueError("its checksum does not match")
        pace = metadata.get("step_seconds")
        return Progress(state, metadata["history"], metadata["seconds"], best, pace)
    except RunError:
        raise
    except Exception as error:  # Orbax raises many kinds, and wraps some in a bare Exception.
        raise RunError(
            f"The checkpoint {path} is damaged ({_cause(error)}). "
            "Delete that folder to start this run over."
        ) from error


def discard(folder: Path) -> None:
    """Renames first, so that a kill halfway leaves nothing that looks like a checkpoint."""
    trash = folder / f".{CHECKPOINTS}.discarded"
    shutil.rmtree(trash, ignore_errors=True)
    if (folder / CHECKPOINTS).exists():
        shutil.rmtree((folder / CHECKPOINTS).rename(trash))


@cache
def _orbax() -> Any:
    """Orbax without its tracebacks. Imported late, since a short run saves nothing."""
    import orbax.checkpoint

    report = sys.unraisablehook

    def quietly(event: Any) -> None:
        # After one read or write has failed, the others answer to a loop that Orbax has closed.
        if str(event.exc_value) != "Event loop is closed":
            report(event)

    sys.unraisablehook = quietly
    # Orbax logs the traceback of an error that it goes on to raise.
    logging.getLogger("absl").addFilter(
        lambda entry: not ("orbax" in entry.pathname and entry.exc_info)
    )
    # It raises the first failure alone, and asyncio logs each task that it leaves behind.
    abandoned = re.compile("exception was never retrieved|destroyed but it is pending")
    logging.getLogger("asyncio").addFilter(lambda entry: not abandoned.search(entry.getMessage()))
    return orbax.checkpoint


def _tree(state: State, best: Any) -> dict[str, Any]:
    """Adam's state is stored by its fields, and any other optimiser's as numbered arrays."""
    tree = state._asdict()
    moments = tree.pop("optimiser")
    if isinstance(moments, optax.ScaleByAdamState):
        tree["optimiser"] = moments._asdict()
    elif leaves := jax.tree.leaves(moments):
        tree["optimiser"] = {str(number): leaf for number, leaf in enumerate(leaves)}
    return tree if best is None else tree | {"best": best}


def _checksum(state: State, best: Any) -> int:
    total = 0
    for leaf in jax.tree.leaves((state, best)):
        is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        array = np.ascontiguousarray(jax.random.key_data(leaf) if is_key else leaf)
        total = zlib.crc32(array.view(np.uint8).data, total)
    return total


def _cause(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0][:200]
