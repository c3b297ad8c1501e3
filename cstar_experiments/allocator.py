"""The setting of glibc's allocator under which our commands train.

By default it returns each large buffer to the system, and the next step faults the pages in again.
"""

import ctypes
import os
import platform

#: The numbers of `mallopt`'s parameters, from glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
NEVER = -1
#: Only the main thread's heap can keep buffers of any size, so JAX has to run its programs there.
#: It reads this variable when it is imported.
JAX_SETTING = {"JAX_CPU_ENABLE_ASYNC_DISPATCH": "false"}


def keep_freed_memory() -> None:
    """Lets this process reuse what it frees, unless its user has tuned the allocator."""
    if _is_ours_to_tune():
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, NEVER)


def return_freed_memory() -> None:
    """Between runs, so that what one has kept does not count against the next."""
    if _is_ours_to_tune():
        ctypes.CDLL(None).malloc_trim(0)


def _is_ours_to_tune() -> bool:
    return platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ
