"""Making and ending connections the way Spark and Hadoop do: many, fast and from any thread."""

import signal
from collections import Counter

import pytest

from endpoints import (KIB, MIB, Endpoint, assert_carried_by, connect, exchange, finish, observe,
                       on, total)
from faults import ROCE, CountedPackets

UNUSED_PORT = 1


@on("shm", "verbs")
def test_port_zero_gives_a_port_that_preloaded_and_plain_clients_reach(site):
    server, preloaded = site.upgraded()
    plain = Endpoint(site.client_host, settings=None)
    plain.connect(server)
    server.until_open(2)
    assert server.port in site.server_host.listening_ports()

    from_preloaded, from_plain, to_preloaded, to_plain = exchange([server, preloaded, plain], MIB)
    assert_carried_by(site.path, [from_preloaded, to_preloaded])
    assert_carried_by("tcp", [from_plain, to_plain])
    finish(server, preloaded, plain)


@on("tcp", "shm", "verbs")
def test_churn_from_many_threads_gives_no_false_close_stale_event_or_leak(site):
    cycles = 2000
    address = site.server_host.address
    server = site.program(site.server_host, "churn", "serve", address)
    client = site.program(site.client_host, "churn", "dial", address, server.result().port,
                          site.path, cycles)
    result = client.result(timeout=240)
    assert (result.cycles, result.replies_off_tcp) == (cycles, 0 if site.path == "tcp" else cycles)

    # A verbs link would stay for minutes.
    if site.path == "verbs":
        observe(client.counters, lambda c: not c.open_connections, "the last close", 30)
        assert (client.counters().reasons, client.counters().resets) == ({"": cycles}, 0)
        assert client.descriptors() < 64
        client.process.kill()
    for program in (server,) if site.path == "verbs" else (server, client):
        program.await_release(site.path)
        assert program.descriptors() < 64
        assert program.process.poll() is None
        if site.path != "tcp":
            counters = program.counters()
            assert (counters.reasons, counters.resets) == ({"": cycles}, 0)


@on("tcp", "shm", "verbs")
def test_any_thread_may_send_or_close_at_any_moment(site):
    rounds = 60
    address = site.server_host.address
    # The server's thread would otherwise go to sleep in the kernel before the upgrade.
    server = site.program(site.server_host, "any_thread", "echo", address, wait_ms=20_000)
    client = site.program(site.client_host, "any_thread", "dial", address, server.result().port,
                          site.path, rounds)
    client.process.wait(check=True)
    assert client.result().rounds_off_tcp == (0 if site.path == "tcp" else rounds)
    assert server.process.poll() is None


@on("tcp", "shm", "verbs")
def test_a_thousand_connects_at_once_never_block_and_each_has_one_outcome(site):
    stopped, client = site.upgraded()  # a known peer, so Shunt will try to talk to it
    live = site.server()
    stopped.process.signal(signal.SIGSTOP)

    targets = {live.port: 400, stopped.port: 300, UNUSED_PORT: 300}
    longest_call_ms = max(client.ask("connect", live.address, port, count // 2)
                          for _ in range(2) for port, count in targets.items())
    assert longest_call_ms < 2000, "a call waited for something"

    client.until_all(lambda c: c.state != "connecting", "an outcome for every connect")
    live.until_open(400)
    live.until_on(site.path)
    client.until_all(lambda c: c.peer_port != live.port or c.path == site.path, "upgrades")
    client.send(4 * KIB)
    assert_carried_by(site.path, live.until_all(lambda c: c.received == 4 * KIB, "the requests"))

    stopped.process.signal(signal.SIGCONT)
    stopped.until(lambda found: total(found, "received") == 301 * 4 * KIB, "the held requests")
    assert Counter((c.peer_port, c.state, c.outcomes) for c in client.connections()) == {
        (live.port, "open", 1): 400,
        (stopped.port, "open", 1): 301,
        (UNUSED_PORT, "ECONNREFUSED", 1): 300,
    }


@on("shm", "verbs")
@pytest.mark.parametrize("first", ["server", "client"])
def test_either_end_may_speak_first_and_upgrade_without_an_answer(site, first):
    server, client = site.connected(after=None)
    speaker, listener = (server, client) if first == "server" else (client, server)
    speaker.send(MIB)
    listener.until_all(lambda c: c.received == MIB, "the first bytes")
    [upgraded] = listener.until_on(site.path)

    speaker.send(MIB)
    [later] = listener.until_all(lambda c: c.received == 2 * MIB, "the rest")
    assert later.kernel_received == upgraded.kernel_received
    assert later.received_fast - upgraded.received_fast == MIB
    assert later.sent == 0
    finish(server, client)


@on("verbs", "roce")
def test_further_connections_to_a_known_peer_need_no_queue_pair_and_few_registrations(site):
    def rdma_footprint(end):
        return end.counters().links_made, end.rdma_objects("qp")

    ends = server, client = site.upgraded()
    before = [rdma_footprint(end) for end in ends]
    assert all(all(footprint) for footprint in before)

    client.connect(server, 31)
    for end in ends:
        end.until_open(32)
        end.until_on("verbs")
    assert_carried_by("verbs", exchange(ends, KIB))
    # One segment of the arena is in use, and the next has been registered ahead. Without windows,
    # the slabs of chunks and of rings have each doubled five times.
    most = 2 if site.server_host.model else 2 * 6
    assert all(end.counters().registrations <= most for end in ends)
    assert [rdma_footprint(end) for end in ends] == before


def test_roce_packets_carry_the_dscp_that_was_set(guests):
    ends = guests.upgraded(dscp=26)
    marked = guests.inject(CountedPackets([end.host for end in ends], f"{ROCE} ip dscp 26"))
    assert_carried_by("verbs", exchange(ends, 256 * KIB))
    assert marked.count() >= 2 * 256 // 4  # a packet holds 4 KiB at most


def test_a_host_that_prefers_verbs_still_serves_a_peer_that_has_only_rsocket(guests):
    ends = connect(guests.server(transports=None), guests.client(transports="rsocket"))
    for end in ends:
        end.until_on("rsocket")
    assert_carried_by("rsocket", exchange(ends, 64 * KIB))
