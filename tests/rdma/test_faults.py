"""Connections outlive the path under them, and end truthfully when the peer does not."""

import json
import signal
import time

import pytest

from endpoints import FOR_EVER, KIB, MIB, RDMA, assert_carried_by, finish, on
from faults import ROCE, DeletedDevice, DroppedPackets
from harness import SECRET, shunt_env

PORT = 7070
RESUME_MS = 5000
RELEASE_SECONDS = 5
MORE_THAN_BUFFERED = 3 * MIB

each_transport = pytest.mark.parametrize("guests", RDMA, indirect=True)


def start_traffic(ends):
    for end in ends:
        end.send(FOR_EVER)


def await_progress(end, index=0):
    """Returns one connection's status now, and after bytes sent from now on have arrived."""
    before = end.connections()[index]
    after = end.until(lambda found: found[index].state != "open" or
                      found[index].received > before.received + MORE_THAN_BUFFERED,
                      "traffic to flow")[index]
    assert after.state == "open"
    return before, after


def assert_flowing_off_tcp(path, end, index=0):
    before, after = await_progress(end, index)
    assert (after.path, after.kernel_received) == (path, before.kernel_received)


def assert_flowing_on_tcp(end, reasons):
    end.until_on("tcp")
    before, after = await_progress(end)
    # The reader may so far have only been emptying the kernel's buffer, which can hold megabytes.
    end.until(lambda found: found[0].kernel_received > before.kernel_received, "bytes to cross TCP")
    assert after.reason in reasons


@pytest.fixture
def busy(guests):
    """The ends of an RDMA connection with traffic in both directions."""
    ends = guests.upgraded()
    start_traffic(ends)
    for end in ends:
        assert_flowing_off_tcp(guests.path, end)
    return ends


def assert_full_recovery(path, ends, report):
    for end in ends:
        end.until_on(path)
        await_progress(end)  # lets TCP's last bytes land
    for end in ends:
        assert_flowing_off_tcp(path, end)
    pause = max(connection.longest_pause_ms for connection in finish(*ends))
    report(f"longest pause {pause} ms")
    assert pause < RESUME_MS


@each_transport
@pytest.mark.parametrize("victim", ["server_host", "client_host"])
def test_traffic_survives_a_deleted_device_and_upgrades_when_it_returns(
        guests, busy, victim, report):
    fault = guests.inject(DeletedDevice(getattr(guests, victim)))
    assert fault.deletion.poll(RELEASE_SECONDS) == 0, "the device was not released"
    for end in busy:
        assert_flowing_on_tcp(end, {"link-failed", "no-device", "peer", "upgrading"})
    fault.end()
    assert_full_recovery(guests.path, busy, report)


@each_transport
def test_traffic_survives_losing_all_roce_packets_and_upgrades_when_they_pass(guests, busy, report):
    fault = guests.inject(DroppedPackets([end.host for end in busy], ROCE))
    for end in busy:
        assert_flowing_on_tcp(end, {"link-failed", "peer", "upgrading"})
    fault.end()
    assert_full_recovery(guests.path, busy, report)


def test_a_lost_write_is_noticed_however_long_the_device_retries(guests):
    """The sender waits only for a pipe, and the device retries for six seconds."""
    server_host, client_host = guests.server_host, guests.client_host
    env = shunt_env(secret=SECRET, transports="verbs", after=0, wait_ms=20_000)
    stubborn = {"SHUNT_ACK_TIMEOUT_MS": "1s", "SHUNT_RETRIES": 5}
    lines = "/tmp/lines"  # the shared folders cannot hold a pipe
    target = f"TCP:{server_host.address}:{PORT}"
    with server_host.start(["socat", "-u", f"TCP-LISTEN:{PORT},reuseaddr", "-"], env) as reader:
        reader.wait_for_port(PORT)
        client_host.run(["mkfifo", lines])
        with client_host.start(["socat", "-u", f"OPEN:{lines},rdwr", target],
                               env | stubborn):
            client_host.run(["tee", lines], stdin="first\n")
            reader.wait_for_output("first")
            fault = guests.inject(DroppedPackets([server_host], ROCE))
            client_host.run(["tee", lines], stdin="second\n")
            reader.wait_for_output("second")
            assert fault.dropped() > 0


def test_without_a_fault_the_guests_get_every_packet_in_sequence(guests, busy):
    """Otherwise a lost credit stalls a sender until it is sent again, and that hands back."""
    def out_of_sequence():
        return [json.loads(end.host.run(["rdma", "--json", "statistic", "show", "link", "rxe0/1"])
                           .stdout)[0]["out_of_seq_request"] for end in busy]

    before = out_of_sequence()
    for end in busy * 5:
        assert_flowing_off_tcp(guests.path, end)
    assert out_of_sequence() == before


def test_traffic_survives_losing_two_percent_of_roce_packets(guests, busy, report):
    fault = guests.inject(DroppedPackets([end.host for end in busy],
                                         f"{ROCE} numgen random mod 100 < 2"))
    for end in busy:
        await_progress(end)
    assert fault.dropped() > 0
    fault.end()
    assert_full_recovery(guests.path, busy, report)


@on("shm", "verbs", "roce")
@pytest.mark.parametrize("seconds", [3, pytest.param(30, marks=pytest.mark.slow)])
def test_a_stopped_peer_disturbs_no_other_and_carries_on_when_continued(site, seconds):
    hub, sleeper = site.upgraded()
    other = site.client()
    other.connect(hub)
    hub.until_open(2)
    for end in (hub, other):
        end.until_on(site.path)
    start_traffic([hub, sleeper, other])
    await_progress(sleeper)

    sleeper.process.signal(signal.SIGSTOP)
    wake_at = time.monotonic() + seconds
    hub.until(lambda found: found[0].blocked, "back-pressure from the stopped peer")
    while time.monotonic() < wake_at:
        assert_flowing_off_tcp(site.path, hub, 1)
        assert_flowing_off_tcp(site.path, other)
    sleeper.process.signal(signal.SIGCONT)

    await_progress(sleeper)
    await_progress(hub)
    undisturbed = [hub.connections()[1], *other.connections()]
    assert_carried_by(site.path, undisturbed)
    assert max(connection.longest_pause_ms for connection in undisturbed) < seconds * 1000
    finish(hub, sleeper, other)


ENDING_AFTER_KILL = {"tcp": "EOF", "shm": "EOF", "verbs": "ECONNRESET"}


def await_ending(survivor, timeout=20):
    [ended] = survivor.until_all(lambda c: c.state != "open", "the ending", timeout)
    return ended


def assert_frees_everything(survivor, path):
    survivor.ask("close")
    survivor.await_release(path)
    assert survivor.counters().peers == 0


@on("tcp", "shm", "verbs", "roce")
def test_a_killed_peers_unread_bytes_come_before_the_ending(site):
    survivor, victim = site.upgraded()
    survivor.hold()
    victim.send(512 * KIB)
    victim.until_all(lambda c: c.unsent == 0, "the last send")
    victim.process.kill()

    survivor.hold(False)
    ended = await_ending(survivor)
    assert ended.state == ENDING_AFTER_KILL[site.path]
    if site.path == "verbs":
        assert 0 < ended.received <= 512 * KIB
    else:
        assert ended.received == 512 * KIB
    assert ended.received_fast == (0 if site.path == "tcp" else ended.received)
    assert_frees_everything(survivor, site.path)


@on("shm", "verbs", "roce")
def test_a_peer_killed_in_mid_stream_leaves_a_correct_prefix(site):
    victim, survivor = site.upgraded()
    victim.send(FOR_EVER)
    assert_flowing_off_tcp(site.path, survivor)
    [last_seen] = victim.connections()
    victim.process.kill()

    ended = await_ending(survivor)
    assert ended.state == ENDING_AFTER_KILL[site.path]
    assert site.path == "verbs" or ended.received >= last_seen.sent
    assert_frees_everything(survivor, site.path)
