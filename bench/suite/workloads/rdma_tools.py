"""Workloads made of rdma-core's rstream and of perftest."""

from typing import Literal

from harness import require, wait_until

from ..metrics import Figures
from ..trial import Trial, find_number

Test = Literal["latency", "bulk", "stream"]

SIZES = {"latency": 64, "bulk": 64 * 1024, "stream": 64}

# These tools take a count and no duration. Roughly a second's worth, emulated and on hardware:
COUNTS = {"latency": (1000, 200_000), "bulk": (300, 50_000), "stream": (8000, 2_000_000)}
STREAM_BURST = 2000


def _count(trial: Trial, test: Test) -> int:
    emulated, real = COUNTS[test]
    return max(5, round((emulated if trial.bed.emulated else real) * trial.seconds))


def _bursts(trial: Trial, test: Test) -> tuple[int, int]:
    """How many messages go one way before as many come back, and how often that is done."""
    count = _count(trial, test)
    if test == "latency":
        return 1, count
    if test == "bulk":
        return count, 1
    # Closing hands back whatever is unread, so the last burst must be a small part of the run.
    return STREAM_BURST, max(count // STREAM_BURST, 20 if trial.variant.library else 1)


def _await_listener(trial: Trial) -> None:
    """rdma_cm has ports of its own, which /proc/net/tcp does not list."""
    wait_until(lambda: f":{trial.port} " in trial.bed.server.run(
        ["rdma", "resource", "show", "cm_id"]).stdout, f"an RDMA listener on {trial.port}")


def rstream(trial: Trial, test: Test) -> Figures:
    require("rstream")
    size = SIZES[test]
    burst, turns = _bursts(trial, test)
    native = trial.variant.path == "rdma"
    command = ["rstream", "-p", trial.port, "-S", size, "-C", burst, "-I", turns, "-T", "b",
               *([] if native else ["-T", "s"])]
    # rstream has no warm-up and starts its clock after one exchange, which therefore has to wait
    # for the upgrade, as native rsocket's connect does for its queue pair.
    trial.settings.update(SHUNT_AFTER="0", SHUNT_WAIT_MS="20000")
    server = trial.start("server", [*command, "-b", trial.address])
    if native:
        _await_listener(trial)
    else:
        server.wait_for_port(trial.port)
    output = trial.run([*command, "-s", trial.address])
    trial.finish(server)

    transfers = 2 * burst * turns
    each_us = find_number(r"^custom.* ([\d.]+)$", output)
    trial.evidence.payload_bytes = transfers * size
    seconds = find_number(r"^custom.* ([\d.]+)s ", output)
    # It prints both to two decimals: use the one that has more digits.
    if each_us > seconds:
        seconds = each_us * transfers / 1e6
    figures = trial.figures(transfers, seconds, size)
    return figures | ({"mean_us": figures["each_us"]} if test == "latency" else {})


def perftest(trial: Trial, test: Test) -> Figures:
    """RDMA writes. It would race with itself under -R, so it takes the first device."""
    tool = "ib_write_lat" if test == "latency" else "ib_write_bw"
    require(tool)
    size = SIZES[test]
    count = _count(trial, test) * (1 if test == "latency" else 2)
    command = [tool, "-F", "-p", trial.port, "-s", size, "-n", count, "--report_gbits"]
    server = trial.start("server", command)
    server.wait_for_port(trial.port)
    output = trial.run([*command, trial.address])
    trial.finish(server)

    trial.evidence.payload_bytes = count * size

    def column(number: int) -> float:
        return find_number(rf"^ *{size}\s+{count}(?:\s+\S+){{{number - 3}}}\s+([\d.]+)", output)

    if test == "latency":  # bytes, iterations, min, max, typical, mean, deviation, p99
        return {"latency_us": column(5), "mean_us": column(6), "p99_us": column(8)}
    rate = column(5) * 1e6  # bytes, iterations, peak, mean, millions of messages a second
    return {"rate": rate, "gbit": rate * size * 8 / 1e9}
