"""Drives the programs of tests/scenarios, which check every byte that they receive."""

import json
import signal
from collections import Counter
from types import SimpleNamespace

import pytest

from harness import BUILD, LIBRARY, SECRET, read_counters, shunt_env, wait_until

PROGRAMS = BUILD / "tests/scenarios"
KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
HUGE_PAGE = 2 * MIB
FOR_EVER = 1 << 62
RDMA = ("verbs", "rsocket")
IN_GUESTS = {"roce": "verbs", "rsocket": "rsocket"}


def on(*paths):
    """Runs a test with a `site` for each path. "tcp" is without Shunt, to show what is right.

    "verbs" is on the device model, as is the name of a profile. "roce" is verbs in the guests.
    """
    return pytest.mark.parametrize("site", indirect=True, argvalues=[
        pytest.param(path, marks=[pytest.mark.lab] if path in IN_GUESTS else []) for path in paths])


def with_fault(fault):
    """The environment in which a real provider has a fault: see faulty_provider.c."""
    return {"LD_PRELOAD": f"{LIBRARY}:{PROGRAMS}/libfaulty_provider.so", "FAULT": fault}


class Program:
    """A scenario program under Shunt, or with `settings` of None, without it."""

    def __init__(self, host, argv, settings):
        self.host = host
        self._stats = host.scratch()
        more = settings.pop("env", {}) if settings else {}
        env = None if settings is None else shunt_env(stats_dir=self._stats, **settings) | more
        self.process = host.start([PROGRAMS / argv[0], *argv[1:]], env)
        self.pid = self.process.pid

    def result(self, timeout=60):
        """The line of JSON that it prints."""
        return SimpleNamespace(**json.loads(self.process.wait_for_output(r"^\{.*\}$", timeout)[0]))

    def counters(self):
        self.host.run(["sync", *self._stats.iterdir(), self._stats])
        return read_counters(self._stats)

    def descriptors(self):
        return len(self.host.run(["ls", f"/proc/{self.pid}/fd"]).stdout.split())

    def rdma_resources(self, kind):
        """The kernel books each to the thread that made it."""
        threads = self.host.run(["ls", f"/proc/{self.pid}/task"]).stdout.split()
        listing = self.host.run(["rdma", "--json", "resource", "show", kind]).stdout
        return [entry for entry in json.loads(listing) if str(entry.get("pid")) in threads]

    def rdma_objects(self, kind):
        """The kernel's numbers for its queue pairs ("qp") or registrations ("mr")."""
        if self.host.model:
            return set(self.host.model.handles(self.pid, kind))
        return {entry["lqpn" if kind == "qp" else "mrn"] for entry in self.rdma_resources(kind)}

    def await_release(self, path):
        """Waits until it holds nothing for any connection, by its own count and the kernel's.

        An arena that all links share outlasts them.
        """
        def held():
            counters = self.counters()
            return +Counter(connections=counters.open_connections, links=counters.links,
                            pool_bytes=counters.pool_bytes)

        observe(held, lambda holdings: not holdings, f"{self.process} to free everything", 30)
        assert "shunt-windows" not in self.host.read(f"/proc/{self.pid}/maps")
        if path in RDMA:
            observe(lambda: self.rdma_objects("qp"), lambda left: not left,
                    f"{self.process} to end its queue pairs", 10)
            assert len(self.rdma_objects("mr")) * HUGE_PAGE == self.counters().pinned_bytes


class Endpoint(Program):
    """See endpoint.c for the commands, and flow_print for what a connection's status holds."""

    def __init__(self, host, settings):
        folder = host.scratch()
        self._commands, self._answers = folder / "commands", folder / "answers"
        self._commands.touch()
        self._answers.touch()
        self._answered = 0
        super().__init__(host, ["endpoint", self._commands, self._answers], settings)
        self._next_answer()

    def order(self, *words):
        with self._commands.open("a") as commands:
            print(*words, file=commands)
        self._wake()

    def _wake(self):
        self.process.signal(signal.SIGUSR1)

    def ask(self, *words):
        self.order(*words)
        return self._next_answer()

    def _next_answer(self):
        def whole_line():
            with self._answers.open("rb") as answers:
                answers.seek(self._answered)
                line = answers.readline()
            return line if line.endswith(b"\n") else None

        wait_until(lambda: whole_line() or self.process.poll() is not None,
                   f"an answer from {self.process}")
        line = whole_line()
        assert line, f"{self.process} ended with {self.process.poll()}\n{self.process.output()}"
        self._answered += len(line)
        values = json.loads(line, object_hook=lambda fields: SimpleNamespace(**fields))
        return values[0] if values else None

    def listen(self, address=None):
        self.address = address or self.host.address
        self.port = self.ask("listen", self.address)
        return self

    def connect(self, server, count=1):
        return self.ask("connect", server.address, server.port, count)

    def send(self, size):
        self.ask("send", size)

    def hold(self, holding=True):
        self.ask("hold", int(holding))

    def connections(self):
        return self.ask("status")

    def until(self, condition, what, timeout=60):
        """Returns its connections once `condition` holds for the list of them."""
        return observe(self.connections, condition, f"{what}, in {self.process}", timeout)

    def until_all(self, condition, what, timeout=60):
        return self.until(lambda found: found and all(map(condition, found)), what, timeout)

    def until_open(self, count):
        return self.until(lambda found: [c.state for c in found] == ["open"] * count,
                          f"{count} open connections")

    def until_on(self, path, timeout=60):
        return self.until_all(lambda c: c.path == path, f"the path to be {path}", timeout)


class Child(Endpoint):
    """Forked from an endpoint, with which it shares its output and its counters, and is killed."""

    def __init__(self, parent):
        self.host, self.process, self._stats = parent.host, parent.process, parent._stats
        self._commands, self._answers = (file.with_name(f"{file.name}.child")
                                         for file in (parent._commands, parent._answers))
        for file in (self._commands, self._answers):
            file.touch()
            file.chmod(0o666)
        self._answered = 0
        self.pid = parent.ask("fork")
        self._next_answer()

    def _wake(self):
        self.host.run(["sh", "-c", f"kill -USR1 {self.pid}"])


def observe(look, condition, what, timeout):
    """Like wait_until, but returns what it saw, and shows it if that is never right."""
    seen = None

    def satisfied():
        nonlocal seen
        seen = look()
        return condition(seen)

    try:
        wait_until(satisfied, what, timeout)
    except TimeoutError as error:
        raise AssertionError(f"{error}; last saw {summary(seen)}") from None
    return seen


def summary(seen):
    if isinstance(seen, list) and len(seen) > 4:
        return f"{Counter((c.state, c.path, c.reason) for c in seen)}, ending with {seen[-1]}"
    return seen


def total(connections, field):
    return sum(getattr(connection, field) for connection in connections)


def exchange(endpoints, size, timeout=60):
    """Sends `size` more bytes each way on every connection, all of which must be at rest."""
    goals = [[c.received + size for c in endpoint.connections()] for endpoint in endpoints]
    for endpoint in endpoints:
        endpoint.send(size)
    return [connection for endpoint, goal in zip(endpoints, goals) for connection
            in endpoint.until(lambda found: [c.received for c in found] == goal,
                              f"{size} more bytes on each connection", timeout)]


def finish(*endpoints):
    """Ends every stream, and checks that all that was sent arrived before a clean EOF."""
    for endpoint in endpoints:
        endpoint.ask("finish")
    ended = [connection for endpoint in endpoints for connection
             in endpoint.until_all(lambda c: c.state != "open", "the streams to end")]
    assert {connection.state for connection in ended} == {"EOF"}
    assert sorted(c.sent for c in ended) == sorted(c.received for c in ended)
    return ended


def assert_carried_by(path, connections):
    """Shunt and the kernel must agree on where all the received bytes travelled."""
    assert total(connections, "received") > 0
    for connection in connections:
        fast = 0 if path == "tcp" else connection.received
        assert (connection.path, connection.received_fast) == (path, fast), connection
        assert connection.kernel_received == connection.received - fast, connection


class Site:
    """Two hosts, or one twice, whose connections are expected to take `path`."""

    def __init__(self, server_host, client_host, path):
        self.server_host = server_host
        self.client_host = client_host
        self.path = path
        self._programs = []
        self._faults = []

    def _settings(self, overrides):
        if self.path == "tcp":
            return None
        return {"after": 0, "secret": SECRET, "transports": self.path, **overrides}

    def program(self, host, *argv, **settings):
        self._programs.append(Program(host, argv, self._settings(settings)))
        return self._programs[-1]

    def endpoint(self, host, **settings):
        self._programs.append(Endpoint(host, self._settings(settings)))
        return self._programs[-1]

    def server(self, **settings):
        return self.endpoint(self.server_host, **settings).listen()

    def client(self, **settings):
        return self.endpoint(self.client_host, **settings)

    def connected(self, count=1, **settings):
        """A server and a client with `count` connections, which may not have upgraded yet."""
        return connect(self.server(**settings), self.client(**settings), count)

    def upgraded(self, count=1, **settings):
        ends = self.connected(count, **settings)
        for end in ends:
            end.until_on(self.path)
        return ends

    def inject(self, fault):
        self._faults.append(fault)
        fault.begin()
        return fault

    def close(self):
        """Programs go first, since one that clings to a deleted device blocks its return."""
        for program in self._programs:
            program.process.kill()
            print(program.process, program.process.output()[-4000:], sep="\n")
        for fault in self._faults:
            fault.end()


def connect(server, client, count=1):
    client.connect(server, count)
    for end in (server, client):
        end.until_open(count)
    return server, client
