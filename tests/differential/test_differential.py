"""Runs each case on kernel TCP and on an accelerated connection, and requires the same trace."""
import re

import pytest

from harness import BUILD, LIBRARY

PROGRAM = "tests/differential/differential"


def compare(host, *options, build=BUILD, library=LIBRARY, env=None, timeout=600):
    """Returns how many runs matched."""
    result = host.run([build / PROGRAM, "run", "--library", library, *options], env, timeout,
                      check=False)
    differences = "\n".join(line for line in result.stdout.splitlines() if line[:3] != "ok ")
    assert (result.returncode, result.stderr) == (0, ""), differences[-20_000:]
    return int(re.search(r"(\d+) the same, 0 failed, 0 skipped", differences)[1])


def test_shm(local, report):
    report(f"{compare(local, '--seeds', '1-100', '--jobs', 4)} runs")


def test_connections_left_on_tcp(local, report):
    report(f"{compare(local, '--transport', 'tcp', '--jobs', 4)} runs")


@pytest.mark.parametrize("transport", ["verbs"])
def test_rdma(lab, transport, report):
    host = lab[0]
    runs = compare(host, "--transport", transport, "--ipv4", host.rdma_address, "--timeout", 20, timeout=1500)
    report(f"{runs} runs")
