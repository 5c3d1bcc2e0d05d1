"""Clusters as they are really built: a management NIC, more than two hosts, several NUMA nodes."""

import contextlib
import itertools
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from endpoints import (FOR_EVER, KIB, MIB, Site, assert_carried_by, connect, exchange, finish,
                       observe, total)
from faults import (ROCE, CountedPackets, DroppedPackets, InterfaceDown, RoutedSubnets,
                    SecondDevice, Speed)
from harness import Lab

pytestmark = pytest.mark.lab

PAGE = 4 * KIB


@pytest.fixture(scope="class")
def cluster():
    with Lab(guests=3, second_nic=True, memory_mb=768) as hosts:
        yield hosts


@pytest.fixture(scope="class")
def two_nodes():
    """CPU 0 is on node 0, and CPU 1 on node 1."""
    with Lab(guests=1, cpus=2, numa_nodes=2) as hosts:
        yield hosts[0]


@pytest.mark.slow
class TestThreeHostsWithTwoNics:
    @pytest.fixture
    def site(self, cluster):
        with contextlib.closing(Site(cluster[0], cluster[1], "verbs")) as made:
            yield made

    def test_rdma_is_found_when_the_hostname_names_the_plain_nic(self, site):
        host = site.server_host
        [resolved, _] = site.client_host.run(["getent", "hosts", host.name]).stdout.split()
        assert resolved != host.rdma_address

        ends = connect(site.endpoint(host, transports=None).listen(resolved),
                       site.client(transports=None))
        for end in ends:
            end.until_on("verbs")
        before = host.tcp_bytes()
        assert_carried_by("verbs", exchange(ends, 4 * MIB))
        assert host.tcp_bytes() - before < 8 * MIB * 0.05
        finish(*ends)

    @pytest.mark.alone
    def test_all_to_all_exchange_then_a_simultaneous_exit_is_right_and_quiet(self, cluster, site):
        """Nine senders at once starve some reader in these guests, and TCP then rightly serves it.

        So the paths are proved while they send in turn, and the bytes again while all send at once.
        """
        ranks = [site.endpoint(host, transports=None).listen(host.rdma_address)
                 for host in cluster for _ in range(3)]
        for client, server in itertools.combinations(ranks, 2):
            client.connect(server)
        for rank in ranks:
            rank.until(lambda found: Counter(c.path for c in found) == {"shm": 2, "verbs": 6},
                       "shm to its neighbours and verbs to the rest")

        before = sum(host.tcp_bytes() for host in cluster)
        for turn, sender in enumerate(ranks, 1):
            sender.send(512 * KIB)
            for index, rank in enumerate(ranks):
                due = (turn - (index < turn)) * 512 * KIB
                rank.until(lambda found, due=due: total(found, "received") == due, "its share")
        connections = [connection for rank in ranks for connection in rank.connections()]
        for path in ("shm", "verbs"):
            assert_carried_by(path, [c for c in connections if c.path == path])
        on_tcp = sum(host.tcp_bytes() for host in cluster) - before
        assert on_tcp < total(connections, "received") * 0.05

        exchange(ranks, 512 * KIB)
        with ThreadPoolExecutor(len(ranks)) as threads:
            list(threads.map(lambda rank: rank.order("exit"), ranks))
        assert [rank.process.wait(20) for rank in ranks] == [(0, "", "")] * len(ranks)
        assert [rank.counters().resets for rank in ranks] == [0] * len(ranks)

    def test_an_address_that_swallows_rdma_does_not_hide_the_next(self, site):
        hosts = [site.server_host, site.client_host]
        site.inject(SecondDevice(hosts))
        site.inject(Speed(hosts, "eth1", 100_000))
        fault = site.inject(DroppedPackets(hosts, f'iifname "eth1" {ROCE}'))
        [filtered, _] = site.client_host.run(["getent", "hosts", hosts[0].name]).stdout.split()

        ends = connect(site.endpoint(hosts[0]).listen(filtered), site.client())
        for end in ends:
            end.send(FOR_EVER)
        for end in ends:
            end.until_all(lambda c: c.received_fast > 0, "bytes on verbs")
        assert fault.dropped() > 0
        finish(*ends)

    @pytest.mark.slow
    def test_links_leave_a_port_that_goes_down_and_return_with_it(self, site):
        """TCP uses the plain NICs, which are too slow to be the first choice for RDMA."""
        hosts = [site.server_host, site.client_host]
        site.inject(SecondDevice(hosts))
        site.inject(Speed(hosts, "eth0", 100_000))
        ends = connect(site.endpoint(hosts[0]).listen("198.51.100.1"), site.client())
        for end in ends:
            end.send(FOR_EVER)
        await_flow_on(ends, "rxe0")
        fault = site.inject(InterfaceDown(hosts[0]))
        await_flow_on(ends, "rxe1")
        fault.end()
        await_flow_on(ends, "rxe0")
        finish(*ends)

    def test_private_subnets_with_a_router_between_them_need_no_setting(self, cluster, site):
        left, right, router = cluster
        site.inject(SecondDevice([left, right]))
        site.inject(RoutedSubnets(left, right, router))
        ends = connect(site.endpoint(left, device="rxe1").listen("10.1.0.1"),
                       site.client(device="rxe1"))
        for end in ends:
            end.until_on("verbs")
        forwarded = site.inject(CountedPackets([router], ROCE, hook="forward"))
        assert_carried_by("verbs", exchange(ends, 256 * KIB))
        assert forwarded.count() >= 2 * 256
        finish(*ends)


def await_flow_on(ends, device):
    for end in ends:
        observe(lambda: [entry["ifname"] for entry in end.rdma_resources("qp")], [device].__eq__,
                f"a link on {device}", 30)
        [before] = end.until_on("verbs")
        end.until_all(lambda c: c.received_fast > before.received_fast + 256 * KIB, "bytes on it")


def slab_bytes_by_node(endpoint, path):
    marker = "shunt-windows" if path == "shm" else " prefer"
    pages = Counter()
    for line in endpoint.host.read(f"/proc/{endpoint.pid}/numa_maps").splitlines():
        if marker in line:
            pages.update({int(node): int(count) * PAGE
                          for node, count in re.findall(r" N(\d+)=(\d+)", line)})
    return pages


def allowed_cpus(endpoint):
    status = endpoint.host.read(f"/proc/{endpoint.pid}/status")
    return re.search(r"Cpus_allowed_list:\s*(\S+)", status)[1]


@pytest.mark.slow
@pytest.mark.parametrize("path", ["shm", "verbs"])
class TestTwoNumaNodes:
    @pytest.fixture
    def site(self, two_nodes, path):
        with contextlib.closing(Site(two_nodes, two_nodes, path)) as made:
            yield made

    @pytest.mark.parametrize("node", [0, 1])
    def test_slabs_follow_the_threads_node_when_the_device_has_none(self, site, node):
        count = 8
        receiver, sender = site.server(), site.client()

        # The receiver and Shunt's own thread, which inherits this affinity, are on the wrong node.
        for end in (receiver, sender):
            end.ask("pin", 1 - node)
        connect(receiver, sender)
        sender.until_on(site.path)
        sender.ask("pin", node)
        sender.connect(receiver, count - 1)
        receiver.until_open(count)
        sender.until_on(site.path)

        receiver.hold()
        sender.send(MIB)
        sender.until_all(lambda c: c.sent == MIB, "full windows")
        placed = slab_bytes_by_node(sender, site.path)
        assert placed[node] >= (count - 1) * MIB * 0.9, placed
        assert (allowed_cpus(sender), allowed_cpus(receiver)) == (str(node), str(1 - node))

        receiver.hold(False)
        assert_carried_by(site.path, receiver.until_all(lambda c: c.received == MIB, "every byte"))

    def test_a_program_that_may_run_anywhere_still_may(self, site):
        ends = site.upgraded()
        assert_carried_by(site.path, exchange(ends, MIB))
        assert [allowed_cpus(end) for end in ends] == ["0-1", "0-1"]
