"""A server and its client, moving about so many megabytes and checking what they can."""

import hashlib
import itertools
import json
import random
import re
import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from harness import BUILD, Host, Process, Result, require

MEGABYTE = 1_000_000
JAVA = ["java", "-Xmx64m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
        "-cp", BUILD / "tests/programs"]

# The lab's hosts serve many tests, and an old port may still be in TIME_WAIT.
ports = itertools.count(7100)


class End(NamedTuple):
    host: Host
    env: Mapping[str, str]

    def serve(self, port: int, *argv: object) -> Process:
        require(str(argv[0]))
        process = self.host.start(argv, self.env)
        process.wait_for_port(port)
        return process

    def run(self, *argv: object) -> Result:
        require(str(argv[0]))
        return quiet(self.host.run(argv, self.env))


class Outcome(NamedTuple):
    payload: int  # at least this many bytes arrived, by the programs' own account
    speed: str = ""


Workload = Callable[[End, End, int], Outcome]


def quiet(result: Result) -> Result:
    """Checks that Shunt was loaded where it was asked for, and logged no error."""
    assert not re.search(r"^shunt\[\d+\]: error|ld\.so:", result.stderr, re.MULTILINE), result
    return result


def finish(server: Process, number: int = 0, status: int = 0) -> Result:
    """Waits for a server to end in good order, after a signal if it needs one."""
    server.signal(number)
    result = server.wait()
    assert result.returncode == status, result
    return quiet(result)


def find(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    assert match, f"no {pattern!r} in:\n{text}"
    return match[1]


def random_file(path: Path, size: int) -> str:
    """Returns the SHA-256 of what it wrote."""
    generator, digest = random.Random(size), hashlib.sha256()
    with open(path, "wb") as file:
        for offset in range(0, size, MEGABYTE):
            block = generator.randbytes(min(MEGABYTE, size - offset))
            digest.update(block)
            file.write(block)
    return digest.hexdigest()


def redis(server: End, client: End, megabytes: int) -> Outcome:
    port, value_size = next(ports), 4096
    requests = megabytes * MEGABYTE // (2 * value_size)
    with server.serve(port, "redis-server", "--port", port, "--save", "", "--protected-mode", "no",
                      "--bind", server.host.address) as process:
        result = client.run("redis-benchmark", "-h", server.host.address, "-p", port, "-c", 10,
                            "-t", "set,get", "-n", requests, "-d", value_size, "--csv")
        served = client.run("redis-cli", "-h", server.host.address, "-p", port,
                            "info", "commandstats").stdout
        finish(process, signal.SIGTERM)
    for command in ("set", "get"):
        assert int(find(rf"cmdstat_{command}:calls=(\d+)", served)) == requests
    rate = float(find(r'"GET","([\d.]+)"', result.stdout))
    return Outcome(2 * requests * value_size, f"{rate:,.0f} requests/s")


def iperf3(*options: object) -> Workload:
    def workload(server: End, client: End, megabytes: int) -> Outcome:
        port = next(ports)
        with server.serve(port, "iperf3", "--server", "--one-off", "--port", port) as process:
            result = client.run("iperf3", "--client", server.host.address, "--port", port, "--json",
                                "--bytes", megabytes * MEGABYTE, *options)
            finish(process)
        received = json.loads(result.stdout)["end"]["sum_received"]
        return Outcome(received["bytes"], f"{received['bits_per_second'] / 1e9:,.2f} Gbit/s")
    return workload


def sockperf(server: End, client: End, _megabytes: int) -> Outcome:
    """Runs for a second, since sockperf cannot be told an amount."""
    port, size = next(ports), 16384
    common = ["--tcp", "--ip", server.host.address, "--port", port]
    with server.serve(port, "sockperf", "server", *common) as process:
        output = client.run("sockperf", "ping-pong", *common, "--time", 1, "--msg-size", size,
                            "--data-integrity").stdout
        finish(process, signal.SIGINT)
    assert "ERROR" not in output, output
    assert "dropped messages = 0; # duplicated messages = 0; # out-of-order messages = 0" in output
    return Outcome(2 * size * int(find(r"Total Run.*ReceivedMessages=(\d+)", output)))


def socat(server: End, client: End, megabytes: int) -> Outcome:
    port, file = next(ports), client.host.scratch() / "data"
    digest = random_file(file, megabytes * MEGABYTE)
    command = ["socat", "-b", 65536, "-u"]
    with server.serve(port, *command, f"TCP-LISTEN:{port}", "EXEC:sha256sum") as process:
        client.run(*command, f"OPEN:{file}", f"TCP:{server.host.address}:{port}")
        printed = process.wait_for_output(r"^(\w{64}) ")
        finish(process)
    file.unlink()
    assert printed[1] == digest
    return Outcome(megabytes * MEGABYTE)


def check_echo(client: End, address: str, port: int, connections: int, megabytes: int) -> Outcome:
    each = megabytes * MEGABYTE // (2 * connections)
    result = client.run(*JAVA, "NioEcho", "client", address, port, connections, each)
    assert result.stdout == f"verified {connections * each}\n"
    return Outcome(2 * connections * each)


def java_nio(server: End, client: End, megabytes: int) -> Outcome:
    port = next(ports)
    with server.serve(port, *JAVA, "NioEcho", "server", port) as process:
        outcome = check_echo(client, server.host.address, port, 2, megabytes)
        finish(process, signal.SIGTERM, status=128 + signal.SIGTERM)
    return outcome


WORKLOADS: dict[str, Workload] = {
    "redis": redis,
    "iperf3": iperf3(),
    "iperf3-sendfile": iperf3("-Z"),
    "iperf3-reverse": iperf3("-R"),
    "iperf3-parallel": iperf3("-P", 8),
    "sockperf": sockperf,
    "socat": socat,
    "java-nio": java_nio,
}
