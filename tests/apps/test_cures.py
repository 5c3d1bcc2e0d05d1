"""Each fault gives its own reason, and the manual's cure for it moves the bytes off TCP."""

import re

import pytest

from faults import CountedPackets, DroppedPackets
from harness import ROOT, SECRET, read_counters, shunt_env, wait_until
from harness.counters import REASONS

from .talking import TALK, Setup, assert_cured, assert_reasons, talking
from .workloads import MEGABYTE, End, ports

UNPRIVILEGED = ["setpriv", "--bounding-set", "-ipc_lock", "--inh-caps", "-ipc_lock"]


def limit(option):
    return Setup(launcher=[*UNPRIVILEGED, "prlimit", option])


# The client's reason, the fault, and its cure.
BETWEEN_HOSTS = {
    "short": (Setup(act="idle"), Setup({"after": 0}, both=True)),
    "disabled": (Setup({"transports": "shm"}), Setup({"transports": "shm,verbs"})),
    "rule": (Setup({"deny": "192.0.2.0/24"}), Setup({"deny": "10.0.0.0/8"})),
    "no-secret": (Setup({"secret": None, "secret_file": "/absent"}), Setup()),
    "bad-secret": (Setup({"secret": "short"}), Setup()),
    "no-device": (Setup({"device": "absent0"}), Setup({"device": "any"})),
    "memlock": (limit("--memlock=65536"), limit("--memlock=8388608")),
    "pool-full": (Setup({"pool_max": "4K"}), Setup({"pool_max": "16M"})),
    "no-descriptors": (limit("--nofile=10"), limit("--nofile=256")),
    "estimate": (Setup({"estimate": "on"}), Setup({"estimate": "off"})),
}
ACTS = ["shared", "inherited", "exec", "passed", "stdio", "splice", "urgent", "async", "option",
        "epoll", "overwritten", "unseen-io"]


@pytest.mark.parametrize("reason", BETWEEN_HOSTS)
def test_settings_and_limits(model, reason):
    fault, cure = BETWEEN_HOSTS[reason]
    assert_reasons(list(model), fault, reason)
    assert_cured(list(model), cure)


def test_what_a_program_does_to_its_socket(local):
    for act in ACTS:
        assert_reasons([local, local], Setup(act=act), act)
    assert_reasons([local, local], Setup(act="paced"), "option")
    assert_cured([local, local])


def test_a_batch_that_both_ends_write_before_they_read(local):
    with talking([local, local], Setup(act="both-writing")) as ends:
        wait_until(lambda: any(end().reasons["both-writing"] for end in ends), "the hand-back")
        wait_until(lambda: ends[1]().received.total() == 360 * 16384, "the whole echo")


def test_both_ends_know_of_a_wrong_secret(model):
    assert_reasons(list(model), Setup({"secret": "the secret of another cluster"}), "auth", "auth")
    assert_cured(list(model))


class RejectedPackets(CountedPackets):
    verdict = "reject with icmpx admin-prohibited"


@pytest.mark.parametrize("block, end, hook", [
    (DroppedPackets, 1, "input"), (RejectedPackets, 1, "input"), (DroppedPackets, 0, "output")],
    ids=["dropped", "rejected", "not sent"])
def test_blocked_hellos(model, block, end, hook):
    hosts = list(model)
    firewall = block([hosts[end]], "meta l4proto udp", hook)
    firewall.begin()
    assert_reasons(hosts, Setup(), "no-peer", "udp-blocked")
    firewall.end()
    assert_cured(hosts)


@pytest.mark.parametrize("block", [DroppedPackets, RejectedPackets], ids=["dropped", "rejected"])
def test_a_blocked_control_port(model, block):
    hosts = list(model)
    block(hosts[:1], "tcp dport > 9999 tcp flags & (syn | ack) == syn").begin()
    assert_reasons(hosts, Setup(), "control-blocked", "control-blocked")
    assert_cured(hosts, Setup({"ports": "9000-9009"}, both=True))


def test_a_peer_without_shunt_is_not_taken_for_a_firewall(model):
    hosts = list(model)
    with talking(hosts, Setup(launcher=["env", "-u", "LD_PRELOAD"])) as (server, _):
        # That takes longer than a whole attempt.
        wait_until(lambda: server().received["tcp"] > 25 * MEGABYTE, "traffic")
        assert server().reasons == {"no-peer": 1}
    assert_cured(hosts)


def test_a_copy_that_is_over_before_the_device_is_open_needs_a_wait(model):
    server, client = model
    model.set(control_us=100_000)
    too_late = {"searching", "upgrading", "ended"}
    for settings, reasons in ({}, too_late), ({"wait_ms": 20_000}, {""}):
        port, folder = next(ports), server.scratch()
        env, before = shunt_env(secret=SECRET, stats_dir=folder, **settings), server.tcp_bytes()
        reader = End(server, env).serve(port, "socat", "-u", f"TCP-LISTEN:{port}", "/dev/null")
        client.run(["socat", "-u", "/dev/zero,readbytes=4194304", f"TCP:{server.address}:{port}"],
                   env)
        reader.wait(check=True)
        assert set() < set(read_counters(folder).reasons) <= reasons
        assert (server.tcp_bytes() - before < 2 * MEGABYTE) == bool(settings)
        model.set(control_us=1000)


@pytest.mark.parametrize("reason, library", [("no-sodium", "libsodium"),
                                             ("no-rdma-core", "libibverbs")])
def test_a_missing_library(model, reason, library):
    hosts = list(model)
    hide = f"""for file in $({'; '.join(f'ls {folder}/{library}.so.*' for folder in
                                        ('/usr/lib/*', '$LD_LIBRARY_PATH'))}); do
            mount --bind /dev/null "$file"; done; exec "$@" """
    assert_reasons(hosts, Setup(launcher=["unshare", "--mount", "sh", "-c", hide, "-"]), reason)
    assert_cured(hosts)


def test_a_full_range_of_ports(model):
    hosts = list(model)
    with End(hosts[0], {}).serve(9000, *TALK, "serve", hosts[0].address, 9000):
        assert_reasons(hosts, Setup({"ports": 9000}, both=True), "no-peer", "no-resources")
        assert_cured(hosts, Setup({"ports": "9000-9001"}, both=True))


def test_a_fabric_that_delivers_nothing(model):
    hosts = list(model)
    [port] = model.devices[hosts[0]][0].ports
    port.cut()
    assert_reasons(hosts, Setup({"ack_timeout_ms": 10}, both=True), "link-failed", "link-failed")
    port.mend()
    assert_cured(hosts)


def test_every_reason_is_met_here_or_has_a_test_of_its_own():
    elsewhere = {"not-attached": "rdma/test_ports.py", "version": "rdma/test_strangers.py",
                 "no-thread": "rdma/test_limits.py", "many-peers": "rdma/test_scale.py",
                 "io-uring": "apps/test_unseen.py", "unread": "apps/test_unseen.py",
                 "deepbind": "apps/test_unseen.py", "sandbox": "apps/test_sandboxes.py",
                 "sanitizer": "apps/test_runtimes.py", "no-run-dir": "apps/test_containers.py",
                 "garbled": "rdma/test_probe.py", "no-vouch": "rdma/test_vouch.py",
                 "switched-off": "cli/test_switch.py", "other-hooks": "apps/test_guest.py"}
    without_cure = {"", "peer", "peer-died", "protocol", "forked"}
    source = (ROOT / "tests/apps/test_cures.py").read_text().partition("def test_every")[0]
    assert set(REASONS) - set(re.findall(r'"([a-z-]+)"', source)) - without_cure == set(elsewhere)
    for reason, file in elsewhere.items():
        assert re.search(rf'["\s]{reason}["\s]', (ROOT / "tests" / file).read_text()), reason
