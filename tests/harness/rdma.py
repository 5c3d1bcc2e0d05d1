"""Hosts with RDMA: guests with Soft-RoCE or soft-iWARP, or the machines that LAB_HOSTS names."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from lab import image, qemu

from .build import BUILD, CACHE, ROOT, Unavailable, require
from .channel import AGENT, Channel
from .host import Host, host_behind, shared_folder

BOOT_TIMEOUT = 180


class GuestHost(Host):
    """A guest. Its device, rxe0 or siw0, is on eth0; the second NIC, if there is one, is eth1."""

    def __init__(self, guest: qemu.Guest, shared: Path) -> None:
        self._guest = guest
        super().__init__(guest.name, Channel(guest.name, guest.port, self.console), shared,
                         guest.address, guest.rdma_address)

    def console(self) -> str:
        return self._guest.console.read_text(errors="replace")

    def close(self) -> None:
        """Pulls the plug: peers hear nothing more. The first guest takes the hub with it."""
        self._guest.qemu.terminate()
        self._guest.qemu.wait()
        self.channel.close()


class Lab:
    """A context manager whose items are Hosts. Guests are killed after `lifetime` seconds.

    Guests see this machine's files read-only, as they were when first read, except for /tmp and
    /run, which are their own. The checkout, the build and `folders` are always up to date, and are
    there even if they lie under /tmp. `driver` is "rxe" for Soft-RoCE or "siw" for soft-iWARP.
    """

    def __init__(self, guests: int = 2, cpus: int = 1, memory_mb: int = 1536,
                 second_nic: bool = False, numa_nodes: int = 1, lifetime: int = 1800,
                 folders: Sequence[Path] = (), driver: str = "rxe") -> None:
        self._shape = qemu.Shape(guests, cpus, memory_mb, second_nic, numa_nodes, lifetime, driver)
        self._folders = [Path(folder).resolve() for folder in (ROOT, BUILD, *folders)]
        self._real_hosts = os.environ.get("LAB_HOSTS", "")
        self._hosts: list[Host] = []
        self._cleanup = contextlib.ExitStack()

    @property
    def emulated(self) -> bool:
        return not self._real_hosts

    def require_emulation(self) -> None:
        """For tests that break a host's device or network, which real machines must be spared."""
        if not self.emulated:
            raise Unavailable("this test needs guests, and LAB_HOSTS names real machines")

    def __enter__(self) -> "Lab":
        with contextlib.ExitStack() as cleanup:
            self._hosts = self._boot(cleanup) if self.emulated else self._connect(cleanup)
            for host in self._hosts:
                host.channel.call("read", "/proc/uptime", timeout=BOOT_TIMEOUT)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def __getitem__(self, index: int) -> Host:
        return self._hosts[index]

    def __iter__(self) -> Iterator[Host]:
        return iter(self._hosts)

    def __len__(self) -> int:
        return len(self._hosts)

    def _boot(self, cleanup: contextlib.ExitStack) -> list[Host]:
        require(qemu.QEMU, "rdma", "nft", *image.TOOLS)
        kernel = image.cached_image(CACHE)
        shared = cleanup.enter_context(shared_folder())
        shutil.copy(AGENT, shared)
        folders = self._folders + ([CACHE] if CACHE.is_relative_to("/tmp") else [])
        guests = qemu.boot(self._shape, kernel, shared, [f for f in folders if f.exists()])
        return [cleanup.enter_context(contextlib.closing(GuestHost(guest, shared)))
                for guest in guests]

    def _connect(self, cleanup: contextlib.ExitStack) -> list[Host]:
        entries = [entry.strip().partition("=") for entry in self._real_hosts.split(",")]
        if not all(name and address for name, _, address in entries):
            raise ValueError(f"LAB_HOSTS={self._real_hosts}: expected NAME=ADDRESS,NAME=ADDRESS, "
                             "where NAME is `local` or a destination for ssh")
        if self._shape.second_nic or self._shape.numa_nodes > 1 or self._shape.driver != "rxe":
            self.require_emulation()
        if len(entries) < self._shape.guests:
            raise Unavailable(f"LAB_HOSTS names fewer than {self._shape.guests} hosts")
        hosts = []
        for name, _, address in entries[:self._shape.guests]:
            launcher = [] if name == "local" else ["ssh", "-o", "BatchMode=yes", name]
            hosts.append(cleanup.enter_context(host_behind(launcher, name, address)))
        return hosts
