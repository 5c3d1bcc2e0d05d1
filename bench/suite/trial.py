"""One sample: starts its programs as the variant says, meters them, and gathers the evidence."""

import re
import shlex
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness import LIBRARY, Host, Process, Result, read_counters

from .metrics import Figures
from .paths import Evidence
from .testbed import PROGRAMS, Testbed, two_cores
from .variants import Side, Variant

Argv = Sequence[object]
PATIENCE = 180  # seconds that a program may overrun


class BenchError(Exception):
    """Something that the user can mend, or a sample that failed."""


@dataclass(frozen=True)
class Options:
    seconds: float = 1
    churn_seconds: float = 600
    settings: Mapping[str, str] = field(default_factory=dict)  # the user's SHUNT_* variables
    wrapper: str = ""
    verbose: bool = False


def read_figures(output: str) -> Figures:
    """The "name value" lines that the suite's own programs print."""
    return {name: float(value)
            for name, value in re.findall(r"^([\w.]+) (-?[\d.]+(?:[eE][-+]?\d+)?)$", output, re.M)}


def find_number(pattern: str, output: str) -> float:
    if match := re.search(pattern, output, re.MULTILINE):
        return float(match[1])
    raise BenchError(f"found no {pattern!r} in:\n{output[-2000:]}")


class Trial:
    def __init__(self, bed: Testbed, variant: Variant, options: Options, length: float) -> None:
        self.bed = bed
        self.variant = variant
        self.options = options
        self.seconds = options.seconds * length
        self.address = bed.server.rdma_address
        self.port = bed.free_port()
        self.folder = bed.server.scratch()
        self.settings = dict(options.settings)
        self.evidence = Evidence()
        self.cpu_seconds = 0.0  # of the programs that have ended, from their start
        self.warnings: list[str] = []
        self._running: list[Process] = []
        self._fetched = False
        self._kernel_before = bed.kernel_bytes()
        if variant.library == "shunt" and bed.client is not bed.server:
            transport = "rsocket" if variant.path == "rsocket" else "verbs"
            self.settings.update(SHUNT_SECRET=bed.secret, SHUNT_TRANSPORTS=transport)

    def __enter__(self) -> "Trial":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._running:
            process.kill()
        self._fetch_counters()  # those of a failed sample must not reach the next
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def whole_seconds(self) -> int:
        """For tools that take no fractions."""
        return max(1, round(self.seconds))

    def cpus(self, side: Side) -> str:
        if self.bed.client is not self.bed.server:
            return "-"
        first, second = two_cores()
        if self.variant.cores == "both":
            return f"{first},{second}"
        return str(second if side == "server" and self.variant.cores == "one each" else first)

    def start(self, side: Side, argv: Argv, env: Mapping[str, object] | None = None) -> Process:
        library = self.variant.library if side in self.variant.preloaded else None
        preload = {"shunt": LIBRARY, "empty": PROGRAMS / "libempty.so", None: "-"}[library]
        wrapper = self.options.wrapper.replace("{side}", side)
        command = [*shlex.split(wrapper), PROGRAMS / "launch", self.cpus(side), preload, *argv]
        if library == "shunt":
            env = {**self.settings, "SHUNT_STATS_DIR": self.bed.counters, **(env or {})}
        host: Host = self.bed.server if side == "server" else self.bed.client
        self._running.append(host.start(command, env))
        if self.options.verbose:
            print(self._running[-1], file=sys.stderr)
        return self._running[-1]

    def serve(self, argv: Argv) -> Process:
        server = self.start("server", argv)
        server.wait_for_port(self.port)
        return server

    def run(self, argv: Argv, env: Mapping[str, object] | None = None) -> str:
        return self.finish(self.start("client", argv, env))

    def finish(self, process: Process, seconds: float = 0) -> str:
        """Waits for a program that must succeed, and returns its output."""
        return self._account(process, process.wait(seconds + 10 * self.seconds + PATIENCE), (0,))

    def stop(self, server: Process, number: int = signal.SIGTERM) -> None:
        server.signal(number)
        self._account(server, server.wait(PATIENCE), (0, 128 + number))

    def figures(self, operations: float, seconds: float, size: float = 0,
                cpu_seconds: float | None = None) -> Figures:
        """The usual figures, for operations that each move `size` bytes."""
        if operations <= 0 or seconds <= 0:
            raise BenchError("the workload completed nothing")
        cpu = self.cpu_seconds if cpu_seconds is None else cpu_seconds
        figures = {"rate": operations / seconds, "each_us": seconds / operations * 1e6,
                   "cpu_us": cpu / operations * 1e6}
        if size:
            figures["gbit"] = operations * size * 8 / seconds / 1e9
        return figures

    def own_figures(self, printed: Figures, size: float = 0) -> Figures:
        """The same, from one of the suite's own programs, which meter only their timed part."""
        self.note_bytes(printed)
        latencies = {name: printed[name] for name in ("latency_us", "p99_us") if name in printed}
        return latencies | self.figures(printed["operations"], printed["seconds"], size,
                                        printed["cpu_seconds"])

    def note_bytes(self, printed: Figures) -> None:
        self.evidence.payload_bytes = printed.get("payload_bytes", 0)
        if "kernel_bytes" in printed:
            self.evidence.kernel_bytes = printed["kernel_bytes"]
            self.evidence.whole_run = False

    def complete_evidence(self) -> Evidence:
        if self.evidence.whole_run:
            self.evidence.kernel_bytes = self.bed.kernel_bytes() - self._kernel_before
        self._fetch_counters()
        for host in self.bed.hosts:
            counters = read_counters(self.folder / f"counters-{host.address}")
            self.evidence.shunt_bytes = dict(counters.sent + Counter(self.evidence.shunt_bytes))
            self.evidence.reasons = dict(counters.reasons + Counter(self.evidence.reasons))
        return self.evidence

    def _fetch_counters(self) -> None:
        if self.variant.library != "shunt" or self._fetched:
            return
        self._fetched = True
        for host in self.bed.hosts:
            if host.channel.open:
                host.run(["sh", "-c", 'cp -r "$0" "$1" && rm -f "$0"/*', self.bed.counters,
                          self.folder / f"counters-{host.address}"])

    def _account(self, process: Process, result: Result, statuses: tuple[int, ...]) -> str:
        if self.options.verbose:
            print(result.stdout + result.stderr, file=sys.stderr)
        # The loader only warns of a library that it cannot preload.
        if result.returncode not in statuses or "cannot be preloaded" in result.stderr:
            others = "".join(f"\n{other} said:\n{other.output()[-1000:]}"
                             for other in self._running if other is not process)
            raise BenchError(f"{process} ended with {result.returncode}\n"
                             f"{process.output()[-2000:]}{others}")
        self.warnings += re.findall(r"^shunt\[\d+\]: (.*)", result.stderr, re.MULTILINE)
        self.cpu_seconds += find_number(r"^launch: cpu_seconds (\S+)", result.stderr)
        return result.stdout
