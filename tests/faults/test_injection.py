"""Each allocation and each verbs call fails in turn, and the program sees nothing of it."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD, SECRET, shunt_env

SIZE = 1 << 20
EVERY_ONE_UP_TO = 48  # of a call that the data path repeats, later ones fail at doubling distances


def transfer(host, path, fault=""):
    env = shunt_env(secret=SECRET, transports=path, wait_ms=300 if path == "shm" else 2000)
    env |= {"LD_PRELOAD": BUILD / "tests/faults/libshunt-faulty.so", "FAULT": fault}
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
    assert fail_each([local], "shm", report) >= {"heap_alloc", "sys_map", "own_adopt"}


def test_verbs(lab, report):
    assert fail_each(list(lab), "verbs", report) >= {
        "heap_alloc", "ibv_alloc_pd", "ibv_reg_mr", "ibv_create_cq", "rdma_create_qp",
        "rdma_connect", "rdma_accept", "post_send", "post_recv", "poll_cq", "req_notify_cq"}
