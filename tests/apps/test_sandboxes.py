"""Programs that are confined, or confine themselves, and their limit on descriptors."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from endpoints import observe
from harness import (BUILD, LIBRARY, PYTHON, ROOT, SECRET, cached, read_counters, require,
                     require_other_users, shunt_env, wait_until)

from .talking import TALK, Setup, assert_cured, assert_reasons
from .trial import Trial
from .workloads import MEGABYTE, End, ports

HABITS = BUILD / "tests/scenarios/habits"
CONFINE = [PYTHON, ROOT / "tests/programs/confine.py"]


def test_a_program_that_binds_all_its_threads_to_a_few_calls_lives(setup):
    folder = setup.server.scratch()
    env = shunt_env(after=0, wait_ms=20_000, transports=setup.path, stats_dir=folder, log="info",
                    **setup.settings)
    result = setup.server.run([HABITS, "filter"], env | {"HABITS_ADDRESS": setup.server.address})
    assert result.stdout == f"{setup.path}\n"
    assert read_counters(folder).reasons["sandbox"] == 3


def test_off_means_no_system_call(local):
    assert local.run([HABITS, "unseen-filter"], shunt_env(transports="none")).stdout == "disabled\n"
    turned_on = local.run([HABITS, "unseen-filter"], shunt_env(), check=False)
    assert turned_on.returncode == -signal.SIGSYS

    def calls(library):
        trace = local.run(["strace", "-E", f"LD_PRELOAD={library}", "-E", "SHUNT_TRANSPORTS=none",
                           "true"]).stderr
        assert "shunt.conf" not in trace
        return set(re.findall(r"^(\w+)\(", trace, re.MULTILINE))

    assert calls(LIBRARY) <= calls(BUILD / "tests/scenarios/libplugin.so")


def test_the_filters_judge_knows_every_call_of_the_library():
    def calls(files):
        return {call for file in files for call in re.findall(r"\bSYS_[a-z]\w+", file.read_text())}

    judge = ROOT / "src/process/filter.c"
    at_load = {"SYS_getcwd"}
    the_programs = {"SYS_epoll_pwait2", "SYS_io_uring_setup", "SYS_io_uring_enter",
                    "SYS_io_uring_register"}
    assert calls((ROOT / "src").rglob("*.[ch]")) - at_load - the_programs == calls([judge])


@pytest.mark.parametrize("name", ["systemd", "container"])
def test_the_usual_filters_let_it_accelerate(setup, name):
    hosts = [setup.server, setup.client]
    assert_cured(hosts, Setup(launcher=["env", "-u", "LD_PRELOAD", *CONFINE, name,
                                        "env", f"LD_PRELOAD={LIBRARY}"]))
    assert_cured(hosts, Setup(program=[*CONFINE, name, TALK[-1]]))


def test_without_netlink_it_shares_memory_and_says_why_not_rdma(local, model):
    confined = [*CONFINE, "no-netlink"]
    assert_cured([local, local], Setup(launcher=confined, server_launcher=confined))
    assert_reasons(list(model), Setup(launcher=confined), "sandbox")
    assert_reasons([local, local], Setup(launcher=[*CONFINE, "no-unix"]), "sandbox")


def test_a_filter_that_fails_some_of_its_calls_keeps_it_away(local):
    confined = Setup(program=[*CONFINE, "no-linger", TALK[-1]])
    assert_reasons([local, local], confined, None, "no-peer")


FTP = """
import ftplib
server = ftplib.FTP()
server.connect("127.0.0.1", 2121), server.login(), server.makepasv()
print("".join(server.pwd() for _ in range(5000)))
print(server.quit())
"""


def vsftpd():
    """It is only unpacked, since installing it would start a server."""
    def unpack(folder):
        subprocess.run("apt-get -qq download vsftpd && dpkg -x *.deb .", shell=True, cwd=folder,
                       check=True)
    return cached("vsftpd", unpack) / "usr/sbin/vsftpd"


def test_vsftpd_answers_from_its_sandbox(local):
    """It sends no file, since its filter kills it for today's fstat, with Shunt or without."""
    require_other_users()
    folder, trial = local.scratch(), Trial(local)
    for name in ("empty", "files"):
        (folder / name).mkdir(0o755)
    (folder / "conf").write_text(
        f"listen=YES\nlisten_port=2121\nanonymous_enable=YES\nftp_username=daemon\n"
        f"anon_root={folder}/files\nsecure_chroot_dir={folder}/empty\nseccomp_sandbox=YES\n")
    end = End(local, trial.env)
    with end.serve(2121, vsftpd(), folder / "conf"):
        assert end.run(PYTHON, "-c", FTP).stdout == "/" * 5000 + "\n221 Goodbye.\n"
    assert trial.counters().reasons["no-peer"], "the client did not search"


def proxy_through_haproxy(proxy, client, path, **settings):
    """With the packaged configuration: a new root, another user, and no more threads."""
    require("haproxy")
    folder, front, back = proxy.scratch(), next(ports), next(ports)
    (folder / "conf").write_text(
        Path("/etc/haproxy/haproxy.cfg").read_text().replace("stats socket", "# stats socket")
        .replace("/dev/log", f"{folder}/log")
        + f"\nlisten echo\n mode tcp\n option tcplog\n bind :{front}\n"
        f" server echo {client.address}:{back}\n")
    env = shunt_env(secret=SECRET, stats_dir=folder, **settings)
    with (End(client, env).serve(back, *TALK, "serve", client.address, back),
          End(proxy, env).serve(front, "haproxy", "-W", "-db", "-f", folder / "conf") as master,
          client.start([*TALK, "call", proxy.address, front], env)):
        def received():
            proxy.run(["sync"])
            return read_counters(folder).received[path]

        observe(lambda: (received(), read_counters(folder).reasons),
                lambda seen: seen[0] and seen[1][""] == 4, "both upgrades", 120)
        before, goal = proxy.tcp_bytes(), received() + 4 * MEGABYTE
        wait_until(lambda: received() > goal, "more echoes")
        assert proxy.tcp_bytes() - before < MEGABYTE / 10
        worker = proxy.read(f"/proc/{master.pid}/task/{master.pid}/children").split()[0]
        assert re.search(r"Max processes +0 ", proxy.read(f"/proc/{worker}/limits"))
        assert proxy.run(["readlink", f"/proc/{worker}/root"]).stdout == "/var/lib/haproxy\n"


def test_haproxy_is_accelerated_after_its_lock_down(setup):
    require_other_users()
    proxy_through_haproxy(setup.server, setup.client, setup.path)


@pytest.mark.slow
def test_haproxy_is_accelerated_on_real_verbs(lab):
    proxy_through_haproxy(*lab, "verbs")


CROWDED = """
import errno, os, resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
listener, ends = socket.create_server(("127.0.0.1", 0)), []
for _ in range(12):
    if os.fork() == 0:
        ends.clear()
        end = socket.create_connection(listener.getsockname())
        while end.recv(1):
            end.send(b"x")
        os._exit(0)
    ends.append(listener.accept()[0])

def converse():
    for end in ends:
        assert end.send(b"x") and end.recv(1) == b"x"

converse()
makers = {"open": lambda: os.open("/dev/null", 0), "socket": lambda: socket.socket().detach(),
          "dup": lambda: os.dup(0), "pipe": os.pipe}
made = 0
try:
    while makers[sys.argv[1]]() is not None:
        made += 1
except OSError as error:
    assert error.errno == errno.EMFILE
converse()
print(made)
"""


@pytest.mark.parametrize("call", ["open", "socket", "dup", "pipe"])
def test_shunt_gives_its_descriptors_to_a_program_that_needs_them(local, call):
    trial = Trial(local, after=0, wait_ms=5000)
    plain, preloaded = (int(local.run([PYTHON, "-c", CROWDED, call], env).stdout)
                        for env in ({}, trial.env))
    assert trial.counters().upgrades == 24
    assert plain - preloaded <= 9
