"""A link fits its fabric with no settings: the MTU, the class, the rail and the partition."""

import contextlib
import time

import pytest

from endpoints import KIB, Site, assert_carried_by, connect, exchange, observe
from faults import ROCE, DroppedPackets
from test_ports import add_rail, carry_bytes, devices_taken, set_interface_mtu

NOBODY = 65534


@pytest.fixture
def site(model):
    with contextlib.closing(Site(*model, "verbs")) as made:
        yield made


def mtus(model):
    return {pair.mtu for pair in model.queue_pairs()}


def queue_pairs_made(model, end):
    return model.counters(end.pid).queue_pairs_made


@pytest.mark.parametrize("limit, mtu", [
    ("none", 4096), ("interface", 1024), ("route", 2048), ("setting", 512)])
def test_a_known_limit_on_the_mtu_is_taken_at_once(model, site, limit, mtu):
    set_interface_mtu(model, 1500 if limit == "interface" else 9000)
    for port in add_rail(model, "10.1.0", gigabits=200, mtu=4096):
        port.narrow(mtu)
    if limit == "route":
        model[0].run(["ip", "route", "add", "10.1.0.2", "dev", "eth0", "mtu", 4000])
    ends = connect(site.server(), site.client(mtu=mtu if limit == "setting" else None))
    for end in ends:
        end.until_on("verbs")
    carry_bytes(model, ends)
    assert (mtus(model), queue_pairs_made(model, ends[1])) == ({mtu}, 1)


def test_a_hidden_limit_is_found_by_the_probe_and_remembered_for_the_host(model, site):
    set_interface_mtu(model, 9000)
    add_rail(model, "10.1.0", gigabits=200, mtu=4096)[0].narrow(1500)
    ends = _, client = site.upgraded()
    carry_bytes(model, ends)
    assert (mtus(model), queue_pairs_made(model, client)) == ({1024}, 3)
    assert client.counters().hand_backs == 0
    assert client.process.output().count("do not reach a peer") == 1

    client.connect(site.server())
    client.until_open(2)
    client.until_on("verbs")
    assert (mtus(model), queue_pairs_made(model, client)) == ({1024}, 4)


def test_soft_roce_steps_down_to_what_a_filter_lets_through(guests):
    guests.inject(DroppedPackets([guests.server_host], f"{ROCE} meta length gt 700"))
    ends = guests.upgraded()
    assert_carried_by("verbs", exchange(ends, 256 * KIB))
    assert ends[1].process.output().count("do not reach a peer") == 1


def test_the_traffic_class_is_the_one_that_the_host_is_set_to(model, site):
    [port] = model.devices[model[0]][0].ports
    file = port.sysfs.parents[1] / "tc/1/traffic_class"
    file.parent.mkdir(parents=True)
    file.write_text("Global tclass=162\n")
    ends = site.upgraded()
    assert [pair.traffic_class for end in ends for pair in model.queue_pairs(end.pid)] == [162, 106]


@pytest.mark.parametrize("cabling, most_tries", [(range(8), 1), ([3, 0, 7, 1, 2, 6, 4, 5], 8)],
                         ids=["alike", "crossed"])
def test_the_right_pair_of_eight_rails_is_found_and_remembered(model, site, cabling, most_tries):
    """All have the same prefix. The device would take an hour to give up on a wrong pair."""
    for host, networks in zip(model, (range(8), cabling)):
        for network in networks:
            model.add_device(host).add_port([], gigabits=200, infiniband=True, network=1 + network)
    ends = _, client = site.upgraded(ack_timeout_ms=60_000)
    assert "mlx5_0" not in carry_bytes(model, ends)
    tries = queue_pairs_made(model, client)
    assert tries <= most_tries and client.counters().links_made == 1

    client.connect(site.server())
    client.until_open(2)
    client.until_on("verbs")
    assert queue_pairs_made(model, client) == tries + 1


def test_shunt_pkey_chooses_the_partition(model, site):
    for host in model:
        model.add_device(host).add_port([], gigabits=200, infiniband=True).set_partitions(
            [0xffff, 0x8001, 0x8002])
    ends = connect(site.server(), site.client(pkey="0x0002"))
    for end in ends:
        end.until_on("verbs")
    carry_bytes(model, ends)
    assert [pair.partition for pair in model.queue_pairs()] == [0x8002] * 2


def test_only_the_device_that_is_chosen_is_opened(model, site):
    for subnet, gigabits in (("10.1.0", 200), ("10.2.0", 25)):
        add_rail(model, subnet, gigabits=gigabits)
    ends = site.upgraded()
    assert devices_taken(model, *ends) == ["mlx5_1"] * 2
    assert [model.counters(end.pid).devices_opened for end in ends] == [1, 1]


def test_a_forbidden_device_is_never_opened(guests):
    """libibverbs would wait five seconds for it, and then fail."""
    host = guests.client_host
    server, client = guests.server(), guests.client(log="info")
    client.ask("become", NOBODY)
    host.run(["sh", "-c", "chmod 600 /dev/infiniband/uverbs*"])
    try:
        connect(server, client)
        client.until_all(lambda c: c.reason == "no-device", "the reason")
    finally:
        host.run(["sh", "-c", "chmod 666 /dev/infiniband/uverbs*"])
    output = client.process.output()
    assert "rxe0 is forbidden" in output and "cannot be opened" not in output


def test_a_link_that_keeps_failing_is_tried_ever_more_rarely(model, site):
    """Each new connection would try again, and the traffic of all of them stays on TCP."""
    model.devices[model[0]][0].ports[0].cut()
    server, client = site.server(ack_timeout_ms=1), site.client(ack_timeout_ms=1)
    connections = 0

    def tries():
        nonlocal connections
        connections += 1
        client.connect(server)
        client.until(lambda found: found[-1].reason == "link-failed", "the reason")
        return queue_pairs_made(model, client)

    start = time.monotonic()
    observe(tries, lambda count: count >= 5, "five tries", 30)
    assert time.monotonic() - start >= 0.5 + 1 + 2 + 4
    server.until_open(connections)
    assert_carried_by("tcp", exchange([server, client], 64 * KIB))
