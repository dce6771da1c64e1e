"""Keep a process that stays for weeks as small as its work allows."""

import ctypes
import gc
import platform

import anyio

TRIM_SECONDS = 4.0
_OBJECTS_PER_COLLECTION = 2_000
# From glibc's malloc.h.
_M_ARENA_MAX = -8


async def give_freed_memory_back() -> None:
    # The command line collects rarely, for the sake of commands that soon end.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    # Left alone, glibc keeps a heap for each thread, each as large as it has ever had to be.
    if platform.libc_ver()[0] != "glibc":
        return
    glibc = ctypes.CDLL(None)
    glibc.mallopt(_M_ARENA_MAX, 1)
    while True:
        await anyio.sleep(TRIM_SECONDS)
        # Garbage that has outlived a collection would wait until there is much more of it.
        if any(gc.get_count()[1:]):
            gc.collect()
        glibc.malloc_trim(0)
