"""PostgreSQL accepts, forks, and serves pgbench from the child."""

import os
import shutil
import signal
from pathlib import Path

from harness import LIBRARY, require

from .workloads import End, finish

BIN = Path("/usr/lib/postgresql/15/bin")
PORT, CLIENTS, TRANSACTIONS = 5432, 4, 2000
BOOKS = """
select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts) from pgbench_history
"""

# PostgreSQL refuses to run as root.
UNPRIVILEGED = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
AS_OWNER = UNPRIVILEGED if os.geteuid() == 0 else []


def start_server(end, data):
    server = end.host.start([*AS_OWNER, BIN / "postgres", "-D", data, "-p", PORT, "-F", "-k", "",
                             "-h", end.host.address], end.env, cwd=data.parent)
    server.wait_for_output("ready to accept connections")
    return server


def database_on(host):
    return ["--host", host.address, "--username", "postgres", "postgres"]


def load_tables(host, data):
    """Not measured: it is one burst of a megabyte, which TCP can swallow before any upgrade."""
    end = End(host, {})
    server = start_server(end, data)
    end.run(BIN / "pgbench", *database_on(host), "--initialize", "--quiet", "--scale", 1)
    finish(server, signal.SIGTERM)


def run_pgbench(setup, env, data):
    server = start_server(End(setup.server, env), data)
    client, database = End(setup.client, env), database_on(setup.server)
    client.run(BIN / "pgbench", *database, "--client", CLIENTS, "--jobs", 2,
               "--transactions", TRANSACTIONS)
    books = client.run(BIN / "psql", *database, "--no-align", "--tuples-only", "--command", BOOKS)
    assert books.stdout == f"{CLIENTS * TRANSACTIONS}|t\n"
    assert "could not" not in finish(server, signal.SIGTERM).stderr


def test_pgbench_is_accelerated(setup, report):
    require(BIN / "postgres", BIN / "pgbench")
    host = setup.server
    folder = host.scratch()
    data = folder / "data"
    host.run([*AS_OWNER, BIN / "initdb", "--no-sync", "--username", "postgres", data], cwd=folder)
    (data / "pg_hba.conf").write_text("host all all samenet trust\n")

    # pgbench does not count bytes, so the yardstick is what the same work puts on TCP.
    load_tables(host, data)
    before = host.tcp_bytes()
    run_pgbench(setup, {}, data)
    on_tcp_alone = host.tcp_bytes() - before

    load_tables(host, data)
    trial = setup.trial()
    readable_by_all = shutil.copy(LIBRARY, folder)
    run_pgbench(setup, {**trial.env, "LD_PRELOAD": readable_by_all}, data)
    report(trial.summary(on_tcp_alone))
    assert trial.share_off_tcp(on_tcp_alone) >= 0.9
    counters = trial.counters()
    assert counters.bytes[setup.path] >= 0.9 * counters.bytes.total()
