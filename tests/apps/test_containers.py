"""Two network namespaces of one machine, with a directory and the secret in common."""

import contextlib
import json
import shutil

import pytest

from endpoints import MIB, Site, assert_carried_by, exchange, finish
from faults import DroppedPackets
from harness import (BUILD, LIBRARY, PYTHON, SECRET, host_pair, read_counters, require_other_users,
                     shunt_env, wait_until)

from .talking import TALK, Setup, assert_cured, assert_reasons, talking
from .workloads import MEGABYTE


@pytest.fixture
def pods():
    with host_pair(one_machine=True) as hosts:
        yield hosts


def test_they_share_memory_across_users_and_process_namespaces(pods):
    require_other_users()
    folder, run_dir = pods[0].scratch(), pods[0].scratch()
    for file in (LIBRARY, TALK[-1]):
        shutil.copy(file, folder)

    def start(host, user, role):
        return host.start(
            ["unshare", "--pid", "--fork", "--mount-proc", "--ipc", "sh", "-ec",
             f'mount -t tmpfs none /run; mkdir /run/shunt; mount --bind {run_dir} /run/shunt; "$@"',
             "-", "setpriv", "--reuid", user, "--regid", user, "--clear-groups", "env",
             *(f"{name}={value}" for name, value in
               shunt_env(folder / LIBRARY.name, secret=SECRET, stats_dir=folder).items()),
             *TALK[:-1], folder / "talk.py", role, pods[0].address, 7000], cwd=folder)

    start(pods[0], 5001, "serve").wait_for_port(7000)
    start(pods[1], 5002, "call")
    wait_until(lambda: read_counters(folder).reasons[""] == 2, "the upgrade")
    before, goal = pods[0].tcp_bytes(), read_counters(folder).received["shm"] + 4 * MEGABYTE
    wait_until(lambda: read_counters(folder).received["shm"] > goal, "more echoes")
    assert pods[0].tcp_bytes() - before < MEGABYTE / 10
    wait_until(lambda: not list(run_dir.iterdir()), "the socket's file to go")


@pytest.mark.parametrize("transports", [None, "shm"])
def test_without_the_directory_both_ends_say_so(pods, transports):
    settings = {"transports": transports}
    assert_reasons(pods, Setup(settings, both=True), "no-run-dir", "no-run-dir")
    assert_cured(pods, Setup(settings | {"run_dir": pods[0].scratch()}, both=True))


def test_a_directory_is_not_enough(pods):
    run_dir = {"run_dir": pods[0].scratch()}
    assert_reasons(pods, Setup(run_dir), "no-run-dir", "no-run-dir")
    assert_reasons(pods, Setup(run_dir | {"secret": None}, both=True), "no-secret", "no-secret")
    assert_reasons(pods, Setup(run_dir | {"secret": "another cluster's secret"}), "auth", "auth")


def test_doctor_names_the_directory(pods):
    def check(env):
        listening = pods[0].start([BUILD / "shunt", "doctor", "--listen"], env)
        listening.wait_for_port(18535)
        result = pods[1].run([BUILD / "shunt", "doctor", "--json", "--measure", 0,
                              "--connect", pods[0].address],
                             env, check=False)
        listening.wait()
        return {each["check"]: each for each in json.loads(result.stdout)["findings"]}

    env = {"SHUNT_SECRET": SECRET, "SHUNT_TRANSPORTS": "shm", "TMPDIR": pods[0].scratch()}
    findings = check(env)
    assert "no-run-dir" in findings["transfer"]["detail"]
    assert "other network namespaces" in findings["run-dir"]["detail"]
    findings = check(env | {"SHUNT_RUN_DIR": pods[0].scratch()})
    assert "over shm" in findings["transfer"]["detail"] and findings["run-dir"]["verdict"] == "ok"


def test_pods_with_the_same_addresses_and_ports_are_not_confused(pods):
    run_dir = pods[0].scratch()
    with host_pair(one_machine=True) as twins, contextlib.ExitStack() as cleanup:
        connections = []
        for hosts in (pods, twins):
            site = cleanup.enter_context(contextlib.closing(Site(*hosts, "shm")))
            for host in hosts:
                host.run(["tee", "/proc/sys/net/ipv4/ip_local_port_range"], stdin="40000 40001")
            connections.append((site.server(run_dir=run_dir), site.client(run_dir=run_dir)))
        assert connections[0][0].port == connections[1][0].port
        for server, client in connections:
            client.connect(server)
        for size, ends in enumerate(connections, 1):
            for end in ends:
                end.until_on("shm")
            assert_carried_by("shm", exchange(ends, size * MIB))
        for ends in connections:
            finish(*ends)


# It takes the place of the first socket, from where it could pass the handshake on.
RELAY = """
import os, select, socket, sys
os.chdir(sys.argv[1])
print("ready", flush=True)
while not (names := [name for name in os.listdir() if name.startswith("shunt-")
                     and os.stat(name).st_mode & 2]):
    pass
os.rename(names[0], "real")
listener = socket.socket(socket.AF_UNIX)
listener.bind(names[0])
listener.listen()
print("replaced", flush=True)
listener.accept()
print("dialled", flush=True)
"""


def test_whoever_replaces_a_socket_in_the_directory_is_never_dialled(pods):
    """The hellos are held up, as a busy network would, until the relay is in place."""
    run_dir = pods[0].scratch()
    relay = pods[0].start([PYTHON, "-c", RELAY, run_dir])
    relay.wait_for_output("ready")
    firewall = DroppedPackets(pods[1:], "meta l4proto udp")
    firewall.begin()
    with talking(pods, Setup({"run_dir": run_dir}, both=True)) as (_, client):
        relay.wait_for_output("replaced")
        firewall.end()
        wait_until(lambda: client().reasons["no-run-dir"], "the refusal")
        assert "dialled" not in relay.output() and client().resets == 0
