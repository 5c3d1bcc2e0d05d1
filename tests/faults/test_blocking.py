"""Whatever one peer, one file or the program's own stderr does, other connections go on."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from endpoints import MIB, Site, assert_carried_by, connect, exchange, finish
from harness import BUILD, PYTHON, shunt_env, wait_until

OLD_KERNEL = BUILD / "tests/faults/libshunt-old-kernel.so"
STUCK_DISK = BUILD / "tests/faults/libshunt-stuck-disk.so"


@pytest.fixture
def site(local):
    with contextlib.closing(Site(local, local, "shm")) as made:
        yield made


@contextlib.contextmanager
def stopped(end):
    end.process.signal(signal.SIGSTOP)
    tasks = Path(f"/proc/{end.pid}/task")
    wait_until(lambda: all(") T " in (task / "stat").read_text() for task in tasks.iterdir()),
               "the process to stop")
    yield
    end.process.signal(signal.SIGCONT)


def pass_lingering(host, *act):
    """The receiver must be stopped, so that it is the one to drop the last reference."""
    process = host.start([PYTHON, "-IS", Path(__file__).with_name("lingerer.py"), *act])
    return int(process.wait_for_output(r"^taken (\d+)$")[1])


def assert_still_upgrades(site, victim):
    """Nothing upgrades without the service thread."""
    newcomer = site.server()
    victim.connect(newcomer)
    newcomer.until_on("shm", timeout=10)
    victim.until(lambda found: found[-1].path == "shm", "the new connection to upgrade", 10)
    newcomer.send(MIB)
    *_, last = victim.until(lambda found: found[-1].received == MIB, "its bytes")
    assert_carried_by("shm", [last])


def await_closer(victim):
    tasks = Path(f"/proc/{victim.pid}/task")
    wait_until(lambda: "shunt-close" in victim.host.run(["sh", "-c", f"cat {tasks}/*/comm"],
                                                        check=False).stdout,
               "another thread to be left with the lingering socket", 10)


@pytest.mark.parametrize("manner", ["one", "behind_a_memory_file", "inside_a_unix_socket",
                                    "after_a_bad_frame", "out_of_band"])
def test_a_peer_passes_a_lingering_socket_on_its_control_channel(site, manner):
    victim, peer = site.upgraded()
    with stopped(victim):
        assert pass_lingering(peer.host, "as_process", peer.pid, "control", manner) == 1
    victim.process.wait_for_output("broke the protocol", 10)
    assert_still_upgrades(site, victim)
    await_closer(victim)


@pytest.mark.parametrize("victims_role", [0, 1], ids=["server", "client"])
def test_a_peer_passes_a_lingering_socket_on_a_doorbell(site, victims_role):
    ends = site.upgraded(library=OLD_KERNEL)
    victim, peer = ends[victims_role], ends[1 - victims_role]
    with stopped(victim):
        assert pass_lingering(peer.host, "as_process", peer.pid, "doorbell", "one") > 0
    await_closer(victim)
    assert_still_upgrades(site, victim)


def test_a_stranger_passes_a_lingering_socket_to_a_threads_doorbell(site):
    ends = site.upgraded(library=OLD_KERNEL)
    assert_carried_by("shm", exchange(ends, MIB))
    with stopped(ends[0]), stopped(ends[1]):
        assert pass_lingering(site.server_host, "as_stranger", "doorbell") >= 2
    assert_carried_by("shm", exchange(ends, MIB))
    assert_still_upgrades(site, ends[1])


def test_a_ring_finds_the_doorbell_full(site):
    reader, sender = site.upgraded()
    wait_until(lambda: "shunt-doorbell" in site.server_host.read("/proc/net/unix"), "a sleeper")
    with stopped(reader):
        assert pass_lingering(site.server_host, "fill_doorbells") > 0
        sender.send(1000)
        sender.until(lambda found: found[0].sent >= 1000, "the send")
    assert_carried_by("shm", exchange([reader, sender], MIB))


def test_a_stranger_passes_a_lingering_socket_to_the_owners_name(site):
    ends = site.upgraded(library=OLD_KERNEL)
    with stopped(ends[0]), stopped(ends[1]):
        assert pass_lingering(site.server_host, "as_stranger", "owner") == 2
    assert_carried_by("shm", exchange(ends, MIB))
    assert_still_upgrades(site, ends[1])


@pytest.mark.parametrize("role", ["seek", "control"])
def test_a_stranger_passes_a_lingering_socket_during_discovery(site, role):
    """The other end is without Shunt, so the victim's names stay open for a while."""
    shunted, plain = {"library": OLD_KERNEL}, {"transports": "none"}
    server = site.server(**(shunted if role == "control" else plain))
    client = site.client(**(plain if role == "control" else shunted))
    victim = server if role == "control" else client
    connect(server, client)

    def strike():
        with stopped(victim):
            return pass_lingering(victim.host, "as_stranger", role)

    wait_until(strike, "the name to be open", 10)
    await_closer(victim)
    assert_still_upgrades(site, victim)


def test_the_secret_is_on_a_stuck_disk(pair):
    here, there = pair
    with contextlib.closing(Site(here, here, "shm")) as site:
        victim = site.client(library=STUCK_DISK, transports=None)
        victim.connect(site.endpoint(there).listen())
        victim.process.wait_for_output("reading the secret")
        assert_still_upgrades(site, victim)


def test_nobody_reads_the_log(site):
    """Opening a FIFO waits for a reader, as opening a file waits for a stuck disk."""
    log = site.server_host.scratch() / "log"
    os.mkfifo(log)
    ends = site.upgraded(log="debug", log_file=log)
    assert_carried_by("shm", exchange(ends, MIB))
    finish(*ends)


def test_standard_error_is_a_full_pipe(local):
    run = """if True:
        import os, subprocess, sys
        unread, full = os.pipe()
        os.set_blocking(full, False)
        os.write(full, bytes(1 << 20))
        os.set_blocking(full, True)
        sys.exit(subprocess.call(["env", *sys.argv[1:]], stderr=full))"""
    settings = [f"{name}={value}" for name, value in shunt_env(wait_ms=5000, log="debug").items()]
    result = local.run([PYTHON, "-ISc", run, *settings, BUILD / "tests/scenarios/duplex",
                        "127.0.0.1", MIB], timeout=20)
    assert result.stdout == "shm\nshm\n"
