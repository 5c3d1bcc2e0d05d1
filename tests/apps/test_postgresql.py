"""PostgreSQL accepts, forks, and serves pgbench from the child."""

import os
import shutil
import signal
from pathlib import Path

from harness import LIBRARY, require

from .trial import Trial
from .workloads import End, finish

BIN = Path("/usr/lib/postgresql/15/bin")
PORT, CLIENTS, TRANSACTIONS = 5432, 4, 2000
CONNECT = ["--host", "127.0.0.1", "--username", "postgres", "postgres"]
BOOKS = """
select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts) from pgbench_history
"""

# PostgreSQL refuses to run as root.
UNPRIVILEGED = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
AS_OWNER = UNPRIVILEGED if os.geteuid() == 0 else []


def start_server(end, data):
    server = end.host.start([*AS_OWNER, BIN / "postgres", "-D", data, "-p", PORT, "-F", "-k", "",
                             "-h", "127.0.0.1"], end.env, cwd=data.parent)
    server.wait_for_output("ready to accept connections")
    return server


def load_tables(host, data):
    """Not measured: it is one burst of a megabyte, which TCP can swallow before any upgrade."""
    end = End(host, {})
    server = start_server(end, data)
    end.run(BIN / "pgbench", *CONNECT, "--initialize", "--quiet", "--scale", 1)
    finish(server, signal.SIGTERM)


def run_pgbench(end, data):
    server = start_server(end, data)
    end.run(BIN / "pgbench", *CONNECT, "--client", CLIENTS, "--jobs", 2,
            "--transactions", TRANSACTIONS)
    books = end.run(BIN / "psql", *CONNECT, "--no-align", "--tuples-only", "--command", BOOKS)
    assert books.stdout == f"{CLIENTS * TRANSACTIONS}|t\n"
    assert "could not" not in finish(server, signal.SIGTERM).stderr


def test_pgbench_is_accelerated(local, report):
    require(BIN / "postgres", BIN / "pgbench")
    folder = local.scratch()
    data = folder / "data"
    local.run([*AS_OWNER, BIN / "initdb", "--no-sync", "--username", "postgres", data], cwd=folder)

    # pgbench does not count bytes, so the yardstick is what the same work puts on TCP.
    load_tables(local, data)
    before = local.tcp_bytes()
    run_pgbench(End(local, {}), data)
    on_tcp_alone = local.tcp_bytes() - before

    load_tables(local, data)
    trial = Trial(local)
    readable_by_all = shutil.copy(LIBRARY, folder)
    run_pgbench(End(local, {**trial.env, "LD_PRELOAD": readable_by_all}), data)
    report(trial.summary(on_tcp_alone))
    assert trial.share_off_tcp(on_tcp_alone) >= 0.9
    assert trial.counters().fast_share >= 0.9
