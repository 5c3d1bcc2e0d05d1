"""iWARP has no immediate data, so its connections take the rsocket transport."""

import contextlib
import re

import pytest

from endpoints import FOR_EVER, KIB, MIB, PROGRAMS, Site, assert_carried_by, exchange, finish
from faults import DeletedDevice
from harness import BUILD, SECRET, Lab, shunt_env
from test_doctor import assert_measured, measure

pytestmark = pytest.mark.lab

RELEASE_SECONDS = 5
DIFFERENTIAL_PARTS = 48  # each guest runs one


@pytest.fixture(scope="module")
def iwarp_lab():
    with Lab(driver="siw") as hosts:
        yield hosts


@pytest.fixture
def iwarp(iwarp_lab):
    with contextlib.closing(Site(*iwarp_lab, "rsocket")) as site:
        yield site


def test_with_default_settings_the_bytes_leave_tcp_by_rsocket(iwarp):
    """Soft-iWARP itself runs on the kernel's TCP, so only each socket's own counters can tell."""
    ends = iwarp.connected(transports=None, after=None)
    exchange(ends, 512 * KIB)  # enough to qualify
    before = [end.until_on("rsocket")[0] for end in ends]
    for earlier, now in zip(before, exchange(ends, MIB)):
        assert now.received_fast - earlier.received_fast == MIB
        assert now.kernel_received == earlier.kernel_received
    finish(*ends)


def test_verbs_alone_stays_on_tcp_and_says_why(iwarp):
    ends = iwarp.connected(transports="verbs")
    for end in ends:
        end.until_all(lambda c: c.reason == "no-device", "the reason")
    assert_carried_by("tcp", exchange(ends, MIB))
    finish(*ends)


def test_a_device_that_allows_48_inline_bytes_connects(iwarp_lab):
    host = iwarp_lab[0]
    env = shunt_env(secret=SECRET, transports="rsocket", wait_ms=5000)
    env["LD_PRELOAD"] += f" {BUILD}/tests/faults/libfew-inline-bytes.so"
    result = host.run([PROGRAMS / "duplex", host.rdma_address, MIB], env)
    assert result.stdout == "rsocket\nrsocket\n"
    assert result.stderr.count("inline bytes") >= 2, "the limit was not in force at both ends"


def test_the_doctor_measures_the_pair(iwarp_lab, report):
    reports = measure(list(iwarp_lab))
    assert_measured(reports, "rsocket")
    report(reports[1]["verdict"])


def await_more(end, counter):
    goal = getattr(end.connections()[0], counter) + 256 * KIB
    end.until_all(lambda c: getattr(c, counter) > goal, f"{counter} to grow")


def test_traffic_survives_a_deleted_device_and_upgrades_when_it_returns(iwarp):
    ends = receiver, sender = iwarp.upgraded(transports=None)
    sender.send(FOR_EVER)
    await_more(receiver, "received_fast")

    fault = iwarp.inject(DeletedDevice(iwarp.server_host, "siw"))
    assert fault.deletion.poll(RELEASE_SECONDS) == 0, "the device was not released"
    receiver.until_on("tcp")
    await_more(receiver, "kernel_received")

    fault.end()
    receiver.until_on("rsocket")
    await_more(receiver, "received_fast")
    finish(*ends)


@pytest.mark.slow
def test_a_share_of_the_differential_suite(iwarp_lab, report):
    processes = [host.start([BUILD / "tests/differential/differential", "run",
                             "--library", BUILD / "libshunt.so", "--transport", "rsocket",
                             "--part", f"{number}/{DIFFERENTIAL_PARTS}",
                             "--ipv4", host.rdma_address, "--ipv6", f"2001:db8::{number}"])
                 for number, host in enumerate(iwarp_lab, 1)]
    runs = 0
    for process in processes:
        result = process.wait(300)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout[-20_000:]
        runs += int(re.search(r"([1-9]\d*) the same, 0 failed, 0 skipped", result.stdout)[1])
    report(f"{runs} runs")
