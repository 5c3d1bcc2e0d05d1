"""The ways in which a workload can be run."""

from dataclasses import dataclass, replace
from typing import Literal

Side = Literal["client", "server"]


@dataclass(frozen=True)
class Variant:
    name: str
    label: str
    path: str  # what must carry the bytes: a path of Shunt's, "rdma" without Shunt, "any" or "none"
    library: Literal["shunt", "empty"] | None = None
    preloaded: tuple[Side, ...] = ("client", "server")
    cores: Literal["one each", "same", "both"] = "one each"
    busy: bool = False


TCP = Variant("tcp", "TCP", "tcp")
BUSY_TCP = Variant("tcp-busy", "TCP, busy-polling", "tcp", busy=True)
ONE_CORE_TCP = Variant("tcp-one-core", "TCP, one core", "tcp", cores="same")
TWO_CORE_TCP = replace(TCP, cores="both")

SHUNT = Variant("shunt", "Shunt", "shm", "shunt")
ONE_CORE_SHUNT = replace(SHUNT, label="Shunt, one core", cores="same")
TWO_CORE_SHUNT = replace(SHUNT, cores="both")
SHUNT_ON_TCP = replace(SHUNT, path="tcp")
SHUNT_ON_ANY = replace(SHUNT, path="any")
SHUNT_CLIENT = replace(SHUNT_ON_TCP, name="shunt-client", label="Shunt, client only",
                       preloaded=("client",))
SHUNT_SERVER = replace(SHUNT_ON_TCP, name="shunt-server", label="Shunt, server only",
                       preloaded=("server",))
SHUNT_WITHOUT_SOCKETS = replace(SHUNT, path="none")
SHUNT_VERBS = replace(SHUNT, label="Shunt, verbs", path="verbs")
SHUNT_RSOCKET = Variant("shunt-rsocket", "Shunt, rsocket", "rsocket", "shunt")

RING = Variant("ring", "Bare ring", "none")
EMPTY = Variant("empty", "Empty library", "none", "empty")
RSOCKET = Variant("rsocket", "Native rsocket", "rdma")
PERFTEST = Variant("perftest", "perftest", "rdma")
