"""Programs that exec with a socket, pass it on or cannot be preloaded. Their bytes stay exact."""

import filecmp
import getpass
import re
import signal

import pytest

from harness import PYTHON, ROOT, require

from .trial import Trial
from .workloads import MEGABYTE, End, check_echo, finish, random_file

PORT, SIZE = 7000, 40 * MEGABYTE


def test_openssh_copies_a_file_there_and_back(local, report):
    require("ssh-keygen", "/usr/sbin/sshd")
    folder, trial = local.scratch(), Trial(local)
    end, key = End(local, trial.env), folder / "key"
    random_file(folder / "original", SIZE)
    local.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key])
    (folder / "known").write_text(f"[127.0.0.1]:{PORT} {(folder / 'key.pub').read_text()}")
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{PORT}
        HostKey {key}
        AuthorizedKeysFile {key}.pub
        PasswordAuthentication no
        StrictModes no
        PidFile none
        Subsystem sftp internal-sftp
    """)
    local.run(["sh", "-c", "mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd"])

    sshd = end.serve(PORT, "/usr/sbin/sshd", "-D", "-e", "-f", folder / "sshd_config")
    scp = ["scp", "-B", "-F", "none", "-P", PORT, "-i", key, "-o", "IdentitiesOnly=yes",
           "-o", f"UserKnownHostsFile={folder}/known"]
    remote = f"{getpass.getuser()}@127.0.0.1:{folder}/there"
    end.run(*scp, folder / "original", remote)
    end.run(*scp, remote, folder / "back")
    finish(sshd, signal.SIGTERM)

    report(trial.summary(2 * SIZE))
    assert filecmp.cmp(folder / "original", folder / "back", shallow=False)
    assert trial.counters().processes > 0


@pytest.mark.parametrize("after", [None, 0], ids=["default", "at-accept"])
def test_node_cluster_passes_sockets_to_its_workers(local, report, after):
    trial = Trial(local, after=after)
    end = End(local, trial.env)
    node = end.serve(PORT, "node", ROOT / "tests/programs/cluster_echo.js", PORT)
    node.wait_for_output("^ready")
    payload = check_echo(end, "127.0.0.1", PORT, connections=6, megabytes=100).payload
    output = finish(node, signal.SIGTERM, status=-signal.SIGTERM).stdout

    report(trial.summary(payload))
    assert set(re.findall(r"worker (\d)", output)) == {"1", "2"}
    assert trial.counters().reasons["passed"] > 0


@pytest.mark.parametrize("static_end", ["server", "client"])
def test_a_static_peer_gets_plain_tcp(local, report, static_end):
    require("/bin/busybox")
    assert local.run(["ldd", "/bin/busybox"], check=False).returncode != 0, "needs busybox-static"
    trial, file = Trial(local), local.scratch() / "data"
    end, digest = End(local, trial.env), random_file(file, SIZE)
    with trial.awaiting_verdicts([local], preloaded_ends=1):
        if static_end == "server":
            server = end.serve(PORT, "/bin/busybox", "nc", "-l", "-p", PORT,
                               "-e", "/bin/busybox", "cat", file)
            received = end.run("sh", "-c", f"socat -u TCP:127.0.0.1:{PORT} - | sha256sum")
        else:
            server = end.serve(PORT, "socat", "-u", f"OPEN:{file}", f"TCP-LISTEN:{PORT}")
            # With -e, nc does not shut its side down at once, which alone would keep it on TCP.
            received = end.run("sh", "-c", f"exec 3>&1; /bin/busybox nc 127.0.0.1 {PORT} "
                               "-e /bin/busybox sh -c '/bin/busybox sha256sum >&3'")
    finish(server)

    report(trial.summary(SIZE))
    assert received.stdout.startswith(digest)
    trial.assert_on_tcp("no-peer", SIZE)


BURST = """
import select, socket
listener = socket.create_server(("127.0.0.1", 0))
sender = socket.create_connection(listener.getsockname())
sender.setblocking(False)
sent = 0
while select.select([], [sender], [], 2)[1]:
    sent += sender.send(bytes(1 << 20))
    assert sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT) == 0
print(sent)
"""


def test_a_burst_to_a_peer_that_never_reads_gets_the_kernels_whole_buffer(local):
    plain, preloaded = (int(local.run([PYTHON, "-c", BURST], env).stdout)
                        for env in ({}, Trial(local).env))
    assert preloaded > 0.8 * plain > MEGABYTE
