"""The input of the Spark jobs, and their answers worked out without Spark."""

import random
import zlib
from collections.abc import Sequence
from pathlib import Path

RECORD_SIZE = 1000
FILES = 12


class Records:
    def __init__(self, count: int) -> None:
        source = random.Random(count)
        self.size = count * RECORD_SIZE
        self._sorted = [source.randbytes(RECORD_SIZE) for _ in range(count)]
        self._files = [self._sorted[first::FILES] for first in range(FILES)]
        self._sorted.sort()

    def write(self, folder: Path) -> Path:
        for number, records in enumerate(self._files):
            (folder / f"part-{number}").write_bytes(b"".join(records))
        return folder

    def assert_sorted(self, partitions: Sequence[Sequence[int]]) -> None:
        """`partitions` is [count, CRC] for each run of the output, wherever Spark cut it."""
        assert sum(count for count, _ in partitions) == len(self._sorted)
        start = 0
        for count, crc in partitions:
            assert crc == zlib.crc32(b"".join(self._sorted[start:start + count]))
            start += count

    def assert_grouped(self, groups: Sequence[Sequence[int]]) -> None:
        crcs: dict[int, int] = {}
        for record in self._sorted:
            crcs[record[-1]] = zlib.crc32(record, crcs.get(record[-1], 0))
        assert groups == [[key, crcs[key]] for key in sorted(crcs)]
