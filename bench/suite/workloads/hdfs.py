"""HDFS's own daemons, with three replicas. One sample meters each kind of work once."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hadoop.client import Client
from hadoop.cluster import Hdfs
from harness import LIBRARY, Process, Unavailable

from ..metrics import Figures
from ..trial import Trial

MIB = 1 << 20
SMALL = 4096
REPLICAS = 3
ROUNDS = 3  # the first two are for the JIT compiler


class Work(NamedTuple):
    name: str
    verb: str
    path: str
    threads: int
    operations: int  # of all threads in a sample of one second: mebibytes, or calls
    payload: int  # the least that one operation moves
    passes: int = 1


WORK = (Work("write", "write", "one", 1, 384, REPLICAS * MIB),
        Work("read", "read", "one", 1, 384, MIB, passes=6),
        Work("write32", "write", "many", 32, 384, REPLICAS * MIB),
        Work("read32", "read", "many", 32, 384, MIB, passes=6),
        Work("hflush", "hflush", "log", 1, 6400, REPLICAS * SMALL),
        Work("pread", "pread", "one", 1, 6400, SMALL),
        Work("name_node32", "stat", "many", 32, 32000, 0))


def _cpu_seconds(processes: Iterable[Process]) -> float:
    fields = [each.host.read(f"/proc/{each.pid}/stat").rpartition(")")[2].split()
              for each in processes]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def _meter(trial: Trial, client: Client, processes: Sequence[Process], work: Work,
           folder: int) -> Figures:
    count = max(1, round(work.operations * trial.seconds / work.threads))
    operations = count * work.threads * work.passes
    before = _cpu_seconds(processes)
    seconds = sum(client.do(work.verb, f"/{folder}/{work.path}", count, work.threads)[0]
                  for _ in range(work.passes))
    trial.evidence.payload_bytes += operations * work.payload
    return {f"{work.name}_us": seconds / operations * 1e6,
            f"{work.name}_cpu_us": (_cpu_seconds(processes) - before) / operations * 1e6}


def hdfs(trial: Trial) -> Figures:
    if trial.bed.emulated:
        raise Unavailable("emulated guests are too slow for this: name real hosts in LAB_HOSTS")
    env = {} if trial.variant.library is None else {
        **trial.settings, "LD_PRELOAD": str(LIBRARY), "SHUNT_STATS_DIR": str(trial.bed.counters)}
    figures: Figures = {}
    with Hdfs(trial.bed.hosts, lambda name: env, jvm=[]) as cluster:
        client = Client(cluster, env)
        for folder in range(ROUNDS):
            for work in WORK:
                figures |= _meter(trial, client, [client.process, *cluster.daemons.values()], work,
                                  folder)
            client.do("delete", f"/{folder}")
    return figures
