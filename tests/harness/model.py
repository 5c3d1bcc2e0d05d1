"""Hosts with modelled RDMA adapters: network namespaces, joined by the fabric in tests/model."""

import contextlib
import ipaddress
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .build import BUILD
from .host import Host, shared_folder
from .namespaces import host_pair

PROFILES = ("mlx5", "irdma", "bnxt_re", "hns", "bnxt_re47", "mana", "qedr")
BUILT = BUILD / "tests/model"
MTUS = (256, 512, 1024, 2048, 4096)
GIDS_MAX = 64

# In the order of their enums in verbs.h.
FAULTS = (None, "inline", "parts", "large", "immediate", "bind")  # this one in protocol.h
GID_TYPES = ("IB", "RoCE v1", "RoCE v2")
STATES = ("RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR")


@dataclass
class ModelCounters:
    """Sums over processes. Those of COUNTERS in protocol.h are attributes: `counters.polls`."""

    totals: Counter[str] = field(default_factory=Counter)
    control_calls: Counter[str] = field(default_factory=Counter)  # by the calling thread's name

    def __getattr__(self, name: str) -> int:
        if self.totals and name not in self.totals:
            raise AttributeError(name)
        return self.totals[name]


@dataclass
class QueuePair:
    """A queue pair as its program has set it up. An IPv4 GID is given as that address."""

    pid: int
    number: int
    peer: int
    state: str
    device: str
    port: int
    source: str
    gid_type: str
    destination: str
    mtu: int
    traffic_class: int
    service_level: int
    hop_limit: int
    flow_label: int
    timeout: int
    retries: int
    rnr_retries: int
    min_rnr_timer: int
    partition: int
    completion_queue: int
    shares_receives: bool
    sends: int  # that are over


@dataclass
class Port:
    model: "Model"
    host: Host
    device: int
    number: int
    sysfs: Path
    gids: dict[int, str] = field(default_factory=dict)  # the address at each index in use

    def add_address(self, address: str, types: Sequence[str] = GID_TYPES[1:]) -> None:
        """Takes the first empty entries of the GID table, as the kernel does."""
        self._add_gids(address, types, self._interfaces().get(address))

    def remove_address(self, address: str) -> None:
        """Empties its entries. Queue pairs that send from them reach nobody any more."""
        for index in [index for index, held in self.gids.items() if held == address]:
            del self.gids[index]
            self._set_gid(index, "::", "IB", None)

    def move_address(self, address: str, successor: "Port") -> None:
        """As when a bond fails over to its other member."""
        self.remove_address(address)
        successor.add_address(address)

    def fill(self, addresses: Sequence[str], infiniband: bool) -> None:
        """Makes the table of a new port, which starts with a GID of the port's own."""
        for folder in ("pkeys", "gids", "gid_attrs/types", "gid_attrs/ndevs"):
            (self.sysfs / folder).mkdir(parents=True)
        for index in range(GIDS_MAX):
            (self.sysfs / f"gids/{index}").write_text(ipaddress.IPv6Address(0).exploded + "\n")
        self._describe("state", "4: ACTIVE")
        self._describe("link_layer", "InfiniBand" if infiniband else "Ethernet")
        self.set_partitions([0xffff])
        own = f"fe80::200:0:{self.device:x}:{self.number}"
        if infiniband:
            self._add_gids(own, ["IB"], None)
            return
        interfaces = self._interfaces()
        self._add_gids(own, GID_TYPES[1:], interfaces.get(addresses[0]) if addresses else None)
        for address in addresses:
            self._add_gids(address, GID_TYPES[1:], interfaces.get(address))

    def set_partitions(self, keys: Sequence[int]) -> None:
        for index, key in enumerate(keys):
            self._describe(f"pkeys/{index}", f"{key:#06x}")
            self.model.ask("pkey", self.device, self.number, index, key)

    def _describe(self, name: str, text: str) -> None:
        (self.sysfs / "new").write_text(f"{text}\n")
        (self.sysfs / "new").rename(self.sysfs / name)

    def _interfaces(self) -> dict[str, str]:
        links = json.loads(self.host.run(["ip", "-json", "address"]).stdout)
        return {address["local"]: link["ifname"]
                for link in links for address in link["addr_info"]}

    def _add_gids(self, address: str, types: Sequence[str], interface: str | None) -> None:
        for kind in types:
            index = min(set(range(GIDS_MAX)) - set(self.gids))
            self.gids[index] = address
            self._set_gid(index, address if ":" in address else f"::ffff:{address}", kind,
                          interface)

    def _set_gid(self, index: int, gid: str, kind: str, interface: str | None) -> None:
        """The files change first, since the fabric tells programs to read them."""
        digits = ipaddress.IPv6Address(gid).packed.hex(":", 2)
        type_name = "RoCE v2" if kind == "RoCE v2" else "IB/RoCE v1"
        for name, text in {"gid_attrs/types": gid != "::" and type_name,
                           "gid_attrs/ndevs": interface, "gids": digits}.items():
            if text:
                self._describe(f"{name}/{index}", text)
            else:
                (self.sysfs / name / str(index)).unlink(missing_ok=True)
        self.model.ask("gid", self.device, self.number, index, GID_TYPES.index(kind), gid)

    def down(self) -> None:
        self._describe("state", "1: DOWN")
        self._ask("down")

    def up(self) -> None:
        self._describe("state", "4: ACTIVE")
        self._ask("up")

    def cut(self) -> None:
        """The port still says that it is active, but nothing gets through."""
        self._ask("cut")

    def mend(self) -> None:
        self._ask("mend")

    def narrow(self, packet_bytes: int) -> None:
        """Larger packets are lost, as at a router with a smaller MTU."""
        self.model.ask("narrow", self.device, self.number, packet_bytes)

    def bytes_sent(self) -> int:
        return self._ask("sent")

    def _ask(self, verb: str) -> int:
        return int(self.model.ask(verb, self.device, self.number))


@dataclass
class Device:
    model: "Model"
    host: Host
    number: int
    name: str
    ports: list[Port] = field(default_factory=list)

    def add_port(self, addresses: Sequence[str], gigabits: int = 100, mtu: int = 1024,
                 infiniband: bool = False, network: int = 0) -> Port:
        """The addresses should be those of one of the host's interfaces.

        A port reaches those that have the same link layer and the same number for their network.
        """
        lid = self.number * 8 + len(self.ports) if infiniband else 0
        number = self.model.ask("port", self.number, gigabits, MTUS.index(mtu) + 1, lid, network)
        sysfs = self.model.folder / f"devices/{self.number}/ports/{number}"
        self.ports.append(Port(self.model, self.host, self.number, number, sysfs))
        self.ports[-1].fill(addresses, infiniband)
        (sysfs / "rate").write_text(f"{gigabits} Gb/sec (4X EDR)\n")
        (sysfs / "lid").write_text(f"{lid:#x}\n")
        return self.ports[-1]

    def break_links(self) -> int:
        """Puts each connected queue pair in the error state, and returns how many there were."""
        return int(self.model.ask("break", self.number))

    def remove(self) -> None:
        self.model.ask("remove", self.number)


class Model:
    """A context manager like Lab: two hosts, each with one device of the profile on its eth0.

    Whatever a host runs gets the stand-in library. Leaving the block fails if a program has
    broken a rule of verbs. The settings are those of `set`.
    """

    emulated = True

    def __init__(self, profile: str = "mlx5", **settings: int) -> None:
        self.profile = profile
        self.devices: dict[Host, list[Device]] = {}
        self._settings = {"seed": int(os.environ.get("MODEL_SEED", "1")), **settings}
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Model":
        with contextlib.ExitStack() as cleanup:
            self.folder = cleanup.enter_context(shared_folder())
            shutil.copy(BUILT / "libibverbs.so.1", self.folder)
            self._fabric = cleanup.enter_context(subprocess.Popen(
                [BUILT / "fabric", self.folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                text=True, start_new_session=True))
            self.set(**self._settings)
            for number, host in enumerate(cleanup.enter_context(host_pair()), 1):
                ipv6 = f"2001:db8::{number}"
                host.run(["ip", "address", "add", f"{ipv6}/64", "dev", "eth0", "nodad"])
                self.add_device(host).add_port([host.address, ipv6])
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self.set(strict=False)  # fails if the fabric has died
            if violations := self.take_violations():
                raise AssertionError(f"under {self.profile}: {violations}")

    def __getitem__(self, index: int) -> Host:
        return list(self.devices)[index]

    def __iter__(self) -> Iterator[Host]:
        return iter(self.devices)

    def __len__(self) -> int:
        return len(self.devices)

    def add_device(self, host: Host, profile: str | None = None, node: int = -1) -> Device:
        """Gives any host that is a network namespace a device, as yet without ports."""
        profile = profile or self.profile
        if profile not in PROFILES:
            raise ValueError(f"the profiles are {', '.join(PROFILES)}, not {profile}")
        devices = self.devices.setdefault(host, [])
        name = f"{profile}_{len(devices)}"
        namespace = host.run(["stat", "-Lc", "%i", "/proc/self/ns/net"]).stdout.strip()
        devices.append(Device(self, host, self.ask("device", name, profile, namespace), name))
        sysfs = self.folder / f"devices/{devices[-1].number}/device"
        sysfs.mkdir(parents=True)
        (sysfs / "numa_node").write_text(f"{node}\n")
        host.model = self
        host.env["LD_LIBRARY_PATH"] = self.folder
        return devices[-1]

    def set(self, **settings: int) -> None:
        """Changes the model's settings, whose defaults are in brackets.

        seed: decides which writes are late, though the scheduler still varies a run ($MODEL_SEED).
        late_percent: of the writes land late, and of the completions lag behind their write (5).
        late_us: the longest such delay (200).
        lost_percent: of the acknowledgements are lost (0).
        control_us: every control call takes this long (the profile's).
        strict: with 0, misuse gets the error that an adapter would give (1).
        """
        for name, value in settings.items():
            self.ask("set", name, int(value))

    def set_fault(self, fault: str | None) -> None:
        """Every adapter garbles writes of that form, or refuses binds."""
        self.set(fault=FAULTS.index(fault))

    def counters(self, pid: int | None = None) -> ModelCounters:
        """Of every process that has used the model, living or not, or of one."""
        counters = ModelCounters()
        for process in self.ask("counters", pid or 0):
            del process["pid"]
            counters.control_calls.update(dict(process.pop("control_calls")))
            counters.totals.update(process)
        return counters

    def queue_pairs(self, pid: int | None = None) -> list[QueuePair]:
        """Those that exist now, in every process or in one."""
        return [QueuePair(**{**pair, "state": STATES[pair["state"]],
                             "gid_type": GID_TYPES[pair["gid_type"]],
                             "source": pair["source"].removeprefix("::ffff:"),
                             "destination": pair["destination"].removeprefix("::ffff:")})
                for pair in self.ask("pairs", pid or 0)]

    def handles(self, pid: int, kind: str) -> list[int]:
        """Those of the queue pairs ("qp") or registrations ("mr") that a process holds now."""
        return list(self.ask("handles", pid, kind))

    def garble(self, pid: int, what: str, mask: int) -> None:
        """Flips bits in the "immediate", "key", "address" or "opcode" of its next write."""
        self.ask("garble", pid, what, mask)

    def take_violations(self) -> list[str]:
        """The rules that programs have broken since the last call."""
        with open(self.folder / "violations", "r+") as file:
            text = file.read()
            file.truncate(0)
        return re.findall(r"process \d+: (.*)", text)

    def ask(self, *words: object) -> Any:
        assert self._fabric.stdin and self._fabric.stdout
        print(*words, file=self._fabric.stdin, flush=True)
        if answer := self._fabric.stdout.readline():
            return json.loads(answer)
        raise RuntimeError(f"the fabric has ended with {self._fabric.wait()}")
