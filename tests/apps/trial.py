"""One run under Shunt, seen twice: by the kernel's counters and by Shunt's own."""

import contextlib
import json
from pathlib import Path
from typing import NamedTuple

from harness import BUILD, PYTHON, SECRET, Host, read_counters, shunt_env

# Loading rdma-core and making a link take a while, in which TCP may carry more than a guest's link
# or the model can make up for in a short test. With these settings the first send waits.
ON_VERBS = {"secret": SECRET, "after": 0, "wait_ms": 20_000}

# A workload's own bookkeeping, such as iperf3's control connection, is all that may be `short`.
BOOKKEEPING_BYTES = 16 << 10


class Trial:
    """Measures from its creation on. `host` must be at one end of every connection."""

    def __init__(self, host, **settings):
        self._host = host
        self._stats = host.scratch()
        self._tcp_before = host.tcp_bytes()
        self._payload_before = host.tcp_payload_bytes()
        self.env = shunt_env(stats_dir=self._stats, **settings)

    @contextlib.contextmanager
    def awaiting_verdicts(self, hosts, preloaded_ends):
        """Meanwhile no connection of `hosts` gets past its first MiB while it is `searching`."""
        hosts = list(dict.fromkeys(hosts))
        argv = [PYTHON, "-IS", Path(__file__).with_name("verdict_gate.py"), BUILD / "shunt",
                self._stats, preloaded_ends]
        with contextlib.ExitStack() as cleanup:
            for host in hosts:
                gate = cleanup.enter_context(host.start(argv))
                gate.wait_for_output("shut")
                cleanup.callback(host.run, ["nft", "delete", "table", "inet", "verdict_gate"])
            yield

    def counters(self, pid=None):
        return read_counters(self._stats, pid)

    def tcp_bytes(self):
        return self._host.tcp_bytes() - self._tcp_before

    def share_off_tcp(self, payload):
        """A lower bound, since the kernel's count includes headers and Shunt's control traffic."""
        return max(0, 1 - self.tcp_bytes() / payload)

    def summary(self, payload):
        reasons = {reason or "accelerated": count
                   for reason, count in self.counters().reasons.items()}
        return (f"{self.share_off_tcp(payload):.1%} of {payload / 1e6:,.0f} MB off TCP; "
                f"connection ends: {reasons}")

    def assert_accelerated(self, path, payload):
        assert self.share_off_tcp(payload) >= 0.95, self.summary(payload)
        counters = self.counters()
        assert counters.received[path] >= 0.9 * counters.received.total() > 0, counters
        self.assert_counted_truly()

    def assert_counted_truly(self):
        """Both ends of every connection must have run under Shunt."""
        self.counters().assert_agree_with(self._host.tcp_payload_bytes() - self._payload_before)

    def assert_on_tcp(self, reason, payload):
        assert self.tcp_bytes() >= payload > 0
        counters = self.counters()
        assert set(counters.bytes) == {"tcp"}, counters
        assert set(counters.reasons) - {"short"} == {reason}, counters
        totals = self._host.run([BUILD / "shunt", "stat", "--json", "--dir", self._stats]).stdout
        assert json.loads(totals)["tcp_bytes_by_reason"].get("short", 0) < BOOKKEEPING_BYTES, totals


class Setup(NamedTuple):
    """Where a server and its clients run so that they take `path`, and the settings that needs."""

    path: str
    server: Host
    client: Host
    settings: dict

    def trial(self):
        return Trial(self.server, **self.settings)
