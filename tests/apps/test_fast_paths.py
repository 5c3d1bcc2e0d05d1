"""With Shunt at both ends, at least 95% of each program's bytes leave TCP."""

import pytest

from harness import SECRET, wait_until

from .trial import ON_VERBS, Trial
from .workloads import WORKLOADS, End, finish, ports

# Enough to outweigh what flows before the upgrade, and the window that each close writes again.
SHM_MEGABYTES = {"redis": 400, "socat": 300, "java-nio": 2000}
IPERF3_SHM_MEGABYTES = 4000
MODEL_MEGABYTES = {"redis": 100, "socat": 100}
GUEST_MEGABYTES = {"redis": 16, "iperf3-parallel": 200}


@pytest.mark.parametrize("name", WORKLOADS)
def test_runs_on_shm_with_default_settings(local, report, name):
    trial = Trial(local)
    end = End(local, trial.env)
    payload = WORKLOADS[name](end, end, SHM_MEGABYTES.get(name, IPERF3_SHM_MEGABYTES)).payload
    report(trial.summary(payload))
    trial.assert_accelerated("shm", payload)


def run_on_verbs(hosts, name, megabytes, report):
    trial = Trial(hosts[0], **ON_VERBS)
    server, client = (End(host, trial.env) for host in hosts)
    payload = WORKLOADS[name](server, client, megabytes).payload
    report(trial.summary(payload))
    trial.assert_accelerated("verbs", payload)


@pytest.mark.parametrize("name", WORKLOADS)
def test_runs_on_verbs_between_modelled_hosts(model, report, name):
    run_on_verbs(model, name, MODEL_MEGABYTES.get(name, 500), report)


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[] if name == "iperf3" else [pytest.mark.slow]) for name in WORKLOADS])
def test_runs_on_verbs_between_guests(lab, report, name):
    run_on_verbs(lab, name, GUEST_MEGABYTES.get(name, 40), report)


def test_a_running_stream_moves_to_verbs_with_only_a_secret_set(model):
    server, client = model
    trial, port = Trial(server, secret=SECRET), next(ports)
    receiver = End(server, trial.env).serve(port, "socat", "-u", f"TCP-LISTEN:{port}", "/dev/null")
    sender = client.start(["socat", "-u", "/dev/zero", f"TCP:{server.address}:{port}"], trial.env)

    def received_on_verbs():
        return trial.counters().received["verbs"]

    start = wait_until(received_on_verbs, "the upgrade")
    on_tcp, more = trial.tcp_bytes(), 20_000_000
    wait_until(lambda: received_on_verbs() > start + more, "more bytes on verbs")
    assert trial.tcp_bytes() - on_tcp < 0.05 * more
    assert trial.counters().received["tcp"] > 0
    sender.stop()
    finish(receiver)
