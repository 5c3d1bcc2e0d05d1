"""Measures which path a stretch of work put its bytes on."""

from harness import BUILD, SECRET, read_counters, shunt_env

from .flows import tcp_bytes_by_flow

REQUIRED_SHARE = 0.95

# A fetch's requests and frames, which the job's own count of its bytes leaves out.
FRAMING = 1.01


class Meter:
    """Watches one host, or two."""

    def __init__(self, hosts, **settings):
        self._hosts = list(dict.fromkeys(hosts))
        self._folder = hosts[0].scratch()
        self._log = self._folder / "log"
        self._log.touch()
        self.path = "shm" if len(self._hosts) == 1 else "verbs"
        self.env = shunt_env(stats_dir=self._folder, log_file=self._log,
                             **{"secret": SECRET if self.path == "verbs" else None, **settings})

    def tcp_bytes(self):
        """The first host sees all but what stays within another."""
        return self._hosts[0].tcp_bytes() + sum(host.loopback_bytes() for host in self._hosts[1:])

    def counters(self, pid=None):
        if len(self._hosts) > 1 and not self._hosts[0].model:
            for host in self._hosts:
                host.run(["sync"])
        return read_counters(self._folder, pid)

    def flows(self):
        return tcp_bytes_by_flow(self._folder)

    def verdict(self):
        return self._hosts[0].run([BUILD / "shunt", "report", self._folder], check=False).stdout

    def log(self):
        return self._log.read_text()


class Traffic:
    """What happened inside a `with Traffic(meter)` block."""

    def __init__(self, meter):
        self._meter = meter
        self._first_fetches = 0

    def __enter__(self):
        self._before = self._meter.counters()
        self._flows_before = self._meter.flows()
        self._log_start = len(self._meter.log())
        self._tcp_start = self._meter.tcp_bytes()
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self._meter.log())
            return
        self.tcp_bytes = self._meter.tcp_bytes() - self._tcp_start
        after = self._meter.counters()
        self.received = after.received - self._before.received
        self.flows = self._meter.flows() - self._flows_before
        self.reasons = after.reasons
        lines = self._meter.log()[self._log_start:].splitlines(keepends=True)
        self.warnings = "".join(line for line in lines if "]: report: " not in line)

    def allow_first_fetches(self, new_peers, fetch, report):
        """Checks that no process left more than one fetch, of `fetch` bytes, on TCP with any peer.

        TCP carries on while two processes open their devices and make their first link. That takes
        a fixed time, so its cost is no share of the job, and it is over before a second fetch from
        that peer. The later checks leave out what the `new_peers` costliest flows did put on TCP.
        """
        costliest = self.flows.most_common(new_peers)
        report(f"new peers left {', '.join(f'{size / 1e6:.1f}' for _, size in costliest)} MB "
               f"on TCP, with fetches of {fetch / 1e6:.1f} MB")
        assert costliest[0][1] <= FRAMING * fetch, f"{costliest}\n{self._meter.verdict()}"
        # Bytes that the kernel carried and the counters missed would escape the bound.
        assert self.tcp_bytes - self.flows.total() < 0.02 * self.received.total(), self.flows
        self._first_fetches = sum(size for _, size in costliest)

    def assert_off_tcp(self, payload, report):
        """`payload` is the least that must have crossed sockets, known without asking Shunt.

        Every byte that TCP carried counts against it, headers and control traffic included.
        """
        report(f"{1 - self.tcp_bytes / payload:.1%} of {payload / 1e6:.0f} MB off TCP")
        share = 1 - (self.tcp_bytes - self._first_fetches) / (payload - self._first_fetches)
        assert share >= REQUIRED_SHARE, self._meter.verdict() + self.warnings

    def assert_accelerated(self, payload, report):
        """The kernel did not carry the payload, and Shunt's counters say which path did."""
        self.assert_off_tcp(payload, report)
        assert self.received[self._meter.path] >= REQUIRED_SHARE * (payload - self._first_fetches)
        assert abs(self.received["tcp"] - self.tcp_bytes) < 0.02 * self.received.total()
