"""A fault leaves a counter, one warning, and its own reason on the bytes that it kept on TCP."""

import json
import time

from endpoints import FOR_EVER, KIB, MIB, connect, exchange, finish, observe, on
from harness import BUILD, PYTHON, SECRET, read_counters, shunt_env, wait_until

FAULTS = ("link_failures", "failovers", "failed_probes", "stalls")


def stat(end):
    return json.loads(end.host.run([BUILD / "shunt", "stat", "--json", end.pid]).stdout)


@on("verbs")
def test_a_cut_fabric_is_counted_and_its_bytes_keep_their_reason(site):
    ends = _, client = site.upgraded(report="on")
    port = site.server_host.model.devices[site.server_host][0].ports[0]
    port.cut()
    exchange(ends, 4 * MIB)
    client.send(FOR_EVER)
    observe(client.counters, lambda c: c.failed_probes > 0, "a link that cannot be made", 60)
    port.mend()
    client.until_on("verbs")
    client.send(0)

    found = stat(client)
    assert all(found["faults"][fault] > 0 for fault in FAULTS), found
    on_tcp = found["tcp_bytes_by_reason"]
    assert on_tcp["link-failed"] > 8 * MIB and on_tcp["link-failed"] > 0.9 * sum(on_tcp.values())
    assert client.process.output().count(": warn: ") == len(FAULTS)

    client.order("exit")
    log = client.process.wait().stderr
    reported = json.loads(
        client.host.run([BUILD / "shunt", "report", "--json", "-"], stdin=log).stdout)
    assert reported["tcp_bytes_by_reason"]["link-failed"] == on_tcp["link-failed"]
    assert reported["faults"] == found["faults"]


@on("verbs", "rsocket")
def test_ordinary_endings_are_no_faults(site):
    """An rsocket can learn of a death before the control channel does, so there are several."""
    server, closing = site.upgraded()
    finish(server, closing)
    closing.order("exit")
    for _ in range(4):
        server.ask("close")
        killed = site.client()
        for end in connect(server, killed):
            end.until_on(site.path)
            end.send(FOR_EVER)
        killed.until_all(lambda c: c.received > MIB, "traffic")
        killed.process.kill()
        observe(server.counters, lambda c: c.links == 0, "the links to end", 20)
    assert [getattr(server.counters(), fault) for fault in FAULTS] == [0] * 4
    assert server.process.output() == ""


@on("shm")
def test_bytes_under_shunt_off_keep_that_reason(site):
    ends = server, _ = site.upgraded()
    server.host.run([BUILD / "shunt", "off", server.pid])
    server.until_on("tcp")
    exchange(ends, MIB)
    server.host.run([BUILD / "shunt", "on", server.pid])
    wait_until(lambda: all(c.path == "shm" for c in exchange(ends, KIB)), "the upgrade")
    assert stat(server)["tcp_bytes_by_reason"]["switched-off"] >= 2 * MIB


HEARTBEATS = """
import socket, sys, time
role, address, beats = sys.argv[1:]
if role == "serve":
    end = socket.create_server((address, 7000)).accept()[0]
    while all(end.recv(25) for _ in range(4)):
        pass
else:
    end = socket.create_connection((address, 7000))
    for _ in range(int(beats)):
        end.send(bytes(100))
        time.sleep(0.07)
"""


def test_heartbeats_between_two_shunts_never_say_no_peer(model):
    """The server makes four calls for each of the client's, and so qualifies long before it."""
    server, client = model
    stats = server.scratch()
    env = shunt_env(secret=SECRET, stats_dir=stats)
    seen = set()
    with server.start([PYTHON, "-c", HEARTBEATS, "serve", server.address, 0], env) as serving:
        serving.wait_for_port(7000)
        with client.start([PYTHON, "-c", HEARTBEATS, "call", server.address, 100], env) as calling:
            while calling.poll() is None and read_counters(stats).upgrades < 2:
                seen |= set(read_counters(stats).reasons)
                time.sleep(0.01)
    assert "searching" in seen and "no-peer" not in seen
    assert read_counters(stats).upgrades == 2
