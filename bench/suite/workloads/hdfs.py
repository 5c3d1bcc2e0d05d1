"""HDFS's own daemons, with three replicas. One sample times each kind of work once."""

import os
from collections.abc import Iterable

from hadoop.client import Client
from hadoop.cluster import Hdfs
from harness import LIBRARY, Process, Unavailable

from ..metrics import Figures
from ..trial import Trial

MIB = 1 << 20
SMALL = 4096
REPLICAS = 3
ROUNDS = 3  # the first two are for the JIT compiler


def _cpu_seconds(processes: Iterable[Process]) -> float:
    fields = [each.host.read(f"/proc/{each.pid}/stat").rpartition(")")[2].split()
              for each in processes]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def _round(client: Client, name: str, mebibytes: int, calls: int) -> Figures:
    def each_us(verb: str, path: str, count: int) -> float:
        return client.do(verb, path, count)[0] / count * 1e6

    write_us = each_us("write", f"/{name}", mebibytes)
    read_us = sum(each_us("read", f"/{name}", mebibytes) for _ in range(REPLICAS)) / REPLICAS
    return {"write_gbit": 8 * MIB / write_us / 1e3, "read_gbit": 8 * MIB / read_us / 1e3,
            "hflush_us": each_us("hflush", f"/{name}.log", calls),
            "pread_us": each_us("pread", f"/{name}", calls),
            "name_node_us": each_us("stat", f"/{name}", calls)}


def hdfs(trial: Trial) -> Figures:
    if trial.bed.emulated:
        raise Unavailable("emulated guests are too slow for this: name real hosts in LAB_HOSTS")
    mebibytes, calls = max(1, round(512 * trial.seconds)), max(1, round(10_000 * trial.seconds))
    env = {} if trial.variant.library is None else {
        **trial.settings, "LD_PRELOAD": str(LIBRARY), "SHUNT_STATS_DIR": str(trial.bed.counters)}
    with Hdfs(trial.bed.hosts, lambda name: env, jvm=[]) as cluster:
        client = Client(cluster, env)
        processes = [client.process, *cluster.daemons.values()]
        for number in range(ROUNDS):
            before = _cpu_seconds(processes)
            figures = _round(client, str(number), mebibytes, calls)
            figures["cpu_us"] = (_cpu_seconds(processes) - before) * 1e6
    trial.evidence.payload_bytes = ROUNDS * (2 * REPLICAS * mebibytes * MIB
                                             + (REPLICAS + 1) * calls * SMALL)
    return figures
