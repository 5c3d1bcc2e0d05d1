"""The other suites are only as good as the harness's measurements, and its lab."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PYTHON, ROOT, Lab, wait_until

SIZE = 5_000_000


def send_over_tcp(server, client):
    receiver = server.start(["socat", "-u", "TCP-LISTEN:7000,reuseaddr", "/dev/null"])
    receiver.wait_for_port(7000)
    client.run(["socat", "-u", f"OPEN:/dev/zero,readbytes={SIZE}", f"TCP:{server.address}:7000"])
    receiver.wait(check=True)


def ping_over_rdma(server, client):
    options = ["-a", server.rdma_address, "-C", 20, "-S", 60_000, "-V"]
    listener = server.start(["rping", "-s", *options])
    wait_until(lambda: "LISTEN" in server.run(["rdma", "resource", "show", "cm_id"]).stdout,
               "rping")
    client.run(["rping", "-c", *options])
    listener.wait(check=True)


def is_alive(pid):
    stat = subprocess.run(["cat", f"/proc/{pid}/stat"], capture_output=True, text=True).stdout
    return bool(stat) and ") Z " not in stat


def test_tcp_bytes_counts_loopback_once(local):
    before = local.tcp_bytes()
    send_over_tcp(local, local)
    assert SIZE <= local.tcp_bytes() - before < 1.5 * SIZE


def test_tcp_bytes_counts_at_the_sender_and_at_the_receiver(pair):
    before = [host.tcp_bytes() for host in pair]
    send_over_tcp(*pair)
    for host, start in zip(pair, before):
        assert SIZE <= host.tcp_bytes() - start < 1.5 * SIZE


def test_a_program_that_overruns_is_killed_with_its_children(local):
    shell = local.start(["sh", "-c", "setsid sleep 600 & echo $!; wait"])
    child = shell.wait_for_output(r"^(\d+)\n")[1]
    with pytest.raises(TimeoutError):
        shell.wait(timeout=0.1)
    wait_until(lambda: not is_alive(child), "the child to die", timeout=5)


@pytest.mark.parametrize("ci, ending", [("", "0 passed, 0 failed"), ("true", "0 passed, 1 failed")])
def test_a_missing_program_skips_but_fails_in_ci(tmp_path, ci, ending):
    (tmp_path / "test_it.py").write_text("import harness\ndef test(): harness.require('absent')\n")
    run = subprocess.run([PYTHON, "-m", "pytest", "-ra", "-p", "conftest"], cwd=tmp_path, text=True,
                         env={**os.environ, "CI": ci, "PYTHONPATH": ROOT / "tests"},
                         capture_output=True)
    assert "not installed: absent" in run.stdout
    assert run.stdout.splitlines()[-1] == ending
    assert run.returncode == (1 if ci else 0)


def test_tcp_bytes_leaves_out_roce(lab):
    before = lab[0].tcp_bytes()
    ping_over_rdma(lab[0], lab[1])
    assert lab[0].tcp_bytes() - before < 60_000


@pytest.mark.lab
@pytest.mark.slow
def test_three_guests_with_two_nics_reach_each_other_and_see_new_files(tmp_path):
    with Lab(guests=3, memory_mb=512, second_nic=True, folders=[tmp_path]) as lab:
        assert lab[1].address != lab[1].rdma_address
        send_over_tcp(lab[1], lab[2])
        ping_over_rdma(lab[1], lab[2])
        for version in ("first", "later"):
            (tmp_path / "file").write_text(version)
            assert lab[2].run(["cat", tmp_path / "file"]).stdout == version


@pytest.mark.lab
@pytest.mark.slow
def test_a_guest_has_numa_nodes_and_can_break_its_roce():
    with Lab(guests=1, cpus=2, numa_nodes=2) as (guest,):
        assert guest.read("/sys/devices/system/node/node1/cpulist") == "1\n"
        guest.run(["sh", "-ec", """
            nft 'add table inet loss; add chain inet loss in { type filter hook input priority 0; }'
            nft 'add rule inet loss in udp dport 4791 numgen random mod 100 < 2 drop'
            tc qdisc add dev eth0 root netem loss 2%
            nft delete table inet loss
            rdma link delete rxe0
            rdma link add rxe0 type rxe netdev eth0
        """])
        ping_over_rdma(guest, guest)


@pytest.mark.lab
@pytest.mark.slow
def test_guests_die_with_a_run_that_is_killed(tmp_path):
    Lab().require_emulation()
    script = "import harness\nwith harness.Lab(guests=1): print(flush=True); input()"
    with subprocess.Popen([PYTHON, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          cwd=ROOT / "tests", env={**os.environ, "TMPDIR": tmp_path}) as run:
        run.stdout.readline()
        [timer] = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        [qemu] = Path(f"/proc/{timer}/task/{timer}/children").read_text().split()
        run.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_alive(qemu), "QEMU to end", timeout=10)
