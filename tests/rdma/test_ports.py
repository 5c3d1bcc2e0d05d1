"""Which ports a link takes, how it is set up, and where it goes when they fail."""

import contextlib
import json
import os
from collections import Counter
from pathlib import Path

import pytest

from endpoints import (FOR_EVER, KIB, MIB, Site, assert_carried_by, connect, exchange, finish,
                       observe)
from harness import BUILD, SECRET

FIRST = "mlx5_0"  # the device that each host starts with: 100 Gbit/s, on the subnet that TCP uses


@pytest.fixture
def site(model):
    with contextlib.closing(Site(*model, "verbs")) as made:
        yield made


def add_port(model, host, address, node=-1, device=None, **properties):
    host.run(["ip", "address", "add", f"{address}/24", "dev", "eth0"])
    return (device or model.add_device(host, node=node)).add_port([address], **properties)


def add_rail(model, subnet, **properties):
    """Gives each host one more device, and returns their ports."""
    return [add_port(model, host, f"{subnet}.{number}", **properties)
            for number, host in enumerate(model, 1)]


def add_routed_rail(model, addresses, **properties):
    """Each host is on a subnet of its own, and has a route to the other's."""
    for host, address in zip(model, addresses):
        add_port(model, host, address, **properties)
    for host, other, address in zip(model, reversed(list(model)), reversed(addresses)):
        host.run(["ip", "route", "add", address, "via", other.address])


def set_interface_mtu(model, size):
    for host in model:
        host.run(["ip", "link", "set", "eth0", "mtu", size])


def devices_taken(model, *ends):
    return [pair.device for end in ends for pair in model.queue_pairs(end.pid)]


def carry_bytes(model, ends):
    """Returns the devices that carried them."""
    assert_carried_by("verbs", exchange(ends, 256 * KIB))
    return devices_taken(model, *ends)


def await_flow_on(model, ends, devices):
    observe(lambda: devices_taken(model, *ends), devices.__eq__, f"links on {devices}", 30)
    for end in ends:
        [before] = end.until_on("verbs")
        end.until_all(lambda c: c.received_fast > before.received_fast + 2 * MIB, "bytes on verbs")
    assert devices_taken(model, *ends) == devices


def keep_busy(site):
    ends = site.upgraded()
    for end in ends:
        end.send(FOR_EVER)
    return ends


def test_the_fastest_pair_is_taken_though_tcp_uses_another(model, site):
    add_rail(model, "10.1.0", gigabits=25)
    ports = add_rail(model, "10.2.0", gigabits=200)
    ends = site.upgraded()
    assert carry_bytes(model, ends) == ["mlx5_2"] * 2
    assert all(port.bytes_sent() >= 256 * KIB for port in ports)
    assert [(pair.source, pair.gid_type) for end in ends for pair in model.queue_pairs(end.pid)
            ] == [("10.2.0.1", "RoCE v2"), ("10.2.0.2", "RoCE v2")]


def test_a_pair_is_as_fast_as_its_slower_port_and_takes_the_smaller_mtu(model, site):
    left, right = model
    set_interface_mtu(model, 9000)
    add_port(model, left, "10.1.0.1", gigabits=400)
    add_port(model, right, "10.1.0.2", gigabits=25)
    add_port(model, left, "10.2.0.1", gigabits=200, mtu=4096)
    add_port(model, right, "10.2.0.2", gigabits=200, mtu=2048)
    assert carry_bytes(model, site.upgraded()) == ["mlx5_2"] * 2
    assert [pair.mtu for pair in model.queue_pairs()] == [2048] * 2


def test_of_equal_ports_the_one_on_the_threads_node_is_taken(model, site):
    cpu = min(os.sched_getaffinity(0))
    near = int(next(Path(f"/sys/devices/system/cpu/cpu{cpu}").glob("node*")).name[4:])
    for subnet, node in (("10.1.0", near + 1), ("10.2.0", near), ("10.3.0", near + 1)):
        add_rail(model, subnet, gigabits=200, node=node)
    server, clients = site.server(), [site.client() for _ in range(3)]
    for end in (server, *clients):
        end.ask("pin", cpu)
    for client in clients:
        client.connect(server)
        client.until_on("verbs")
    assert devices_taken(model, server, *clients) == ["mlx5_2"] * 6


def test_links_are_spread_over_equal_ports_even_if_they_come_at_once(model, site):
    for subnet in ("10.1.0", "10.2.0", "10.3.0"):
        add_rail(model, subnet, gigabits=200)
    server, clients = site.server(), [site.client() for _ in range(9)]
    model.set(control_us=5000)
    for client in clients:
        client.order("connect", server.address, server.port, 1)
    server.until_open(len(clients))
    server.until_on("verbs")
    assert Counter(devices_taken(model, server)) == {"mlx5_1": 3, "mlx5_2": 3, "mlx5_3": 3}


def test_shunt_device_lists_devices_and_ports(model, site):
    add_rail(model, "10.1.0", gigabits=400)
    for number, host in enumerate(model, 1):
        device = model.add_device(host)
        add_port(model, host, f"10.2.0.{number}", device=device, gigabits=400)
        add_port(model, host, f"10.3.0.{number}", device=device, gigabits=200)
    ends = connect(site.server(), site.client(device=f"{FIRST}, mlx5_2:2"))
    for end in ends:
        end.until_on("verbs")
    assert carry_bytes(model, ends) == ["mlx5_2"] * 2
    assert [pair.port for pair in model.queue_pairs()] == [2, 2]


def test_infiniband_needs_no_ip_address(model, site):
    for host in model:
        model.add_device(host).add_port([], gigabits=200, infiniband=True, mtu=4096)
    assert carry_bytes(model, site.upgraded(service_level=5)) == ["mlx5_1"] * 2
    assert [pair.service_level for pair in model.queue_pairs()] == [5, 5]


def test_the_fabrics_settings_reach_the_queue_pair(model, site):
    ends = connect(site.server(), site.client(dscp="AF31", service_level=3, retries=2,
                                              ack_timeout_ms="60 ms"))
    for end in ends:
        end.until_on("verbs")
    assert [(pair.traffic_class, pair.service_level, pair.timeout, pair.retries)
            for end in ends for pair in model.queue_pairs(end.pid)] == [
        (106, 0, 16, 6), (104, 3, 14, 2)]


@pytest.mark.parametrize("addresses, subnets, device", [
    (["10.1.0.1", "172.20.0.1"], None, "mlx5_1"),
    (["198.51.100.1", "203.0.113.1"], None, FIRST),
    (["198.51.100.1", "203.0.113.1"], "198.51.100.0/24, 203.0.113.0/24", "mlx5_1"),
], ids=["private", "public", "listed"])
def test_a_routed_pair_is_taken_only_if_it_is_private_or_listed(
        model, site, addresses, subnets, device):
    add_routed_rail(model, addresses, gigabits=200)
    assert carry_bytes(model, site.upgraded(subnets=subnets)) == [device] * 2


def test_a_pair_with_no_route_is_never_tried(model, site):
    for host, address in zip(model, ["10.1.0.1", "10.2.0.1"]):
        add_port(model, host, address, gigabits=200)
    assert carry_bytes(model, site.upgraded()) == [FIRST] * 2


@pytest.mark.parametrize("addresses, reason", [
    (["10.1.0.1", "192.168.7.1"], None), (["198.51.100.1", "203.0.113.1"], "not-attached"),
], ids=["private", "public"])
def test_a_peer_beyond_a_router_is_sought_only_at_a_private_address(model, site, addresses, reason):
    left, right = model
    add_routed_rail(model, addresses)
    right.run(["ip", "route", "replace", addresses[0], "via", left.address, "src", addresses[1]])
    ends = connect(site.endpoint(left).listen(addresses[0]), site.client())
    for end in ends:
        end.until_all(lambda c: c.reason == reason if reason else c.path == "verbs", "the outcome")
    assert_carried_by("tcp" if reason else "verbs", exchange(ends, 512 * KIB))
    datagrams = [int(host.read("/proc/net/snmp").split("\nUdp: ")[2].split()[3]) for host in model]
    assert any(datagrams) != bool(reason)


def test_a_pair_that_turns_out_not_to_reach_is_passed_over(model, site):
    for network, host in enumerate(model, 1):
        model.add_device(host).add_port([], gigabits=200, infiniband=True, network=network)
    ends = site.connected(ack_timeout_ms=5)
    for end in ends:
        end.send(FOR_EVER)
    await_flow_on(model, ends, [FIRST] * 2)
    finish(*ends)


def test_peers_whose_fastest_address_never_answers_arp_do_not_wait_for_each_other(model, site):
    """Each would hold the server's worker for a second, if the kernel were left to ask."""
    left, right = model
    add_port(model, left, "10.1.0.1", gigabits=200)
    right.run(["sh", "-ec", "ip link add spare up type veth; ip address add 10.1.0.2/24 dev spare; "
                            "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore"])
    model.add_device(right).add_port(["10.1.0.2"], gigabits=200, network=1)
    server, clients = site.server(log="info"), [site.client() for _ in range(4)]
    for client in clients:
        client.connect(server)
    server.until_open(len(clients))
    observe(lambda: exchange([server, *clients], KIB),
            lambda found: all(c.path == "verbs" for c in found), "every upgrade", 30)
    assert devices_taken(model, server) == [FIRST] * len(clients)
    assert server.process.output().count("no answer from its next hop") == len(clients)


@pytest.mark.parametrize("victim", [0, pytest.param(1, marks=pytest.mark.slow)],
                         ids=["server", "client"])
def test_links_leave_a_port_that_goes_down_and_return_with_it(model, site, victim):
    port = add_rail(model, "10.1.0", gigabits=200)[victim]
    ends = keep_busy(site)
    await_flow_on(model, ends, ["mlx5_1"] * 2)
    port.down()
    await_flow_on(model, ends, [FIRST] * 2)
    port.up()
    await_flow_on(model, ends, ["mlx5_1"] * 2)
    finish(*ends)


def test_a_link_is_not_disturbed_by_a_port_or_by_addresses_that_it_has_no_use_for(model, site):
    left = model[0]
    [port] = model.devices[left][0].ports
    others = [f"10.9.0.{number}" for number in range(1, 18)]
    port.remove_address(left.address)
    for address in (*others, left.address):
        port.add_address(address)
    faster = add_port(model, left, "10.7.0.1", gigabits=400)
    faster.down()
    log = left.scratch() / "log"
    ends = server, _ = site.upgraded(log="info", log_file=log)
    before = server.rdma_objects("qp")

    for address in others:
        port.remove_address(address)
    faster.up()
    port.add_address("10.9.0.1")  # an event of an open device, at which all are looked at
    observe(log.read_text, lambda text: "mlx5_1 port 1 is usable" in text, "the news", 30)
    carry_bytes(model, ends)
    assert server.rdma_objects("qp") == before


def test_links_leave_a_port_that_falls_silent(model, site):
    port, _ = add_rail(model, "10.1.0", gigabits=200)
    ends = keep_busy(site)
    port.cut()
    await_flow_on(model, ends, [FIRST] * 2)
    finish(*ends)


def test_links_follow_a_bonds_address_to_its_other_member(model, site):
    active, _ = add_rail(model, "10.1.0", gigabits=200)
    backup = model.add_device(model[0]).add_port([], gigabits=200)
    ends = keep_busy(site)
    await_flow_on(model, ends, ["mlx5_1"] * 2)
    active.move_address("10.1.0.1", backup)
    await_flow_on(model, ends, ["mlx5_2", "mlx5_1"])
    finish(*ends)


def test_an_idle_link_lets_go_of_a_removed_device(model, site):
    add_rail(model, "10.1.0", gigabits=200)
    ends = server, _ = site.upgraded()
    before = server.descriptors()
    model.devices[model[0]][1].remove()
    observe(lambda: devices_taken(model, *ends), [].__eq__, "the link to end", 10)
    observe(server.descriptors, lambda count: count <= before - 2, "the device to be closed", 10)
    for end in ends:
        end.send(FOR_EVER)
    await_flow_on(model, ends, [FIRST] * 2)
    finish(*ends)


def doctors_findings(host, check, **env):
    report = host.run([BUILD / "shunt", "doctor", "--json"],
                      {"SHUNT_SECRET": SECRET, "SHUNT_TRANSPORTS": "verbs", **env}, check=False)
    return [(each["verdict"], each["detail"]) for each in json.loads(report.stdout)["findings"]
            if each["check"] == check]


def test_doctor_shows_the_choice_and_warns_of_a_slow_one(model):
    host = model[0]
    add_port(model, host, "10.1.0.1", gigabits=400, mtu=4096, node=1)
    fast = "mlx5_1 port 1 (RoCE v2, 400 Gbit/s, MTU 4096, NUMA node 1)"
    assert doctors_findings(host, "choice") == [("ok", f"links take {fast}")]
    [(_, detail)] = doctors_findings(host, "class", SHUNT_DSCP=26)
    assert detail.startswith("DSCP 26 (ToS 104), service level 0")
    assert doctors_findings(host, "choice", SHUNT_DEVICE=FIRST) == [
        ("ok", f"links take {FIRST} port 1 (RoCE v2, 100 Gbit/s, MTU 1024)"),
        ("warn", f"{fast} is faster, but SHUNT_DEVICE leaves it out")]

    model.add_device(host).add_port([], gigabits=400)
    add_port(model, host, "10.2.0.1", gigabits=200, mtu=512)
    found = doctors_findings(host, "choice", SHUNT_DEVICE="mlx5_2,mlx5_3")
    assert [(verdict, detail.rpartition(", ")[2]) for verdict, detail in found] == [
        ("warn", "whose small packets will be slow"), ("warn", "but SHUNT_DEVICE leaves it out"),
        ("warn", "but has no address")]
