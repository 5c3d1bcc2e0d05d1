"""Usage: full_set.py ADDRESS CASE, under full_set.c.

A connection returns to TCP while the kernel refuses to take its registration back.
"""

import os
import select
import socket
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from select import EPOLLET, EPOLLIN, EPOLLONESHOT, EPOLLOUT

from accelerated import PATIENCE, fast_pair, is_fast

address, case = sys.argv[1:]
near, far = fast_pair(address)
events = select.epoll()
events.register(near, EPOLLIN | {"edge": EPOLLET, "one_shot": EPOLLONESHOT}.get(case, 0))
os.environ["FULL_SET"] = str(events.fileno())
READABLE = [(near.fileno(), EPOLLIN)]


def hand_back():
    near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 2)
    near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
    assert not is_fast(near)


def wait():
    return events.poll(PATIENCE)


def assert_wakes(sleep, expected, before=lambda: None):
    began = time.monotonic()
    with ThreadPoolExecutor() as threads:
        found = threads.submit(sleep)
        time.sleep(0.05)
        before()
        time.sleep(0.05)
        far.send(b"x")
        assert found.result() == expected
    assert time.monotonic() - began < PATIENCE
    assert near.recv(1) == b"x"
    assert events.poll(0.01) == []


def level():
    assert_wakes(wait, READABLE, hand_back)
    events.modify(near, EPOLLOUT)
    assert wait() == [(near.fileno(), EPOLLOUT)]
    events.unregister(near)
    assert events.poll(0.01) == []


def edge():
    hand_back()
    assert_wakes(wait, READABLE)
    assert_wakes(wait, READABLE)


def one_shot():
    assert_wakes(wait, READABLE)
    hand_back()
    for _ in range(2):
        events.modify(near, EPOLLIN | EPOLLONESHOT)
        assert_wakes(wait, READABLE)
        far.send(b"y")
        assert events.poll(0.01) == []
        near.recv(1)


def nested():
    """The limit is the user's, so a real kernel would refuse the outer set a member too."""
    def select_until_event():
        while select.select([events], [], [], PATIENCE)[0] and not (found := events.poll(0)):
            pass
        return found

    hand_back()
    assert_wakes(select_until_event, READABLE)
    outer = select.epoll()
    with unittest.TestCase().assertRaisesRegex(OSError, "No space"):
        outer.register(events, EPOLLIN)
    del os.environ["FULL_SET"]
    time.sleep(0.1)
    outer.register(events, EPOLLIN)
    assert_wakes(lambda: outer.poll(PATIENCE), [(events.fileno(), EPOLLIN)])


def child():
    if os.fork():
        sys.exit(os.wait()[1] != 0)
    assert_wakes(wait, READABLE)


def recovery():
    hand_back()
    del os.environ["FULL_SET"]
    assert_wakes(wait, READABLE)
    members = Path(f"/proc/self/fdinfo/{events.fileno()}").read_text()
    assert f"tfd: {near.fileno():8}" in members


globals()[case]()
