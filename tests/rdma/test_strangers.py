"""Whoever is not the other end gets nothing, and a peer that misbehaves hurts only itself."""

import contextlib
import json
import signal
from pathlib import Path

import pytest

from endpoints import FOR_EVER, KIB, MIB, Site, assert_carried_by, exchange, finish, on
from harness import PYTHON

PORT_RANGE = "net.ipv4.ip_local_port_range"
GREETING_SIZE = 64
PROOF_SIZE = 80  # an empty frame with its MAC
FRAMES = {"channel": 3, "switch": 6, "hand-back": 7, "last": 11, "window": 15, "unknown": 100}
WILD_WRITES = {
    "key": ("key", 1 << 20),
    "address": ("address", 1 << 40),
    "message": ("opcode", 2),
    "window": ("immediate", 1 << 15),  # says that it has moved to a window that was never offered
    "credit": ("immediate", 1 << 28),
    "permits": ("immediate", 7 << 29),
}


class Stranger:
    def __init__(self, host, *argv):
        self.process = host.start([PYTHON, "-IS", Path(__file__).with_name("stranger.py"), *argv])

    def says(self, fact):
        return json.loads(self.process.wait_for_output(rf'^\{{.*"{fact}".*\}}$')[0])[fact]


@contextlib.contextmanager
def one_ephemeral_port(host, port):
    """A stranger would have to guess the next connection's port, or take them all."""
    file = f"/proc/sys/{PORT_RANGE.replace('.', '/')}"
    before = host.read(file)
    host.run(["tee", file], stdin=f"{port} {port}")
    try:
        yield
    finally:
        host.run(["tee", file], stdin=before)


def connect_past_stranger(server, client, port, *act):
    with one_ephemeral_port(client.host, port):
        stranger = Stranger(client.host, *act)
        stranger.says("ready")
        client.connect(server)
    server.until_open(1)
    return stranger


def assert_upgrades_under_traffic(path, ends):
    for end in ends:
        end.send(FOR_EVER)
    for end in ends:
        end.until_on(path)
    finish(*ends)


@pytest.fixture
def one_guest(guests):
    """Only in a guest are the tests sure to be root, who can become another user."""
    with contextlib.closing(Site(guests.server_host, guests.server_host, "shm")) as made:
        yield made


def test_another_user_who_holds_the_rendezvous_name_gets_nothing(one_guest):
    ends = server, client = one_guest.server(), one_guest.client()
    stranger = connect_past_stranger(*ends, 61001, "squat_local", server.address, server.port)
    assert stranger.says("received") == 0
    assert server.counters().rejected > 0
    assert_carried_by("tcp", exchange(ends, 256 * KIB))
    stranger.process.kill()
    assert_upgrades_under_traffic("shm", ends)


@on("shm")
def test_a_strangers_descriptors_are_refused_if_the_kernel_can_refuse_them(site):
    ends = site.upgraded()
    stranger = Stranger(site.server_host, "pass_descriptors")
    taken = stranger.says("taken")
    assert "owner" in taken
    assert any(taken.values()) != stranger.says("refusable")
    assert_carried_by("shm", exchange(ends, 256 * KIB))


def test_another_user_who_poses_as_the_server_gets_nothing(one_guest):
    ends = server, client = one_guest.server(transports="none"), one_guest.client()
    stranger = connect_past_stranger(*ends, 61002, "lure_local", server.address, server.port)
    assert stranger.says("received") == 0
    client.until_all(lambda c: c.reason == "auth", "the refusal")
    assert_carried_by("tcp", exchange(ends, MIB))
    finish(*ends)


def test_holding_the_udp_port_and_replaying_its_hello_give_nothing(guests):
    ends = server, client = guests.server(ports=7900), guests.client()
    with one_ephemeral_port(client.host, 61003):
        squatter = Stranger(client.host, "squat_udp", client.host.address)
        squatter.says("ready")
        server.process.signal(signal.SIGSTOP)
        client.connect(server)
    server.process.signal(signal.SIGCONT)
    assert squatter.says("received") == GREETING_SIZE + PROOF_SIZE
    assert server.counters().rejected > 0
    assert_carried_by("tcp", exchange(ends, 64 * KIB))

    # The replayer needs the control port, and must not be overtaken by a true hello.
    server.until(lambda _: server.host.listening_ports() == {server.port}, "its listener to close")
    server.process.signal(signal.SIGSTOP)
    squatter.process.kill()
    replayer = Stranger(server.host, "replay", squatter.says("hello"), server.address,
                        client.host.address)
    replayer.says("ready")
    client.send(256 * KIB)
    assert replayer.says("received") == GREETING_SIZE + PROOF_SIZE
    assert client.counters().rejected > 0
    assert not client.rdma_objects("qp")

    server.process.signal(signal.SIGCONT)
    assert_upgrades_under_traffic("verbs", ends)


@on("roce")
def test_verbs_leaves_nothing_for_a_stranger_to_connect_to(site):
    """Nor does it open a device twice for the sake of rsocket, which no peer has asked for."""
    for end in site.upgraded(transports=None):
        assert end.rdma_objects("qp") and not end.rdma_resources("cm_id")
        files = end.host.run(["ls", "-l", f"/proc/{end.pid}/fd"]).stdout
        assert files.count("/dev/infiniband/") == 1


@on("shm")
def test_another_protocol_version_stays_on_tcp(site):
    server = site.server()
    stranger = Stranger(server.host, "from_the_future", server.address, server.port)
    assert stranger.says("received") == GREETING_SIZE
    server.until_all(lambda c: (c.state, c.path, c.reason) == ("open", "tcp", "version"), "why")


@on("shm")
@pytest.mark.parametrize("act", [["scribble"], *(["forge_frames", n] for n in FRAMES.values())],
                         ids=["scribble", *FRAMES])
def test_a_wild_peer_ends_only_its_own_connections(site, act):
    victim, honest = site.upgraded()
    wild = site.client()
    wild.connect(victim)
    victim.until_open(2)
    victim.until_on("shm")
    wild.process.signal(signal.SIGSTOP)
    assert Stranger(wild.host, act[0], wild.pid, *act[1:]).says("struck") > 0

    for end in (victim, honest):
        end.send(8 * MIB)
    bystander, struck = victim.until(
        lambda found: found[0].received == 8 * MIB and found[1].state != "open", "the outcome")
    assert (struck.state, struck.received) == ("ECONNRESET", 0)
    assert_carried_by("shm", [bystander, *honest.until_all(lambda c: c.received == 8 * MIB, "all")])


@on("verbs")
@pytest.mark.parametrize("what, mask", WILD_WRITES.values(), ids=WILD_WRITES)
def test_a_wild_write_harms_only_its_own_connection(site, what, mask):
    """Its connection may carry on over TCP or be reset, but each byte is checked on arrival."""
    victim, honest = site.upgraded()
    wild = site.client()
    wild.connect(victim)
    victim.until_open(2)
    for end in (victim, wild):
        end.until_on("verbs")
    wild.host.model.set(strict=False)
    wild.host.model.garble(wild.pid, what, mask)
    wild.send(64)
    victim.until(lambda found: found[1].state != "open" or found[1].received, "the wild write")

    for end in (victim, honest, wild):
        end.send(8 * MIB)
    bystander, struck = victim.until(
        lambda found: all(c.received >= 8 * MIB or c.state != "open" for c in found), "the outcome")
    assert struck.state == "ECONNRESET" or (struck.state == "open" and struck.kernel_received > 0)
    assert_carried_by("verbs",
                      [bystander, *honest.until_all(lambda c: c.received == 8 * MIB, "all")])
