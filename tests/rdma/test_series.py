"""Connections that follow one another to one service, with the default threshold.

Without an early upgrade TCP carries a connection's first 256 KiB or 32 calls, and without a pause
at the end, its last bytes again. So one with under a tenth on TCP has had both.
"""

import json
import signal
from pathlib import Path

import pytest

from endpoints import KIB, MIB, Program, on
from harness import PYTHON, wait_until

SCRIPT = Path(__file__).with_name("series.py")
SHAPES = {"download": MIB, "counted": MIB, "half close": MIB, "epoll": MIB, "upload": MIB,
          "requests": 40 * 64}


def start_server(site, port=0, preloaded=True):
    argv = (PYTHON, SCRIPT, "serve", site.server_host.address, port)
    server = (site.program(site.server_host, *argv, after=None) if preloaded
              else Program(site.server_host, argv, settings=None))
    server.port = server.result().port
    return server


class Client:
    def __init__(self, site, server):
        self._orders = site.client_host.scratch() / "orders"
        self._orders.touch()
        self._given = 0
        self.program = site.program(site.client_host, PYTHON, SCRIPT, "dial",
                                    site.server_host.address, server.port, self._orders, after=None)

    def attempt(self, shape, size, **options):
        with self._orders.open("a") as orders:
            print(json.dumps({"shape": shape, "size": size, **options}), file=orders)
        self._given += 1
        return json.loads(self.program.process.wait_for_output(rf"^{self._given - 1} (.*\}})$")[1])

    def run(self, shape, size, **options):
        """Returns the share of each connection that was on TCP."""
        result = self.attempt(shape, size, **options)
        assert not result["errors"]
        return result["shares_on_tcp"]


@on("shm", "verbs")
def test_connections_of_every_shape_come_to_be_fast_from_the_first_byte(site, report):
    server = start_server(site)
    client = Client(site, server)
    made = {shape: len(client.run(shape, size, fast=20)) for shape, size in SHAPES.items()}
    made["threads"] = len(client.run("download", MIB, fast=100, threads=4))
    report(f"connections made: {made}")
    for program in (server, client.program):
        wait_until(lambda: not program.counters().open_connections, "the connections to end")
        assert program.counters().resets == 0


@on("roce")
def test_connections_come_to_be_fast_from_the_first_byte_on_real_verbs(site):
    client = Client(site, start_server(site))
    assert min(client.run("requests", SHAPES["requests"], fast=3)) < 0.1


@on("verbs")
def test_a_series_pays_for_a_ninth_link_as_one_long_connection_does(site):
    server = start_server(site)
    for _ in range(8):
        Client(site, server).run("download", MIB, fast=1)
    shares = Client(site, server).run("download", MIB, fast=3)
    assert shares[:8] == [pytest.approx(1, abs=0.01)] * 8
    assert len(server.rdma_objects("qp")) == 9


@on("shm", "verbs")
@pytest.mark.parametrize("size, preloaded", [(288 * KIB, True), (MIB, False)])
def test_searches_stop_where_they_do_not_pay_but_not_for_a_long_connection(site, size, preloaded):
    count = 300
    client = Client(site, start_server(site, preloaded=preloaded))
    client.run("counted", size, count=count)
    before = client.program.counters().reasons
    assert client.program.counters().searches < 0.2 * count, before
    # On a fast machine, no connection lasts long enough to show that nobody answers.
    assert before.most_common(1)[0][0] in (["short"] if preloaded else ["no-peer", "searching"])

    client.run("requests", 12_000 * 64, count=1)
    wait_until(lambda: not client.program.counters().open_connections, "the connection to end")
    after = client.program.counters().reasons - before
    assert after["" if preloaded else "no-peer"] == 1, after


@on("shm")
def test_even_large_connections_stop_searching_where_nobody_has_answered(site):
    client = Client(site, start_server(site, preloaded=False))
    # Each reply waits for its request, so the server's close cannot cut this search short.
    client.run("requests", 12_000 * 64, count=1)
    client.run("counted", 12 * MIB, count=60)
    counters = client.program.counters()
    assert counters.searches < 45, counters
    assert counters.reasons["no-peer"] > 60 - counters.searches, counters


@on("shm", "verbs")
@pytest.mark.parametrize("fate", [0, signal.SIGSTOP, signal.SIGKILL],
                         ids=["idle", "stopped", "killed"])
def test_a_proposal_to_the_wrong_peer_does_no_harm(site, fate):
    former = start_server(site)
    client = Client(site, former)
    client.run("download", 4 * MIB, fast=5)
    former.process.signal(signal.SIGUSR1)
    wait_until(lambda: former.port not in site.server_host.listening_ports(), "it to close")
    start_server(site, former.port, preloaded=False)
    short_before = client.program.counters().reasons["short"]
    former.process.signal(fate)

    assert client.run("download", KIB, count=1)[0] >= 1
    if fate != signal.SIGKILL:
        assert client.program.counters().reasons["short"] == short_before, "nothing was proposed"
    for shape, size in SHAPES.items():
        assert min(client.run(shape, size, count=3)) >= 1


@on("tcp", "shm", "verbs")
def test_a_server_that_dies_after_its_close_ends_the_stream_or_resets_it(site):
    client = Client(site, start_server(site))
    client.run("download", MIB, **{"count" if site.path == "tcp" else "fast": 5})
    errors = client.attempt("last words", MIB, count=1)["errors"]
    assert all(site.path != "tcp" and error.startswith("ConnectionResetError") for error in errors)
