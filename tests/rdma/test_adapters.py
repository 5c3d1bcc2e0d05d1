"""Each profile carries exact bytes, and connections outlive a link, a port or a device."""

import os
import resource
import time

import pytest

from endpoints import KIB, MIB, assert_carried_by, connect, exchange, finish, on
from harness import PROFILES, Unavailable, wait_until
from test_faults import (assert_flowing_off_tcp, assert_flowing_on_tcp, assert_full_recovery,
                         start_traffic)
from test_limits import confine, overfill

WHILE_BROKEN = {"link-failed", "no-device", "peer", "upgrading"}
CHUNK = 16 * KIB


def device_of(end):
    return end.host.model.devices[end.host][0]


@pytest.fixture
def busy(site):
    ends = site.upgraded()
    start_traffic(ends)
    for end in ends:
        assert_flowing_off_tcp("verbs", end)
    return ends


@on(*PROFILES)
def test_small_messages_that_straddle_two_buffers_arrive_whole(site):
    """The sizes lie on both sides of each adapter's limit on inline data."""
    ends = site.upgraded()
    model, position = site.server_host.model, 0
    probes = model.counters().bytes_sent
    for size in (2, 24, 32, 33, 96, 97, 101, 102, 256):
        gap = -(position + size // 2) % CHUNK
        exchange(ends, gap)
        connections = exchange(ends, size)
        position += gap + size
    assert_carried_by("verbs", connections)
    assert model.counters().bytes_sent == probes + 2 * position
    finish(*ends)


@on(*PROFILES)
def test_a_stream_is_exact_when_every_write_is_late(site):
    site.server_host.model.set(late_percent=100, late_us=500)
    ends = site.upgraded(4)
    assert_carried_by("verbs", exchange(ends, 8 * MIB))
    finish(*ends)
    for end in ends:
        end.ask("close")
    counters = site.server_host.model.counters()
    assert counters.late_writes > 0
    assert counters.relaxed_registrations == counters.registrations > 0


@on("mlx5", "bnxt_re")
@pytest.mark.parametrize("victim", [0, 1], ids=["server", "client"])
def test_traffic_survives_a_broken_link_and_gets_another(busy, victim, report):
    broken = busy[victim].rdma_objects("qp")
    assert device_of(busy[victim]).break_links() == len(broken) > 0
    busy[victim].until(lambda _: busy[victim].rdma_objects("qp") - broken, "another link")
    assert_full_recovery("verbs", busy, report)


@on("verbs")
@pytest.mark.parametrize("fail, restore", [("down", "up"), ("cut", "mend")])
def test_traffic_survives_a_failed_port_and_upgrades_when_it_returns(busy, fail, restore, report):
    [port] = device_of(busy[1]).ports
    getattr(port, fail)()
    for end in busy:
        assert_flowing_on_tcp(end, WHILE_BROKEN)
    getattr(port, restore)()
    assert_full_recovery("verbs", busy, report)


@on("verbs")
@pytest.mark.parametrize("victim", [0, 1], ids=["server", "client"])
def test_traffic_survives_a_removed_device_and_moves_to_its_successor(busy, victim, report):
    host = busy[victim].host
    device_of(busy[victim]).remove()
    for end in busy:
        assert_flowing_on_tcp(end, WHILE_BROKEN)
    assert host.model.counters(busy[victim].pid).pinned_bytes == 0
    port = host.model.add_device(host, "irdma").add_port([host.address])
    assert_full_recovery("verbs", busy, report)
    assert port.bytes_sent() > 0


@on("verbs")
def test_a_device_may_be_away_for_longer_than_an_idle_control_channel_lasts(busy, report):
    host = busy[0].host
    device_of(busy[0]).remove()
    time.sleep(16)
    assert [end.counters().peers for end in busy] == [1, 1]
    host.model.add_device(host, "mlx5").add_port([host.address])
    assert_full_recovery("verbs", busy, report)


@on("verbs")
def test_a_second_adapter_is_used_when_the_first_ones_port_is_down(site):
    model, spares = site.server_host.model, []
    for number, host in enumerate(model, 1):
        address = f"198.51.100.{number}"
        host.run(["ip", "address", "add", f"{address}/24", "dev", "eth0"])
        model.devices[host][0].ports[0].down()
        spares.append(model.add_device(host, "hns").add_port([address], gigabits=25))
    ends = site.upgraded()
    probes = [port.bytes_sent() for port in spares]
    assert_carried_by("verbs", exchange(ends, MIB))
    assert [port.bytes_sent() - MIB for port in spares] == probes
    finish(*ends)


@on("mlx5", "irdma", "bnxt_re", "hns")
def test_queues_and_buffers_together_keep_within_8_mib_of_locked_memory(site):
    if os.geteuid() != 0:
        raise Unavailable("only root can become another user")
    sender = confine(site.client(), resource.RLIMIT_MEMLOCK, 8 * MIB)
    receiver, _ = connect(site.server(), sender, count=12)
    sender.until_on("verbs")
    overfill(receiver, sender, sender, "memlock")
    assert 4 * MIB < sender.host.model.counters(sender.pid).peak_pinned_bytes <= 8 * MIB
    wait_until(lambda: any(c.received_fast for c in exchange([receiver, sender], 64 * KIB)),
               "an upgrade")
    finish(receiver, sender)
