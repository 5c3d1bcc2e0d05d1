"""The kernel's own account of a cluster's CPU time, while a job's containers run."""

import contextlib
import os
import threading
import time
from pathlib import Path
from typing import Self

from .cluster import Yarn


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _descendants(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                listed = Path(f"/proc/{pid}/task/{thread}/children").read_text()
                children += map(int, listed.split())
    return [each for child in children for each in (child, *_descendants(child))]


class KernelCpu(threading.Thread):
    def __init__(self, cluster: Yarn) -> None:
        super().__init__()
        self._daemons = cluster.daemons
        self._stop_asked = threading.Event()
        self._of_daemons: list[float] = []
        self._of_containers: dict[int, float] = {}

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_asked.set()
        self.join()

    @property
    def containers(self) -> float:
        return sum(self._of_containers.values())

    @property
    def daemons(self) -> float:
        return self._of_daemons[-1] - self._of_daemons[0]

    def _sample_containers(self) -> bool:
        """Returns whether any is running."""
        found = False
        for name, daemon in self._daemons.items():
            for pid in _descendants(daemon.pid) if name.startswith("nodemanager") else ():
                with contextlib.suppress(OSError):
                    if b"org.apache.spark" in Path(f"/proc/{pid}/cmdline").read_bytes():
                        self._of_containers[pid] = _cpu_seconds(pid)
                        found = True
        return found

    def run(self) -> None:
        while (running := self._sample_containers()) or not self._stop_asked.is_set():
            if running:
                daemons = self._daemons.values()
                self._of_daemons.append(sum(_cpu_seconds(each.pid) for each in daemons))
            time.sleep(0.1)
