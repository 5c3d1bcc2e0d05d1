"""Hadoop's RPC and HDFS's socket classes, between two JVMs, on shm and on verbs."""

import contextlib
import random
import re
import zlib

import pytest

from harness import Model, local_host

from .installation import QUICK_JVM, compiled, default_spark
from .traffic import Meter, Traffic

MIB = 1 << 20
INVERTED = bytes(range(255, -1, -1))

# TCP would carry much of these blocks in the time that it takes to make a link.
FIRST_SEND_WAITS = {"after": 0, "wait_ms": 30_000}


class Hadoop(contextlib.ExitStack):
    """A running HadoopServer with one block of `size` bytes, and a host for its clients."""

    def __init__(self, server_host, client_host, size, **settings):
        super().__init__()
        spark = default_spark()
        self.meter = Meter([server_host, client_host], **settings)
        self.data = random.Random(size).randbytes(size)
        self._file = server_host.scratch() / "block"
        self._file.write_bytes(self.data)
        self._java = ["java", *QUICK_JVM, "-cp", f"{compiled('hadoop', spark)}:{spark.jars}"]
        self._client_host = client_host
        self._server = self.enter_context(server_host.start(
            [*self._java, "HadoopServer", server_host.address, self._file], self.meter.env))

    def run_client(self, service, threads):
        """Returns each thread's CRC, and the traffic."""
        port = self._server.wait_for_output(rf"^listening.* {service}=(\d+)\b", timeout=300)[1]
        argv = [*self._java, "HadoopClient", service, self._server.host.address, port, self._file,
                threads]
        with Traffic(self.meter) as traffic:
            output = self._client_host.run(argv, self.meter.env, timeout=300).stdout
        assert self._server.poll() is None, self._server.output()
        assert traffic.warnings == ""
        return [int(crc) for crc in re.findall(r"^crc (\d+)$", output, re.MULTILINE)], traffic


@pytest.fixture(scope="module", params=[
    "shm", "verbs", pytest.param("roce", marks=[pytest.mark.lab, pytest.mark.slow])])
def hadoop(request):
    if request.param == "shm":
        with local_host() as host, Hadoop(host, host, 128 * MIB) as hadoop:
            yield hadoop
    elif request.param == "verbs":
        with Model() as hosts, Hadoop(*hosts, 64 * MIB, **FIRST_SEND_WAITS) as hadoop:
            yield hadoop
    else:
        with Hadoop(*request.getfixturevalue("lab"), 8 * MIB, **FIRST_SEND_WAITS) as hadoop:
            yield hadoop


def test_concurrent_rpc_callers_each_get_their_own_replies(hadoop, report):
    callers = 8
    share = len(hadoop.data) // callers
    crcs, traffic = hadoop.run_client("rpc", callers)
    assert crcs == [zlib.crc32(hadoop.data[start:start + share].translate(INVERTED))
                    for start in range(0, len(hadoop.data), share)]
    traffic.assert_accelerated(2 * len(hadoop.data), report)


def test_blocks_are_read_and_written_through_hdfs_sockets(hadoop, report):
    transfers = 4
    crcs, traffic = hadoop.run_client("blocks", transfers)
    assert crcs == [zlib.crc32(hadoop.data)] * transfers
    traffic.assert_accelerated(transfers * len(hadoop.data), report)
