"""Runs each case on kernel TCP and on an accelerated connection, and requires the same trace."""
import re
import subprocess

import pytest

from differential import outcome
from harness import BUILD, PROFILES, ROOT

PROGRAM = "tests/differential/differential"
RDMA_IPV6 = "2001:db8::{}"
ON_THE_MODEL = ["--transport", "verbs", "--ipv4", "192.0.2.1", "--ipv6", RDMA_IPV6.format(1)]


def start(host, *options, build=BUILD, env=None):
    return host.start([build / PROGRAM, "run", "--library", build / "libshunt.so", *options], env)


def share_of(parts, host):
    """Each commit that changes the library takes other shares, so that all come round."""
    tree = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD:src"], text=True)
    return f"{(int(tree, 16) + host) % parts + 1}/{parts}"


def matching_runs(process, timeout=900, may_skip="^$"):
    result = process.wait(timeout)
    runs = outcome.matching_runs(result.stdout + result.stderr, may_skip)
    assert (result.returncode, result.stderr) == (0, "")
    return runs


def test_shm(local, report):
    report(f"{matching_runs(start(local, '--seeds', '1-100', '--jobs', 4))} runs")


def test_connections_left_on_tcp(local, report):
    report(f"{matching_runs(start(local, '--transport', 'tcp', '--jobs', 4))} runs")


@pytest.mark.parametrize("model", PROFILES, indirect=True)
def test_verbs_on_the_model(model, slow, request, report):
    profile = request.node.callspec.params["model"]
    part = "1/1" if slow or profile == "mlx5" else f"{PROFILES.index(profile)}/{len(PROFILES) - 1}"
    process = start(model[0], *ON_THE_MODEL, "--slowness", 1, "--jobs", 4, "--part", part)
    report(f"{matching_runs(process)} runs")


@pytest.fixture(params=["shm", "verbs"])
def place(request):
    """A host, and the options that choose the transport."""
    if request.param == "shm":
        return [request.getfixturevalue("local")]
    return [request.getfixturevalue("model")[0], *ON_THE_MODEL]


def test_threaded_cases_under_thread_sanitizer(place, tsan_build, report):
    process = start(*place, "--threaded", "--slowness", 3, build=tsan_build,
                    env={"TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=0:"
                                         f"suppressions={ROOT}/tests/differential/tsan.supp"})
    report(f"{matching_runs(process)} runs")


def test_under_address_sanitizer(place, asan_build, slow, report):
    """The sanitizer's own signal stack does not survive pthread_cancel."""
    part = "1/1" if slow else "1/3" if "verbs" in place else "2/3"
    process = start(*place, "--slowness", 2, "--jobs", 4, "--part", part, build=asan_build,
                    env={"ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0:"
                                         "use_sigaltstack=0",
                         "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"})
    report(f"{matching_runs(process)} runs")


def test_the_runner_fails_when_it_has_compared_nothing(local):
    """The only case selected is skipped, since the host lacks the address."""
    result = start(local, "--ipv6", RDMA_IPV6.format(1), "*ipv6*").wait()
    assert re.search(r" 0 the same, 0 failed, [1-9]\d* skipped", result.stdout), result
    assert (result.returncode, result.stderr) == (2, "differential: nothing was compared\n")


@pytest.mark.parametrize("transport, parts", [("verbs", 13), ("rsocket", 29)])
def test_rdma(lab, transport, parts, slow, report):
    """Each host takes a share of the runs, over its own device."""
    parts = len(lab) if slow else parts
    processes = [start(host, "--transport", transport, "--part", share_of(parts, number),
                       "--ipv4", host.rdma_address,
                       "--ipv6", RDMA_IPV6.format(number) if lab.emulated else "::1")
                 for number, host in enumerate(lab, 1)]
    may_skip = "stops.an_exit" if transport == "rsocket" else "^$"
    report(f"{sum(matching_runs(process, may_skip=may_skip) for process in processes)} runs")


def test_cancellation_inside_librdmacm(lab, report):
    """Only on rsocket does a call pass cancellation points in a library, under Shunt's locks."""
    processes = [start(host, "--transport", "rsocket", "--ipv4", host.rdma_address,
                       f"handlers.any_call_can_be_abandoned.{way}*")
                 for host, way in zip(lab, ("asynchronous_cancellation", "cancellation_in"))]
    report(f"{sum(matching_runs(process) for process in processes)} runs")
