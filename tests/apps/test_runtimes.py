"""Runtimes, other preloads and ways to connect that need something of Shunt."""

import getpass
import glob
import json
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, LIBRARY, PYTHON, ROOT, shunt_env

from .talking import Setup, assert_cured
from .trial import Trial
from .workloads import JAVA, MEGABYTE, End, check_echo, finish, ports

AT_ONCE = {"after": 0, "wait_ms": 5000}


@pytest.mark.parametrize("sanitizer, reasons", [("address", {}), ("thread", {"sanitizer": 2})])
def test_a_program_built_with_a_sanitizer_gets_no_false_report(local, sanitizer, reasons):
    program = local.scratch() / "echo"
    local.run(["cc", f"-fsanitize={sanitizer}", "-o", program,
               ROOT / "tests/programs/threads_echo.c"])
    # The sanitizers cannot place their memory under every kernel's randomisation.
    result = local.run(["setarch", "-R", BUILD / "shunt", "run", "--json", program],
                       {"SHUNT_AFTER": 0, "SHUNT_WAIT_MS": 5000})
    summary = json.loads(result.stderr)
    assert (summary["total_connections"], summary["reasons"]) == (2, reasons)
    assert local.run(["unshare", "--net", "sh", "-c", 'ip link set lo up; setarch -R "$0"',
                      program], shunt_env(**AT_ONCE)).stderr == ""


TIME_OUT = """
import socket, struct
listener = socket.create_server(("127.0.0.1", 0))
near, far = socket.create_connection(listener.getsockname()), listener.accept()[0]
near.send(b"x"), far.recv(1), far.send(b"x"), near.recv(1)
near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 100_000))
try:
    near.recv(1)
except BlockingIOError:
    print("timed out")
"""


@pytest.mark.parametrize("time", ["+1d", "-1d", "2020-01-01 00:00:00"])
def test_time_outs_hold_under_libfaketime(local, time):
    [faketime] = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    for order in ([LIBRARY, faketime], [faketime, LIBRARY]):
        trial = Trial(local, **AT_ONCE)
        env = trial.env | {"LD_PRELOAD": ":".join(map(str, order)), "FAKETIME": time}
        assert local.run([PYTHON, "-c", TIME_OUT], env, timeout=20).stdout == "timed out\n"
        assert trial.counters().received["shm"] == 2


@pytest.mark.parametrize("act", ["fast-open", "fast-open-sendmsg", "fast-open-option"])
@pytest.mark.parametrize("mode", [0x1, 0x607], ids=["without data", "with data in the SYN"])
def test_fast_open(local, act, mode):
    local.run(["tee", "/proc/sys/net/ipv4/tcp_fastopen"], stdin=str(mode))
    assert_cured([local, local], Setup(act=act))
    counts = local.run(["nstat", "-asz", "TcpExtTCPFastOpenPassive"]).stdout.split()
    assert (counts[2] != "0") == (mode != 1)


def test_a_socket_that_is_tied_to_an_interface(local):
    assert_cured([local, local], Setup(act="tied"))


def test_a_jvm_that_checks_chains_and_takes_signals(local):
    """The profiler is gperftools', whose handler the JVM knows nothing about."""
    [jsig] = glob.glob(f"{Path(shutil.which('java')).resolve().parents[1]}/lib/libjsig.so")
    [profiler] = glob.glob("/usr/lib/*/libprofiler.so.0")
    profile = local.scratch() / "profile"
    for preloads, more in [([LIBRARY], {}), ([jsig, LIBRARY], {}), ([LIBRARY, jsig], {}),
                           ([profiler, LIBRARY], {"CPUPROFILE": profile,
                                                  "CPUPROFILE_FREQUENCY": 4000})]:
        trial, port = Trial(local), next(ports)
        env = trial.env | more | {"LD_PRELOAD": ":".join(map(str, preloads)),
                                  "JAVA_TOOL_OPTIONS": "-Xcheck:jni"}
        with End(local, env).serve(port, *JAVA, "NioEcho", "server", port) as server:
            outcome = check_echo(End(local, env), local.address, port, 2, 1000)
            server.signal(signal.SIGQUIT)
            server.wait_for_output("Full thread dump")
            server.signal(signal.SIGTERM)
            result = server.wait()
        assert result.returncode == 128 + signal.SIGTERM
        assert "handler" not in result.stdout + result.stderr
        trial.assert_accelerated("shm", outcome.payload)
    assert int(re.search(r"interrupts/evictions/bytes = (\d+)", result.stderr)[1]) > 10


NODE = """
const net = require("net"), block = Buffer.alloc(65536, 7);
const server = net.createServer(end => end.pipe(end)).listen(0, "127.0.0.1", () => {
    let received = 0;
    const end = net.connect(server.address().port, "127.0.0.1", () => end.write(block));
    end.on("data", data => {
        if ((received += data.length) == 1000 * block.length) process.exit();
        if (received % block.length == 0) end.write(block);
    });
});
"""
OWN_DESCRIPTORS = """
process.versions.uv + " " + require("child_process").execSync(`ls -l /proc/${process.pid}/fd`)
"""


def test_node_with_libuvs_ring(local, report):
    """libuv has one from 1.45 if this variable asks for it, and from 1.50 in any case."""
    asks = {"UV_USE_IO_URING": "1"}
    version, files = local.run(["node", "-p", OWN_DESCRIPTORS], asks).stdout.split(" ", 1)
    report(f"libuv {version}, with {files.count('[io_uring]')} rings when bare")
    assert ("[io_uring]" in files) == ([*map(int, version.split(".")[:2])] >= [1, 45]), files

    trial = Trial(local, **AT_ONCE)
    End(local, trial.env | asks).run("node", "-e", NODE)
    trial.assert_accelerated("shm", 2000 * 65536)


GRPC = """
import concurrent.futures, grpc
methods = {"reverse": grpc.unary_unary_rpc_method_handler(lambda data, _: data[::-1])}
server = grpc.server(concurrent.futures.ThreadPoolExecutor(1),
                     [grpc.method_handlers_generic_handler("test", methods)])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
call = grpc.insecure_channel(f"127.0.0.1:{port}").unary_unary("/test/reverse")
block = bytes(range(250)) * 1000
for _ in range(300):
    assert call(block) == block[::-1]
"""


def test_grpc(local):
    trial = Trial(local)
    End(local, trial.env).run(PYTHON, "-c", GRPC)
    trial.assert_accelerated("shm", 150 * MEGABYTE)


def test_mariadb_with_its_ring_for_disk_files(local):
    folder, trial = local.scratch(), Trial(local)
    end = End(local, trial.env)
    server = end.serve(3306, "mariadbd", "--no-defaults", f"--datadir={folder}",
                       f"--user={getpass.getuser()}", f"--socket={folder}/socket",
                       "--skip-grant-tables",
                       "--innodb-log-file-size=8M", "--bind-address=127.0.0.1")
    server.wait_for_output("Using (lib|io_)uring(?s:.*)ready for connections")
    # The first megabyte qualifies, so the rest does not race the upgrade for a busy processor.
    result = end.run("sh", "-c", 'mariadb --no-defaults -h 127.0.0.1 -N -e "$0" | wc -c', """
        CREATE DATABASE d; USE d; SELECT repeat('x', 9999) FROM seq_1_to_100;
        CREATE TABLE t (text LONGTEXT) ENGINE=InnoDB;
        INSERT INTO t SELECT repeat('x', 9999) FROM seq_1_to_100; FLUSH TABLES t FOR EXPORT;
        UNLOCK TABLES; SELECT text FROM t, seq_1_to_99""")
    assert int(result.stdout) == 100 * MEGABYTE
    finish(server, signal.SIGTERM)
    trial.assert_accelerated("shm", 100 * MEGABYTE)
