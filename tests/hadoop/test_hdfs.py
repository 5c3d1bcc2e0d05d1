"""HDFS's own daemons under Shunt, with its default settings."""

import contextlib
import re

import pytest

from harness import Lab, wait_until
from spark.traffic import Meter, Traffic

from .client import Client, assert_healthy
from .cluster import Hdfs
from .installation import hadoop_home
from .sites import assert_accelerated, metered_hosts

MIB = 1 << 20
SMALL = 4096
REPLICAS = 3
SMALL_BLOCKS = {"dfs.blocksize": 32 * MIB}
RECOVERY = re.compile("Error Recovery|Excluding datanode")
ENCRYPTED = {"dfs.encrypt.data.transfer": "true", "dfs.block.access.token.enable": "true",
             "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding"}


@contextlib.contextmanager
def running(path, conf=SMALL_BLOCKS, preloaded=lambda name: True):
    with metered_hosts(path) as (hosts, meter):
        with Hdfs(hosts, lambda name: meter.env if preloaded(name) else {}, conf) as cluster:
            yield cluster, Client(cluster, meter.env), meter


def await_traffic(meter):
    goal = meter.counters().received[meter.path] + 16 * MIB
    wait_until(lambda: meter.counters().received[meter.path] > goal, f"traffic on {meter.path}")


def measure(running_cluster, report, payload, *orders):
    _, client, meter = running_cluster
    with Traffic(meter) as traffic:
        for order in orders:
            client.do(*order)
    assert_accelerated(traffic, meter, payload, report)


@pytest.mark.parametrize("path", [pytest.param("shm", marks=pytest.mark.slow), "verbs"],
                         scope="class")
class TestOneCluster:
    """Even on verbs, the DataNodes reach each other through shared memory."""

    @pytest.fixture(scope="class")
    def hdfs(self, path):
        with running(path) as running_cluster:
            yield running_cluster

    def test_a_file_is_written_three_times_and_read(self, hdfs, report):
        measure(hdfs, report, (REPLICAS + 1) * 1024 * MIB,
                ("write", "/a", 1024), ("read", "/a", 1024))

    def test_positional_reads(self, hdfs, report):
        hdfs[1].do("write", "/b", 64)
        measure(hdfs, report, 4000 * SMALL, ("pread", "/b", 4000))

    def test_hflush(self, hdfs, report):
        measure(hdfs, report, REPLICAS * 2048 * SMALL, ("hflush", "/c", 2048))
        hdfs[1].do("read", "/c", 2048 * SMALL // MIB)

    def test_erasure_coding(self, hdfs, report):
        hdfs[1].do("erasure-code", "/coded")
        measure(hdfs, report, (1.5 + 1) * 256 * MIB,
                ("write", "/coded/d", 256), ("read", "/coded/d", 256))

    def test_a_write_outlives_a_data_node_that_is_killed_in_its_pipeline(self, hdfs, report):
        cluster, client, meter = hdfs
        assert client.do("begin", "/e", 16)[1] == f"replicas {REPLICAS}"
        with Traffic(meter) as traffic:
            client.order("finish", "/e", 256)
            await_traffic(meter)
            cluster.daemons["datanode-1"].kill()
            client.result()
            client.do("read", "/e", 16 + 256)
        assert RECOVERY.search(client.process.output())
        traffic.assert_off_tcp(REPLICAS * 256 * MIB, report)
        assert_healthy(cluster)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["shm", "verbs"])
def test_encrypted_transfer(path, report):
    with running(path, SMALL_BLOCKS | ENCRYPTED) as hdfs:
        measure(hdfs, report, (REPLICAS + 1) * 256 * MIB, ("write", "/a", 256), ("read", "/a", 256))
        assert "OpensslCipher" in hdfs[1].process.output(), "the client has loaded no cipher"


@pytest.mark.slow
@pytest.mark.parametrize("path", ["shm", "verbs"])
def test_half_of_the_daemons_may_lack_shunt(path):
    plain = ("namenode", "datanode-1")
    with running(path, preloaded=lambda name: name not in plain) as (cluster, client, meter):
        for order in (("write", "/a", 256), ("read", "/a", 256), ("pread", "/a", 1000)):
            client.do(*order)
        received = meter.counters().received
        assert min(received["tcp"], received.total() - received["tcp"]) > 32 * MIB, received
        assert not RECOVERY.search(client.process.output())
        assert_healthy(cluster)


@pytest.mark.slow
def test_hdfs_does_not_notice_links_that_fail_under_a_write():
    with running("verbs") as (cluster, client, meter):
        model = cluster.host.model
        client.do("begin", "/a", 16)
        client.order("finish", "/a", 512)
        for _ in range(2):
            await_traffic(meter)
            model.devices[cluster.host][0].break_links()
        client.result()
        client.do("read", "/a", 16 + 512)
        assert meter.counters().reasons["link-failed"] > 0 and meter.counters().resets == 0
        assert not RECOVERY.search(client.process.output())
        assert_healthy(cluster)


@pytest.mark.lab
@pytest.mark.slow
def test_a_file_is_written_and_read_between_guests(report):
    with Lab(memory_mb=2048, lifetime=3600, folders=[hadoop_home()]) as lab:
        meter = Meter(list(lab))
        with Hdfs(lab, lambda name: meter.env, data_nodes=1, timeout=900) as cluster:
            client = Client(cluster, meter.env)
            client.do("write", "/first", 4)  # emulated guests take seconds over their first link
            measure((cluster, client, meter), report, 2 * 32 * MIB,
                    ("write", "/a", 32), ("read", "/a", 32))
