"""The figures that workloads measure, and how each is written."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

Figures = dict[str, float]


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    if value == 0:
        return "0"
    decimals = max(0, 2 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    for unit in units[:-1]:
        if abs(value) < step - 0.5:
            return number(value) + unit
        value /= step
    return number(value) + units[-1]


def duration(microseconds: float) -> str:
    return _scaled(microseconds * 1000, 1000, (" ns", " µs", " ms", " s"))


def size(count: float) -> str:
    return _scaled(count, 1024, (" B", " KiB", " MiB", " GiB"))


def rate(per_second: float) -> str:
    return _scaled(per_second, 1000, ("/s", " k/s", " M/s"))


def bandwidth(gbit: float) -> str:
    return _scaled(gbit * 1000, 1000, (" Mbit/s", " Gbit/s"))


def percent(share: float) -> str:
    return number(share * 100) + "%"


class Metric(NamedTuple):
    label: str
    write: Callable[[float], str] = number
    higher_is_better: bool = False


HDFS_WORK = {"read": "a MiB read", "read32": "a MiB read, 32 readers",
             "write": "a MiB written", "write32": "a MiB written, 32 writers",
             "hflush": "an hflush of 4 KiB", "pread": "a positional read of 4 KiB",
             "name_node32": "a NameNode call, 32 threads"}

METRICS = {
    "latency_us": Metric("median latency", duration),
    "mean_us": Metric("mean latency", duration),
    "p99_us": Metric("p99", duration),
    "rate": Metric("rate", rate, higher_is_better=True),
    "gbit": Metric("throughput", bandwidth, higher_is_better=True),
    "each_us": Metric("time per message", duration),
    "job_us": Metric("job time", duration),
    "cpu_us": Metric("CPU per operation", duration),
    **{f"{name}{ending}": Metric(f"{what} {label}", duration)
       for name, label in HDFS_WORK.items()
       for ending, what in (("_us", "time for"), ("_cpu_us", "CPU for"))},
    "worst_us": Metric("worst round trip", duration),
    "switches": Metric("sleeps per operation"),
    "tcp_share": Metric("share on TCP", percent),
    "work_requests": Metric("work requests per message"),
    "requests_per_mib": Metric("work requests per MiB"),
    "doorbells": Metric("doorbells per message"),
    "completions": Metric("completions per message"),
    "sleeps": Metric("sleeps per message"),
    "syscalls": Metric("system calls per message"),
    "send_instructions": Metric("instructions per send"),
    "receive_instructions": Metric("instructions per receive"),
    "wait_instructions": Metric("instructions per epoll_wait"),
    "other_instructions": Metric("instructions elsewhere, per round trip"),
    "first_upgrade_us": Metric("first upgrade", duration),
    "new_links": Metric("new queue pairs"),
    "new_registrations": Metric("new registrations"),
    "accelerated": Metric("accelerated connections", higher_is_better=True),
    "descriptors": Metric("Shunt's descriptors"),
    "idle_buffer": Metric("buffer per idle connection", size),
    "idle_memory": Metric("memory per idle connection", size),
    "idle_cpu": Metric("idle CPU", percent),
    "connections": Metric("connections"),
    "memory_growth": Metric("growth in memory", size),
    "pool_growth": Metric("growth in buffers", size),
    "descriptor_growth": Metric("growth in descriptors"),
    "link_growth": Metric("growth in links"),
    "queue_pair_growth": Metric("growth in queue pairs"),
}
