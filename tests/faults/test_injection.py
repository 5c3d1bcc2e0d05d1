"""Each allocation and each verbs call fails in turn, and the program sees nothing of it."""

import contextlib
import re
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from endpoints import Site, connect
from harness import BUILD, SECRET, shunt_env, wait_until

FAULTY = BUILD / "tests/faults/libshunt-faulty.so"
SIZE = 1 << 20
EVERY_ONE_UP_TO = 48  # of a call that the data path repeats, later ones fail at doubling distances


def transfer(host, path, fault=""):
    env = shunt_env(secret=SECRET, transports=path, wait_ms=300 if path == "shm" else 2000)
    env |= {"LD_PRELOAD": FAULTY, "FAULT": fault}
    address = host.rdma_address
    return host.run([BUILD / "tests/scenarios/duplex", address, SIZE], env, 60, check=False)


def faults_to_try(host, path):
    result = transfer(host, path)
    assert result[:2] == (0, f"{path}\n{path}\n"), result
    calls = Counter()
    for name, count in re.findall(r"called (\w+) (\d+)", result.stderr):
        calls[name] = max(calls[name], int(count))
    return [f"{name}:{number}" for name, count in calls.items() for number in range(1, count + 1)
            if number.bit_count() == 1 or count <= EVERY_ONE_UP_TO]


def fail_each(hosts, path, report):
    """Returns the names of the calls that did fail."""
    faults = faults_to_try(hosts[0], path)

    def try_share(index):
        return [(fault, transfer(hosts[index], path, fault)) for fault in faults[index::len(hosts)]]

    with ThreadPoolExecutor(len(hosts)) as threads:
        results = [each for share in threads.map(try_share, range(len(hosts))) for each in share]
    assert {fault: re.sub(r"called .*\n", "", result.stderr)
            for fault, result in results if result.returncode != 0} == {}
    struck = [fault for fault, result in results if "failed " in result.stderr]
    report(f"{len(struck)} faults struck, of {len(faults)} tried")
    return {fault.split(":")[0] for fault in struck}


def test_shm(local, report):
    assert fail_each([local], "shm", report) >= {"heap_alloc", "sys_map", "own_take"}


@pytest.mark.parametrize("model, receives", [("mlx5", "post_srq_recv"), ("irdma", "post_recv")],
                         indirect=["model"])
def test_verbs(model, receives, report):
    assert fail_each(list(model), "verbs", report) >= {
        "heap_alloc", "ibv_alloc_pd", "ibv_reg_mr_iova2", "ibv_create_cq", "ibv_create_qp",
        "ibv_open_device", "ibv_modify_qp", "post_send", receives, "poll_cq", "req_notify_cq"}


def test_a_failed_link_stops_ringing_before_a_slow_worker_releases_it(model, monkeypatch):
    """With its peer stopped, the server cannot leave the lane, and so waits on its doorbell.

    Each write of the link's probe may ring too, so the fault must come after all of those.
    """
    monkeypatch.setattr("endpoints.shunt_env", lambda **settings: shunt_env(**settings)
                        | {"FAULT": "ibv_get_cq_event:30+"})
    with contextlib.closing(Site(*model, "verbs")) as site:
        server, client = site.server(library=FAULTY), site.client()
        connect(server, client)
        server.until_on("verbs")
        model.set(control_us=30_000_000)
        for _ in range(35):
            server.process.signal(signal.SIGSTOP)
            client.send(1)
            client.until_all(lambda c: not c.unsent, "the byte to be sent")
            client.process.signal(signal.SIGSTOP)
            server.process.signal(signal.SIGCONT)
            time.sleep(0.05)
            wait_until(lambda: ") S " in Path(f"/proc/{server.pid}/stat").read_text(),
                       "the server to sleep", 5)
            client.process.signal(signal.SIGCONT)
        server.process.wait_for_output("failed ibv_get_cq_event", 10)
