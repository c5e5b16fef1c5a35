"""Returns freed memory to the system. By itself glibc returns only what lies above the last block in use."""

import asyncio
import ctypes

_INTERVAL = 4.0


async def keep_trimming() -> None:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Other C libraries lack it.
    while True:
        await asyncio.sleep(_INTERVAL)
        if trim is not None:
            trim(ctypes.c_size_t(0))
