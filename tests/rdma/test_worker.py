"""An adapter's control calls are slow, and only the worker thread waits for them."""

import contextlib

import pytest

from apps.trial import ON_VERBS, Trial
from endpoints import KIB, MIB, Site, assert_carried_by, exchange, finish, observe
from harness import PYTHON

LONGER_THAN_TWO_SWEEPS_US = 600_000
PORT = 7000

# It prints the number of each message that its first client sends.
BLOCKING_READER = """
import itertools, socket, sys
listener = socket.create_server(("", int(sys.argv[1])))
first, second = listener.accept()[0], listener.accept()[0]
for number in itertools.count(1):
    assert first.recv(int(sys.argv[2]), socket.MSG_WAITALL)
    print(number)
"""


@pytest.fixture
def modelled(model):
    with contextlib.closing(Site(*model, "verbs")) as site:
        yield site


def test_only_the_worker_makes_control_calls_from_first_to_last(model, modelled):
    server, client = modelled.upgraded(20)
    assert_carried_by("verbs", exchange([server, client], 2 * MIB))
    client.process.kill()
    server.until_all(lambda c: c.state != "open", "the connections to end")
    server.ask("close")
    observe(lambda: model.counters(server.pid), lambda c: c.queue_pairs == 0,
            "the server to end its link", 20)
    assert set(model.counters().control_calls) == {"shunt-worker"}


def test_waiting_for_a_registration_is_no_shortage(model, modelled):
    """Bytes that cannot land go back to TCP, but for their stopped reader and for no limit."""
    receiver, sender = modelled.upgraded()
    model.set(control_us=LONGER_THAN_TWO_SWEEPS_US)
    receiver.hold()
    sender.send(MIB)
    assert sender.until_all(lambda c: c.path == "tcp", "the hand-back")[0].reason == "unread"
    model.set(control_us=0)
    receiver.hold(False)
    receiver.until_all(lambda c: c.received == MIB, "every byte")
    finish(receiver, sender)


def test_bytes_flow_while_the_worker_is_held_up(model, modelled):
    """Far more than the first buffers hold goes through them, before any new one is there."""
    ends = modelled.upgraded()
    registrations = sum(end.counters().registrations for end in ends)
    model.set(control_us=30_000_000)
    assert_carried_by("verbs", exchange(ends, 512 * KIB, timeout=20))
    assert sum(end.counters().registrations for end in ends) == registrations


def test_shared_memory_needs_no_worker(local):
    with contextlib.closing(Site(local, local, "shm")) as site:
        server, _ = site.upgraded(transports=None)
        threads = local.run(["sh", "-c", f"cat /proc/{server.pid}/task/*/comm"]).stdout.split()
    assert [name for name in threads if name.startswith("shunt")] == ["shunt"]


def test_a_blocked_reader_is_woken_while_the_worker_tears_down_a_link(model, modelled):
    host, size, rounds = model[0], 2 * KIB, 20
    trial = Trial(host, **ON_VERBS)
    reader = host.start([PYTHON, "-uc", BLOCKING_READER, PORT, size], trial.env)
    reader.wait_for_port(PORT)
    sender, leaver = modelled.client(), modelled.client()
    for client in (sender, leaver):
        client.ask("connect", host.address, PORT, 1)
        client.until_on("verbs")

    model.set(control_us=30_000_000)
    leaver.process.kill()
    observe(trial.counters, lambda c: c.links == 1, "the loss of a link", 20)
    before = trial.tcp_bytes()
    for number in range(1, rounds + 1):
        sender.send(size)
        reader.wait_for_output(f"^{number}$", 5)
    assert trial.tcp_bytes() - before < size * rounds / 10
    assert model.counters(reader.pid).queue_pairs == 2, "the worker was not held up"
