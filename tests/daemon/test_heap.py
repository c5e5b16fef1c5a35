import subprocess
import sys

import pytest

# In a process of its own, whose heap no other test has shaped.
PROGRAM = """
import asyncio, pathlib
from scheduler.daemon import heap

def resident_pages():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1])

async def main():
    start = resident_pages()
    blocks = [b"x" * size for size in [100_000] * 400]
    del blocks[:-1]  # The last one keeps the heap from shrinking.
    before = resident_pages()
    heap._INTERVAL = 0
    task = asyncio.create_task(heap.keep_trimming())
    for _ in range(3):
        await asyncio.sleep(0)
    print(before - start, resident_pages() - start)

asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs glibc and /proc")
def test_memory_freed_below_a_block_in_use_returns_to_the_system():
    before, after = map(int, subprocess.check_output([sys.executable, "-c", PROGRAM]).split())
    assert after < before / 4
