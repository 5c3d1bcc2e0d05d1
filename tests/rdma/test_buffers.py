"""Buffers hold a fast sender back, come back unasked, and know no 32-bit limit."""

import resource

from endpoints import GIB, KIB, MIB, assert_carried_by, finish, observe, on, total

WINDOW = MIB
CHUNK = 16 * KIB


def pool_bytes(ends):
    return sum(end.counters().pool_bytes for end in ends)


@on("shm", "verbs")
def test_a_fast_sender_is_held_back_and_loses_nothing(site):
    receiver, sender = site.upgraded()
    receiver.hold()
    sender.send(8 * WINDOW)
    sender.until_all(lambda c: c.blocked and c.sent >= WINDOW // 2, "back-pressure")
    receiver.until_on(site.path)
    [held] = sender.connections()
    assert held.sent <= WINDOW + CHUNK

    receiver.hold(False)
    assert_carried_by(site.path, receiver.until_all(lambda c: c.received == 8 * WINDOW, "the rest"))
    finish(receiver, sender)


@on("shm", "verbs")
def test_the_pool_returns_to_its_idle_size_with_no_reply_traffic(site):
    ends = receiver, sender = site.upgraded(12)
    idle = pool_bytes(ends)

    receiver.hold()
    sender.send(WINDOW)
    sender.until_all(lambda c: c.sent == WINDOW, "full windows")
    assert pool_bytes(ends) > max(idle, 12 * WINDOW - 1)

    receiver.hold(False)
    receiver.until_all(lambda c: c.received == WINDOW, "every message")
    observe(lambda: pool_bytes(ends), lambda size: size <= idle, f"a pool of {idle} bytes", 20)
    assert_carried_by(site.path, receiver.connections())
    assert total(receiver.connections(), "sent") == 0


@on("shm", "verbs")
def test_a_half_close_frees_its_backlog_and_leaves_a_long_reply_fast(site):
    ends = server, client = site.upgraded(4)
    idle = pool_bytes(ends)

    server.hold()
    client.send(WINDOW)
    client.until_all(lambda c: c.sent == WINDOW, "full windows")
    client.ask("finish")
    server.hold(False)
    server.until_all(lambda c: c.received == WINDOW and c.state == "EOF", "the requests")
    observe(lambda: pool_bytes(ends), lambda size: size <= idle, f"a pool of {idle} bytes", 20)

    before = site.server_host.tcp_bytes()
    server.send(256 * MIB)
    client.until_all(lambda c: c.received == 256 * MIB, "the replies")
    assert site.server_host.tcp_bytes() - before < MIB


@on("shm", "verbs")
def test_a_stream_passes_4_gib(site):
    size = 4 * GIB + 64 * MIB
    receiver, sender = site.upgraded()
    before = site.server_host.tcp_bytes()
    sender.send(size)
    assert_carried_by(site.path, receiver.until_all(lambda c: c.received == size, "the stream"))
    assert site.server_host.tcp_bytes() - before < MIB
    finish(receiver, sender)


@on("shm")
def test_a_pool_passes_4_gib(site):
    """A window that stayed over two thirds full would be handed back."""
    count, size = 6900, WINDOW * 5 // 8
    ends = receiver, sender = site.server(pool_max="6G"), site.client(pool_max="6G")
    for end in ends:
        end.ask("limit", resource.RLIMIT_NOFILE, 8192)
    for _ in range(count // 100):  # within the listener's backlog
        sender.connect(receiver, 100)
    for end in ends:
        end.until_open(count)
        end.until_on("shm")

    receiver.hold()
    sender.send(size)
    sender.until_all(lambda c: c.sent == size, "every send")
    assert max(end.counters().pool_bytes for end in ends) > 4 * GIB

    receiver.hold(False)
    assert_carried_by("shm", receiver.until_all(lambda c: c.received == size, "every message"))
