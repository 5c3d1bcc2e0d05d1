"""Runs each case on kernel TCP and on an accelerated connection, and requires the same trace."""
import re

import pytest

from harness import BUILD

PROGRAM = "tests/differential/differential"
RDMA_IPV6 = "2001:db8::{}"


def start(host, *options, build=BUILD, env=None):
    return host.start([build / PROGRAM, "run", "--library", build / "libshunt.so", *options], env)


def matching_runs(process, timeout=900):
    result = process.wait(timeout)
    differences = "\n".join(line for line in result.stdout.splitlines() if line[:3] != "ok ")
    assert (result.returncode, result.stderr) == (0, ""), differences[-20_000:]
    return int(re.search(r"(\d+) the same, 0 failed, 0 skipped", differences)[1])


def test_shm(local, report):
    report(f"{matching_runs(start(local, '--seeds', '1-100', '--jobs', 4))} runs")


def test_connections_left_on_tcp(local, report):
    report(f"{matching_runs(start(local, '--transport', 'tcp', '--jobs', 4))} runs")


def test_threaded_cases_under_thread_sanitizer(local, tsan_build, report):
    process = start(local, "--threaded", "--slowness", 3, build=tsan_build,
                    env={"TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=0"})
    report(f"{matching_runs(process)} runs")


def test_shm_under_address_sanitizer(local, asan_build, report):
    """The sanitizer's own signal stack does not survive pthread_cancel."""
    process = start(local, "--slowness", 2, "--jobs", 4, build=asan_build,
                    env={"ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0:"
                                         "use_sigaltstack=0",
                         "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"})
    report(f"{matching_runs(process)} runs")


@pytest.mark.parametrize("transport", ["verbs", "rsocket"])
def test_rdma(lab, transport, report):
    """Each host takes a share of the runs, over its own device."""
    processes = [start(host, "--transport", transport, "--part", f"{number}/{len(lab)}",
                       "--ipv4", host.rdma_address,
                       "--ipv6", RDMA_IPV6.format(number) if lab.emulated else "::1")
                 for number, host in enumerate(lab, 1)]
    report(f"{sum(matching_runs(process) for process in processes)} runs")
