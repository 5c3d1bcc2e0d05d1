"""Drives tests/scenarios/crowd, and measures what its peers cost the process that serves them."""

import contextlib
import json
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .build import BUILD
from .host import Env, Host, Process

PROGRAM = BUILD / "tests/scenarios/crowd"
MANY_DESCRIPTORS = ("prlimit", "--nofile=8192")


def _report(process: Process, number: int, timeout: float) -> dict[str, int]:
    pattern = r"(?:^\{.*\}\n){%d}(^\{.*\}$)" % number
    figures: dict[str, int] = json.loads(process.wait_for_output(pattern, timeout)[1])
    return figures


@dataclass
class Crowd:
    """`arrival` has the times that the peers reported, in milliseconds."""

    peers: Process
    arrival: dict[str, int]
    turns: int = 0

    def take_turns(self, timeout: float = 120) -> dict[str, int]:
        """Has each peer exchange a few messages: returns `messages` and `bytes_on_tcp`."""
        self.turns += 1
        self.peers.signal(signal.SIGUSR1)
        return _report(self.peers, self.turns, timeout)


@dataclass
class Server:
    process: Process
    port: int

    def descriptors(self) -> int:
        return len(self.process.host.run(["ls", f"/proc/{self.process.pid}/fd"]).stdout.split())

    def cpu_ns(self) -> int:
        command = f"cat /proc/{self.process.pid}/task/*/schedstat"
        lines = self.process.host.run(["sh", "-c", command]).stdout.splitlines()
        return sum(int(line.split()[0]) for line in lines)


@contextlib.contextmanager
def server(host: Host, env: Env, launcher: Sequence[object] = ()) -> Iterator[Server]:
    with host.start([*MANY_DESCRIPTORS, *launcher, PROGRAM, "serve", host.address], env) as process:
        yield Server(process, _report(process, 0, 60)["port"])


@contextlib.contextmanager
def _crowd(host: Host, env: Env, argv: Sequence[object], timeout: float) -> Iterator[Crowd]:
    with host.start([*MANY_DESCRIPTORS, PROGRAM, *argv], env) as process:
        yield Crowd(process, _report(process, 0, timeout))


def star(host: Host, env: Env, centre: Server, path: str, peers: int, at_once: int = 0,
         timeout: float = 120) -> contextlib.AbstractContextManager[Crowd]:
    """Enters once all of them, and one established peer, are on `path`."""
    address = centre.process.host.address
    return _crowd(host, env, ["star", address, centre.port, path, peers, at_once or peers],
                  timeout)


def mesh(host: Host, env: Env, path: str, peers: int,
         timeout: float = 120) -> contextlib.AbstractContextManager[Crowd]:
    return _crowd(host, env, ["mesh", host.address, path, peers], timeout)
