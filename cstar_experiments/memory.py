"""How much more memory this process may take."""

from contextlib import suppress
from pathlib import Path

import psutil

from cstar_experiments.errors import InputError

#: In versions 2 and 1 of Linux's control groups: the folder, the limit, and the use that cannot be
#: reclaimed, as `memory.stat` names it.
_CGROUPS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


def free_memory(root: Path = Path("/")) -> int:
    """In bytes: the machine's, or less under a container's or a Slurm job's limit."""
    free = [psutil.virtual_memory().available]
    listing = root / "proc/self/cgroup"
    lines = listing.read_text().splitlines() if listing.exists() else []
    for line in lines:
        _, controller, place = line.split(":", 2)
        if controller in _CGROUPS:
            mount, limit, used = _CGROUPS[controller]
            own = Path(place.lstrip("/"))
            for folder in (root / "sys/fs/cgroup" / mount / part for part in (own, *own.parents)):
                with suppress(OSError, ValueError, KeyError):  # No limit reads "max".
                    stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    free.append(int((folder / limit).read_text()) - int(stats[used]))
    return min(free)


def require(needed: float, what: str, remedy: str) -> None:
    """Refuses, before they are allocated, more bytes than are free."""
    if needed > (free := free_memory()):
        raise InputError(
            f"{what} need about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are "
            f"free. {remedy}."
        )
