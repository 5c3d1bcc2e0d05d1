"""When something is missing, each program works on TCP and Shunt says why."""

import re
from pathlib import Path

import pytest

from harness import SECRET

from .trial import Trial
from .workloads import WORKLOADS, End, socat

MEGABYTES = 40
ONE_OF_EACH_PROGRAM = [name for name in WORKLOADS if not name.startswith("iperf3-")]


def hide_folder(host, folder):
    if Path(folder).exists():
        host.run(["mount", "-t", "tmpfs", "tmpfs", folder])


def hide_rdma_core(host):
    """Covers the libraries with empty files, in the host's own mount namespace."""
    known = host.run(["ldconfig", "--print-cache"]).stdout
    libraries = re.findall(r"=> (\S+/lib(?:ibverbs|rdmacm)\.so\S*)", known)
    for library in {Path(library).resolve() for library in libraries}:
        host.run(["mount", "--bind", "/dev/null", library])
    assert "error while loading" in host.run(["rping"], check=False).stderr


def run_one_sided(name, preloaded, server, client):
    trial = Trial(server, secret=SECRET)
    with trial.awaiting_verdicts([server, client], preloaded_ends=1):
        outcome = WORKLOADS[name](End(server, trial.env if preloaded == "server" else {}),
                                  End(client, trial.env if preloaded == "client" else {}),
                                  MEGABYTES)
    trial.assert_on_tcp("no-peer", outcome.payload)


def run_between(pair, name, reason, **settings):
    trial = Trial(pair[0], **settings)
    server, client = (End(host, trial.env) for host in pair)
    with trial.awaiting_verdicts(pair, preloaded_ends=2):
        outcome = WORKLOADS[name](server, client, MEGABYTES)
    trial.assert_on_tcp(reason, outcome.payload)
    trial.assert_counted_truly()


@pytest.mark.parametrize("preloaded", ["client", "server"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_one_end_preloaded_on_one_host(local, name, preloaded):
    run_one_sided(name, preloaded, local, local)


@pytest.mark.parametrize("preloaded", ["client", "server"])
@pytest.mark.parametrize("name", ONE_OF_EACH_PROGRAM)
def test_one_end_preloaded_between_rdma_hosts(model, name, preloaded):
    run_one_sided(name, preloaded, *model)


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_device(pair, name):
    for host in pair:
        hide_folder(host, "/dev/infiniband")
    run_between(pair, name, "no-device", secret=SECRET)


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_secret(pair, name):
    run_between(pair, name, "no-secret")


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_rdma_core(pair, name):
    for host in pair:
        hide_rdma_core(host)
    run_between(pair, name, "no-rdma-core", secret=SECRET)


def test_shm_needs_no_rdma_core(local):
    hide_rdma_core(local)
    trial = Trial(local, after=0, wait_ms=5000)
    end = End(local, trial.env)
    trial.assert_accelerated("shm", socat(end, end, MEGABYTES).payload)
