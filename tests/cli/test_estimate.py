"""shunt estimate. The shares here are far apart, so that a busy machine cannot confuse them."""

import json
import re

from apps.talking import TALK
from harness import BUILD, PYTHON

COMPUTE = [PYTHON, "-c", "sum(range(50_000_000))"]


def estimate(shunt, *command, **settings):
    file = shunt.host.scratch() / "forecast"
    shunt("estimate", "--json", "-o", file, "--", *command, **settings)
    return json.loads(file.read_text())


def test_it_only_watches_and_sees_where_the_time_goes(shunt, transfer):
    before = shunt.host.tcp_bytes()
    alone = estimate(shunt, *transfer, after=0, wait_ms=5000)
    assert shunt.host.tcp_bytes() - before > 64 << 20
    assert alone["same_host_bytes"] == alone["sent"]["tcp"] + alone["received"]["tcp"] == 128 << 20
    assert alone["eligible_share"] == 1 and alone["other_host_bytes"] == 0
    assert [size["from"] for size in alone["sizes"] if size["connections"]] == [16 << 20]
    assert 0.1 < alone["cpu_saving_at_most"] <= 1

    diluted = estimate(shunt, "sh", "-c", '"$0" "$1" "$2"; "$3" "$4" 1000000', *COMPUTE, *transfer)
    assert 0 < diluted["cpu_saving_at_most"] < 0.05 and "not worth buying" in diluted["verdict"]


def test_time_asleep_in_a_socket_call_is_not_counted(shunt):
    script = """import socket
listener = socket.create_server(("127.0.0.1", 0))
end = socket.create_connection(listener.getsockname(), timeout=1)
try: end.recv(1)
except TimeoutError: pass"""
    assert 0 < estimate(shunt, PYTHON, "-c", script)["socket_cpu_seconds"] < 0.1


def test_it_says_what_would_stay_on_tcp(shunt, transfer):
    printed = shunt("estimate", *transfer, deny="duplex").stderr
    assert re.search(r"WOULD STAY ON TCP.*\nrule +128.0 MiB +2 ", printed)
    assert "nothing to accelerate" in shunt("estimate", "true").stderr


def test_it_ends_as_the_command_did(shunt):
    shunt("estimate", "sh", "-c", "exit 7", status=7)
    assert shunt("estimate", "absent-program", status=127).stderr.count("\n") == 1


def test_bytes_between_hosts_are_told_apart(pair, build):
    server, client = pair
    with server.start([*TALK, "serve", server.address, 7000]) as echo:
        echo.wait_for_port(7000)
        result = client.run(
            [build / "shunt", "estimate", "--json", "sh", "-c",
             f"head -c 1000000 /dev/zero | socat - TCP:{server.address}:7000 >/dev/null"])
    forecast = json.loads(result.stderr)
    assert (forecast["other_host_bytes"], forecast["same_host_bytes"]) == (2_000_000, 0)
    assert forecast["eligible_share"] == 1 and "not counted" in forecast["unseen"]


def test_a_full_network_is_measured(pair, build):
    """The interface claims 10 Gbit/s, so the filter shows in the rates and the senders' times."""
    server, client = pair
    client.run([
        "tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", "80mbit", "burst", "64k",
        "limit", "100k"
    ])
    with server.start(["socat", "-u", "TCP-LISTEN:7000", "/dev/null"]) as sink:
        sink.wait_for_port(7000)
        result = client.run([build / "shunt", "estimate", "--json", "socat", "-u",
                             "/dev/zero,readbytes=25000000", f"TCP:{server.address}:7000"])
    forecast = json.loads(result.stderr)
    [host] = forecast["network"]
    assert host["link_megabits"] == 10_000 and "was not full" in forecast["verdict"]
    assert 10 < host["busy_megabits"] <= host["peak_megabits"] <= 100
    assert host["network_limited_seconds"] > 0.5 and 0 < host["retransmissions"] < host["segments"]


def test_a_reader_of_its_own_hosts_data_node_is_told_of_short_circuit_reads(shunt):
    with shunt.host.start(["socat", "-u", "/dev/zero", "TCP-LISTEN:9866"]) as data_node:
        data_node.wait_for_port(9866)
        forecast = estimate(shunt, "socat", "-u", "TCP:127.0.0.1:9866,readbytes=200000000",
                            "/dev/null")
    assert "short-circuit" in forecast["verdict"] and "trial" not in forecast["verdict"]


def test_what_outlives_the_command_can_still_write_its_errors(shunt):
    process = shunt.host.start([
        "sh", "-c", '"$@"; sleep 600', "-", BUILD / "shunt", "estimate", "sh", "-c",
        "echo early >&2; (sleep 1; echo late >&2) &"
    ])
    process.wait_for_output("(?s)early.*nothing to accelerate.*late")
