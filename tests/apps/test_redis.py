"""Redis forks for a snapshot and for a new replica while it is under load."""

import signal

from harness import wait_until

from .workloads import End, finish


class Redis:
    """A server, questioned over a Unix socket so that the questions are not measured."""

    def __init__(self, end, port):
        self.host, self.folder = end.host, end.host.scratch()
        self.process = end.serve(port, "redis-server", "--port", port, "--dir", self.folder,
                                 "--save", "", "--unixsocket", self.folder / "socket",
                                 "--repl-diskless-sync-delay", 0, "--enable-debug-command", "yes",
                                 "--client-output-buffer-limit", "replica 0 0 0",
                                 "--protected-mode", "no")
        self.process.wait_for_output("[Rr]eady to accept")

    def ask(self, *command):
        return self.host.run(["redis-cli", "-s", self.folder / "socket", *command]).stdout.strip()

    def info(self, field):
        return dict(line.partition(":")[::2] for line in self.ask("info").splitlines())[field]

    def wait_for_more_load(self):
        target = int(self.info("total_commands_processed")) + 30_000
        wait_until(lambda: int(self.info("total_commands_processed")) > target, "more commands")


def test_stays_accelerated_through_bgsave_and_replication(setup, report):
    trial, address = setup.trial(), setup.server.address
    primary = Redis(End(setup.server, trial.env), 6379)
    replica = Redis(End(setup.client, trial.env), 6380)
    load = setup.client.start(["redis-benchmark", "-h", address, "-q", "-c", 10, "-n", 10**8,
                               "-r", 5000, "set", "key:__rand_int__", "__rand_int__" + "x" * 2000],
                              trial.env)
    primary.wait_for_more_load()

    assert primary.ask("bgsave") == "Background saving started"
    wait_until(lambda: primary.info("rdb_bgsave_in_progress") == "0", "the snapshot")
    check = primary.host.run(["redis-check-rdb", primary.folder / "dump.rdb"])
    assert "RDB looks OK" in check.stdout

    assert replica.ask("replicaof", address, 6379) == "OK"
    wait_until(lambda: replica.info("master_link_status") == "up", "the replica's first copy")
    primary.wait_for_more_load()
    assert trial.counters(primary.process.pid).hand_backs == 0
    assert load.poll() is None, load.output()
    load.stop()

    wait_until(lambda: primary.info("connected_clients") == "1", "the load to end")
    wait_until(lambda: replica.info("master_repl_offset") == primary.info("master_repl_offset"),
               "the replica to catch up")
    assert replica.ask("debug", "digest") == primary.ask("debug", "digest") != "0" * 40
    assert primary.info("sync_full") == "1"
    payload = int(primary.info("total_net_input_bytes"))
    payload += int(replica.info("total_net_repl_input_bytes"))
    for server in (replica, primary):
        finish(server.process, signal.SIGTERM)
    report(trial.summary(payload))
    trial.assert_accelerated(setup.path, payload)
