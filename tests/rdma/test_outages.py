"""The network fails while both processes live. Only the kernel's socket may end a connection."""

import signal
import socket
import time

import pytest

from endpoints import KIB, MIB, Site, assert_carried_by, exchange, finish, observe, on
from faults import DeletedDevice, DroppedPackets, InterfaceDown, Outage
from test_faults import (assert_flowing_off_tcp, assert_frees_everything, await_ending,
                         await_progress, start_traffic)

KEEPALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
             (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1),
             (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 2)]
CONTROL_CHANNELS_SILENCE = 25
SETTLING_TIME = 1  # after which a sender knows that its last write has landed


def keepalive(idle):
    return [*KEEPALIVE, (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, idle)]


def user_timeout(seconds):
    return [(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, seconds * 1000)]


@pytest.fixture
def twin(site):
    """The same two hosts, for programs without Shunt."""
    made = Site(site.server_host, site.client_host, "tcp")
    yield made
    made.close()


@pytest.fixture
def renewed_device(lab):
    """After its interface has been down, Soft-RoCE no longer serves rdma_cm, even for rping."""
    lab.require_emulation()
    yield
    renewal = DeletedDevice(lab[0])
    renewal.begin()
    renewal.end()


def on_the_model_and_slowly(*paths):
    return pytest.mark.parametrize("site", indirect=True, argvalues=[
        "verbs", *(pytest.param(path, marks=[pytest.mark.lab, pytest.mark.slow])
                   for path in paths)])


def hosts_of(site):
    return [site.server_host, site.client_host]


def connection_with(site, options=()):
    ends = site.upgraded()
    for end in ends:
        for option in options:
            end.ask("option", *option)
    assert_carried_by(site.path, exchange(ends, 100))
    return ends


def states(ends):
    return [connection.state for end in ends for connection in end.connections()]


def assert_back_on(path, ends):
    for end in ends:
        end.until_on(path)
        await_progress(end)  # lets TCP's last bytes land
    for end in ends:
        assert_flowing_off_tcp(path, end)


def cut_control_channel(host, server):
    """Destroys the sockets between the hosts that are not the program's. Returns how many."""
    others = f"dst {server.address} or src {server.address}"
    spared = f"sport != :{server.port} and dport != :{server.port}"
    return len(host.run(["ss", "--kill", "--tcp", "--no-header", "state", "established",
                         f"( {others} ) and {spared}"]).stdout.splitlines())


def block_control_channel(site, server):
    spared = " ".join(f"th {end} != {{ {server.port}, 4791 }}" for end in ("sport", "dport"))
    fault = site.inject(DroppedPackets(hosts_of(site), f'iifname "eth0" ip protocol {{ tcp, udp }} '
                                                       f"{spared}"))
    assert [cut_control_channel(host, server) for host in hosts_of(site)] == [1, 1]
    return fault


@on_the_model_and_slowly("roce", "rsocket")
def test_connections_outlive_a_long_outage_as_on_tcp(site, twin):
    if site.server_host.model:  # or TCP's back-off would take most of the time
        for host in hosts_of(site):
            host.run(["sysctl", "-e", "net.ipv4.tcp_rto_max_ms=2000", "net.ipv4.tcp_retries2=100",
                      "net.ipv4.tcp_orphan_retries=100"])
    idle, patient, busy, closing = ([connection_with(each, options) for each in (site, twin)]
                                    for options in ((), keepalive(70), (), ()))
    impatient = connection_with(site, keepalive(1))
    for ends in busy:
        start_traffic(ends)
    time.sleep(SETTLING_TIME)

    outage = site.inject(Outage(hosts_of(site)))
    ends_at = time.monotonic() + CONTROL_CHANNELS_SILENCE + 4
    for server, _ in closing:
        server.send(10 * KIB)
        server.until_all(lambda c: c.unsent == 0, "the last send")
        server.ask("close")
    for end in impatient:
        assert await_ending(end).state == "ETIMEDOUT"
        end.ask("close")
    time.sleep(CONTROL_CHANNELS_SILENCE - 5)
    for end in impatient:
        assert_frees_everything(end, site.path)
        observe(lambda: end.host.run(["ss", "-Hatup"]).stdout.count(f"pid={end.pid},"),
                lambda sockets: sockets == (end is impatient[0]), "all but the listener to go", 10)
    time.sleep(max(ends_at - time.monotonic(), 0))
    outage.end()

    for each, ends in zip((site, twin) * 2, idle + patient):
        assert_carried_by(each.path, exchange(ends, 100))
    for _, client in closing:
        ended = await_ending(client, 60)
        assert (ended.state, ended.received) == ("EOF", 100 + 10 * KIB)
    assert_back_on(site.path, busy[0])
    for ends in idle + patient + busy:
        finish(*ends)


@pytest.mark.parametrize("seconds", [3, pytest.param(30, marks=pytest.mark.slow)])
def test_an_idle_connection_outlives_an_interface_that_goes_down(renewed_device, guests, seconds):
    """That fails its link. With a replay to deliver, it would time out."""
    ends = connection_with(guests, user_timeout(1))
    time.sleep(SETTLING_TIME)
    fault = guests.inject(InterfaceDown(guests.server_host))
    time.sleep(seconds)
    fault.end()
    assert states(ends) == ["open"] * 2
    for end in ends:
        end.ask("option", *user_timeout(0)[0])
    exchange(ends, 100)
    finish(*ends)


@on_the_model_and_slowly("roce")
def test_the_programs_own_options_end_a_connection_as_on_tcp(site, twin, report):
    """Each allows 5 s of silence. Keepalive counts that from the last traffic, on TCP or not."""
    cases = {"keepalive": keepalive(3), "both": keepalive(1) + user_timeout(5),
             "user time-out": user_timeout(5)}
    pairs = {(name, each.path): connection_with(each, options)
             for name, options in cases.items() for each in (site, twin)}
    for ends in pairs.values():
        exchange(ends, 100)
    time.sleep(SETTLING_TIME)
    began = time.monotonic()
    site.inject(Outage(hosts_of(site)))
    for path in (site.path, "tcp"):
        pairs["user time-out", path][0].send(100)

    endings = {}

    def note_endings():
        for key, (server, _) in pairs.items():
            if key not in endings and (state := states([server])) != ["open"]:
                endings[key] = state, time.monotonic() - began
        return endings

    observe(note_endings, lambda found: len(found) == len(pairs), "all to end", 20)
    report(", ".join(f"{name} on {path} {after:.1f} s"
                     for (name, path), (_, after) in endings.items()))
    for name in cases:
        assert endings[name, site.path][0] == endings[name, "tcp"][0] == ["ETIMEDOUT"]
        assert endings[name, site.path][1] > 3.9
    for path in (site.path, "tcp"):  # with nothing to send, it has no reason to end
        assert states(pairs["user time-out", path][1:]) == ["open"]


@on_the_model_and_slowly("roce", "rsocket")
def test_an_idle_connection_has_nothing_to_time_out_when_its_link_fails(site):
    """A second connection on the same link has, and it shows how long the first must hold out."""
    ends = server, client = connection_with(site)
    time.sleep(SETTLING_TIME)
    client.connect(server)
    server.until_open(2)
    for end in ends:
        end.until_on(site.path)
    client.ask("option", *user_timeout(2)[0])
    outage = site.inject(Outage(hosts_of(site)))
    client.ask("send_last", 100)
    client.until(lambda found: found[1].state == "ETIMEDOUT", "the busy one to time out", 20)
    time.sleep(1)
    outage.end()
    client.send(100)
    server.until(lambda found: found[0].received == 200, "bytes on the idle one")


@on("verbs", "roce")
def test_a_cut_control_channel_disturbs_nothing(site):
    ends = server, client = site.upgraded(log="info")  # which would say why it left
    start_traffic(ends)
    for host in hosts_of(site) * 2:
        observe(lambda: cut_control_channel(host, server), bool, "a control channel to cut", 10)
        for end in ends:
            assert_flowing_off_tcp(site.path, end)
    assert_carried_by(site.path, server.connections() + client.connections())
    finish(*ends)


@on("verbs")
def test_frames_wait_for_a_control_channel_that_cannot_be_dialled(site):
    """A hand-back begins meanwhile, for more connections than one acknowledgement covers."""
    ends = server, client = site.upgraded(40)
    assert_carried_by(site.path, exchange(ends, KIB))
    firewall = block_control_channel(site, server)
    assert_carried_by(site.path, exchange(ends, KIB))
    model = site.server_host.model
    assert model.devices[site.server_host][0].break_links()
    for end in ends:
        end.send(20 * KIB)
        end.until_on("tcp")
    firewall.end()
    for end in ends:
        end.until_all(lambda c: c.received == 22 * KIB, "the bytes that waited")
    finish(*ends)


@on_the_model_and_slowly("roce")
@pytest.mark.parametrize("victim", [0, 1], ids=["server", "client"])
def test_a_death_is_noticed_without_a_control_channel(site, victim):
    ends = connection_with(site)
    block_control_channel(site, ends[0])
    ends[victim].process.kill()
    assert await_ending(ends[1 - victim], 10).state == "ECONNRESET"
    assert_frees_everything(ends[1 - victim], site.path)


@on("verbs")
def test_a_peer_that_is_stopped_during_a_cut_is_waited_for(site):
    ends = server, client = connection_with(site)
    client.process.signal(signal.SIGSTOP)
    assert cut_control_channel(site.server_host, server) == 1
    server.send(100)
    server.ask("finish")
    time.sleep(4)
    client.process.signal(signal.SIGCONT)
    client.ask("finish")
    assert [(c.state, c.received) for c in map(await_ending, ends)] == [("EOF", 100), ("EOF", 200)]


@on("verbs")
def test_ends_that_have_lost_touch_meet_at_the_connecting_ends_first_attempt(site):
    """Only the server makes calls, until its pauses are long. Then the client makes just one."""
    ends = server, client = connection_with(site)
    client.hold()
    site.server_host.model.devices[site.server_host][0].break_links()
    server.send(1)
    for end in ends:
        end.until_on("tcp")
        observe(end.counters, lambda counters: not counters.links, "the link to go", 10)
    for end in ends:
        observe(end.counters, lambda counters: not counters.pool_bytes, "the lane to go", 10)
    assert cut_control_channel(site.server_host, server) == 1

    def call_for(seconds):
        for _ in range(seconds * 10):
            server.send(1)
            time.sleep(0.1)

    call_for(7)
    client.send(1)
    call_for(2)
    assert [c.path for end in ends for c in end.connections()] == [site.path] * 2


@on("verbs")
def test_a_stalled_sender_times_out_in_an_outage(site):
    """All its writes have completed, so its link does not fail."""
    ends = server, client = connection_with(site, user_timeout(1))
    client.hold()
    server.send(64 * MIB)
    server.until_all(lambda c: c.blocked, "back-pressure")
    time.sleep(SETTLING_TIME)
    assert states(ends) == ["open"] * 2
    site.inject(Outage(hosts_of(site)))
    assert cut_control_channel(site.server_host, server) == 1  # in place of a long silence
    assert await_ending(server).state == "ETIMEDOUT"


@on("tcp", "verbs")
def test_a_stalled_sender_finds_that_a_peer_has_died_after_its_half_close(site):
    server, client = connection_with(site)
    client.ask("finish")
    assert await_ending(server).state == "EOF"
    client.process.signal(signal.SIGSTOP)
    server.send(64 * MIB)
    server.until_all(lambda c: c.blocked, "back-pressure")
    time.sleep(SETTLING_TIME)
    if site.path != "tcp":
        block_control_channel(site, server)
    client.process.kill()
    server.until_all(lambda c: c.state in ("EPIPE", "ECONNRESET"), "the send to fail", 20)


@pytest.mark.slow
@on("verbs")
def test_an_eof_waits_for_a_peer_that_has_yet_to_find_its_control_channel_cut(site):
    """The client's frames for a second connection are in TCP's back-off when the outage ends."""
    ends = server, client = connection_with(site)
    client.connect(server)
    server.until_open(2)
    for end in ends:
        end.until_on(site.path)
    time.sleep(SETTLING_TIME)
    outage = site.inject(Outage(hosts_of(site)))
    time.sleep(13)
    client.ask("send_last", 100)
    time.sleep(17)
    outage.end()
    time.sleep(1)
    client.ask("finish")
    ended = server.until_all(lambda c: c.state != "open", "the endings")
    assert [(c.state, c.received) for c in ended] == [("EOF", 100)] * 2


@on("verbs")
def test_nobody_else_can_take_the_port_at_which_a_control_channel_is_mended(site):
    server, client = connection_with(site)
    listing = client.host.run(["ss", "-Htn", f"dport != :{server.port}"]).stdout
    port = listing.split()[3].split(":")[1]
    binding = f"import socket; socket.socket(type=socket.SOCK_DGRAM).bind(('', {port}))"
    assert "in use" in client.host.run(["/usr/bin/python3", "-c", binding], check=False).stderr
