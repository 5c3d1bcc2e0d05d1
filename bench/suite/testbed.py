"""Where rows run: a network namespace on this machine, or two hosts with RDMA."""

import contextlib
import itertools
import os
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness import BUILD, Host, Lab, Model, Unavailable, local_host
from harness.host import host_behind

PROGRAMS = BUILD / "bench"
TRACING = "/sys/kernel/tracing"


@dataclass
class Testbed:
    client: Host
    server: Host
    emulated: bool = False
    secret: str = field(default_factory=lambda: secrets.token_hex(16))
    # In memory, because writing counters back to a disk or a share would disturb the timings.
    counters: Path = field(default_factory=lambda: Path(f"/dev/shm/bench-{secrets.token_hex(8)}"))
    _ports: Iterator[int] = field(default_factory=lambda: itertools.cycle(range(21000, 30000)))

    @property
    def hosts(self) -> list[Host]:
        return [self.client] if self.client is self.server else [self.client, self.server]

    def free_port(self) -> int:
        taken = self.server.listening_ports()
        return next(port for port in self._ports if port not in taken)

    def kernel_bytes(self) -> int:
        if self.client is not self.server:
            return self.server.tcp_bytes()
        # tcp_bytes() adds a packet filter, which would slow TCP and flatter Shunt. The namespace
        # is ours alone, so its loopback device tells the same for nothing.
        return self.server.loopback_bytes()

    def describe(self) -> str:
        cpus = self.server.read("/proc/cpuinfo")
        model = next(iter(re.findall(r"model name\s*: (.*)", cpus)), "unknown processor")
        count = len(re.findall(r"^processor", cpus, re.MULTILINE))
        kernel = self.server.read("/proc/sys/kernel/osrelease").strip()
        if self.emulated:
            return f"two emulated QEMU guests with Soft-RoCE, {count} CPU each, Linux {kernel}"
        machine = f"{model}, {count} CPUs, Linux {kernel}"
        if self.client is self.server:
            return machine
        if self.server.model:
            return f"the {self.server.model.profile} model, not an adapter, on {machine}"
        devices = ", ".join(self.server.run(["ls", "/sys/class/infiniband"]).stdout.split())
        return f"two hosts with RDMA; the server has {devices}, {machine}"


def two_cores() -> tuple[int, int]:
    """The first two CPUs that this process may use and that are not threads of one core."""
    first, *others = sorted(os.sched_getaffinity(0))

    def core_of(cpu: int) -> str:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()

    if not others:
        raise Unavailable("the same-host rows need two CPUs")
    return first, next((cpu for cpu in others if core_of(cpu) != core_of(first)), others[0])


@contextlib.contextmanager
def _with_counter_folder(bed: Testbed) -> Iterator[Testbed]:
    for host in bed.hosts:
        host.run(["mkdir", "-p", bed.counters])
    try:
        yield bed
    finally:
        for host in bed.hosts:
            if host.channel.open:
                host.run(["rm", "-rf", bed.counters])


@contextlib.contextmanager
def same_host() -> Iterator[Testbed]:
    unprivileged = ("unshare", "--map-root-user", "--net")
    namespace = host_behind(unprivileged, "local", "127.0.0.1") if os.geteuid() else local_host()
    with namespace as host, _with_counter_folder(Testbed(host, host)) as bed:
        host.run(["ip", "link", "set", "lo", "up"])
        # Connections in TIME_WAIT would slow the samples that come after.
        host.run(["tee", "/proc/sys/net/ipv4/tcp_max_tw_buckets"], stdin="0")
        yield bed


@contextlib.contextmanager
def modelled_hosts() -> Iterator[Testbed]:
    """Only for counting: the model's speed says nothing about RDMA's."""
    with Model("mlx5", late_percent=0) as model:
        with _with_counter_folder(Testbed(model[1], model[0])) as bed:
            yield bed


@contextlib.contextmanager
def two_hosts() -> Iterator[Testbed]:
    with Lab(lifetime=24 * 3600) as lab:
        if lab.emulated:
            for guest in lab:
                guest.run(["mount", "-t", "tracefs", "tracefs", TRACING])
        with _with_counter_folder(Testbed(lab[1], lab[0], lab.emulated)) as bed:
            yield bed
