"""Many peers: what each costs the process that serves them, and that all of them upgrade."""

import json
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from endpoints import FOR_EVER, KIB, MIB, assert_carried_by, finish, observe, on
from harness import PYTHON, SECRET, crowd, shunt_env
from harness.counters import PATHS

ORDINARY_USER = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
USUAL_LIMIT = ("prlimit", f"--memlock={8 * MIB}")


def env_for(path):
    """A spinning thread would poll as often as time allows."""
    return shunt_env(secret=SECRET, transports=path, spin_us=0)


def take_turns_off_tcp(peers):
    figures = peers.take_turns()
    assert figures["bytes_on_tcp"] == 0
    return figures["messages"]


def polls_for_a_message(model, server, peers):
    before = model.counters(server.process.pid).polls
    messages = take_turns_off_tcp(peers)
    return (model.counters(server.process.pid).polls - before) / messages


@pytest.mark.parametrize("model, count", [
    ("mlx5", 1000), ("irdma", 100), ("bnxt_re", 100), ("hns", 100)], indirect=["model"])
def test_a_peer_costs_64_kib_one_descriptor_and_no_polls(model, count, report):
    left, right = model
    env = env_for("verbs")
    with crowd.server(left, env) as server:
        with crowd.star(right, env, server, "verbs", 2) as peers:
            few_polls = polls_for_a_message(model, server, peers)
            few_descriptors = server.descriptors()
        with crowd.star(right, env, server, "verbs", count) as peers:
            polls = polls_for_a_message(model, server, peers)
            pinned = model.counters(server.process.pid).pinned_bytes
            # The program has a descriptor of its own for each connection.
            assert server.descriptors() <= few_descriptors + 2 * count + 8
    assert pinned <= 64 * KIB * count
    if model.profile in ("mlx5", "irdma"):  # the others cannot resize a completion queue
        assert polls <= 1.5 * few_polls
    report(f"{count} peers: {pinned // count // KIB} KiB each, {polls:.1f} polls for a message "
           f"against {few_polls:.1f} with 2, {peers.arrival}")


def test_a_hundred_peers_fit_in_8_mib_on_mlx5(model):
    env = env_for("verbs")
    with (crowd.server(model[0], env, USUAL_LIMIT + ORDINARY_USER) as server,
          crowd.star(model[1], env, server, "verbs", 100) as peers):
        take_turns_off_tcp(peers)
        assert model.counters(server.process.pid).peak_pinned_bytes <= 8 * MIB


def test_64_processes_connect_all_to_all(model, report):
    with crowd.mesh(model[0], env_for("verbs"), "verbs", 64) as peers:
        take_turns_off_tcp(peers)
        report(str(peers.arrival))


@pytest.mark.slow
def test_an_ordinary_user_with_8_mib_has_64_peers_on_soft_roce(guests, report):
    """One emulated processor cannot start many at once."""
    env = env_for("verbs")
    with (crowd.server(guests.server_host, env, USUAL_LIMIT + ORDINARY_USER) as server,
          crowd.star(guests.client_host, env, server, "verbs", 64, at_once=2) as peers):
        take_turns_off_tcp(peers)
        status = guests.server_host.read(f"/proc/{server.process.pid}/status")
        pinned = int(re.search(r"VmPin:\s*(\d+)", status)[1]) * KIB
        assert 0 < pinned <= 64 * KIB * 64
        assert server.descriptors() <= 2 * 64 + 32
        report(f"{pinned // KIB} KiB pinned, {server.descriptors()} descriptors, {peers.arrival}")


def links_of(end):
    return len(end.rdma_objects("qp"))


@pytest.mark.parametrize("site, centre_connects", indirect=["site"], argvalues=[
    pytest.param("verbs", False, id="a server"), pytest.param("verbs", True, id="a client"),
    pytest.param("roce", False, id="a server on Soft-RoCE", marks=pytest.mark.lab)])
def test_a_ninth_link_is_made_only_for_a_stream_that_pays_for_it(site, centre_connects):
    """All twelve peers come at once to a client, and one by one to a server.

    One emulated processor cannot open twelve devices in one search, so guests run only the second.
    """
    defaults = {"after": None}
    centre = site.client(**defaults) if centre_connects else site.server(**defaults)
    peers = [(site.server if centre_connects else site.client)(**defaults) for _ in range(12)]
    for number, peer in enumerate(peers, 1):
        if centre_connects:
            centre.connect(peer)
            continue
        peer.connect(centre)
        peer.send(MIB)
        centre.until(lambda found, n=number: len(found) == n and found[-1].received == MIB and
                     (found[-1].path == "verbs" or found[-1].reason == "many-peers"), "a verdict")
    if centre_connects:
        centre.send(MIB)
    expected = {("verbs", ""): 8, ("tcp", "many-peers"): 4}
    centre.until(lambda found: Counter((c.path, c.reason) for c in found) == expected, "8 links")
    assert links_of(centre) == 8

    left_out = next(n for n, c in enumerate(centre.connections()) if c.path == "tcp")
    peers[left_out].send(FOR_EVER)
    centre.until(lambda found: found[left_out].received > found[left_out].kernel_received + MIB,
                 "the stream to leave TCP")
    assert links_of(centre) == 9


@on("verbs")
def test_a_slow_stream_never_pays_for_a_ninth_link(site):
    server = site.server(after=None)
    for _ in range(8):
        peer = site.client(after=None)
        peer.connect(server)
        peer.send(MIB)
        peer.until_on("verbs")
    ninth = site.client(after=None)
    ninth.connect(server)
    for count in range(1, 21):
        ninth.send(MIB)
        last = server.until(lambda found, n=count: found[8:] and found[8].received == n * MIB,
                            "the next MiB")[8]
        time.sleep(0.2)
    assert (last.reason, last.kernel_received) == ("many-peers", 20 * MIB)
    assert links_of(server) == 8


def more_connections_than_receives(site):
    """A write on each takes a receive, and their links have the room for that."""
    server = site.server()
    clients = [site.client() for _ in range(20)]
    for client in clients:
        client.connect(server, 28)
        client.until_on("verbs")
    server.until_on("verbs")
    return server, clients


@on("verbs", "roce")
def test_writes_that_find_the_shared_receives_used_up_arrive_later(site):
    server, clients = more_connections_than_receives(site)
    server.process.signal(signal.SIGSTOP)
    for client in clients:
        client.send(100)
        client.until_all(lambda c: c.sent == 100, "the sends")
    server.process.signal(signal.SIGCONT)
    assert_carried_by("verbs", server.until_all(lambda c: c.received == 100, "every byte"))
    if site.server_host.model:
        assert site.server_host.model.counters().rnr_events > 0
    finish(server, *clients)


@on("verbs")
def test_a_program_that_is_away_has_its_shared_receives_posted_again(site):
    """Otherwise the senders' devices would retry until it came back."""
    server, clients = more_connections_than_receives(site)
    server.order("away")
    server.process.wait_for_output("away")
    sent = site.server_host.model.devices[site.client_host][0].ports[0].bytes_sent
    probes = sent()
    for client in clients:
        client.send(100)
    observe(sent, lambda count: count == probes + 560 * 100, "every write to land", 30)


@on("tcp", "shm")
def test_epoll_keeps_the_order_of_arrival_among_more_peers_than_it_polls(site):
    program = Path(__file__).with_name("arrival_order.py")
    env = None if site.path == "tcp" else shunt_env(after=0)
    result = site.server_host.run([PYTHON, "-IS", program, 80, PATHS.index(site.path)], env)
    seen = json.loads(result.stdout)
    assert seen["reported"] == seen["written"]
    assert seen["on_tcp"] == (200 if site.path == "tcp" else 0)
