"""Where a cluster runs: on one host, or on two with modelled adapters."""

import contextlib

from harness import Model, local_host
from spark.traffic import Meter


@contextlib.contextmanager
def metered_hosts(path):
    with contextlib.ExitStack() as cleanup:
        hosts = (list(cleanup.enter_context(Model())) if path == "verbs"
                 else [cleanup.enter_context(local_host())])
        yield hosts, Meter(hosts)


def assert_accelerated(traffic, meter, payload, report):
    """`payload` is the least that must have crossed sockets. Some of it stays within a host."""
    traffic.assert_off_tcp(payload, report)
    assert traffic.received[meter.path] > payload / 10, traffic.received
    assert traffic.warnings == "", traffic.warnings
