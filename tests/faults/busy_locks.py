"""Usage: busy_locks.py ADDRESS CASE, under busy_locks.c, which holds frames back for a while."""

import os
import random
import select
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from accelerated import PATIENCE, fast_pair, fill, watch

MIB = 1 << 20
address, case = sys.argv[1:]
reader, sender = fast_pair(address)
busy = Path(os.environ["BUSY_LOCKS"])


def many_reads():
    """A reader that hands back tells its sender of each read."""
    data = random.randbytes(4000)
    sender.sendall(data)
    got = reader.recv(1)
    reader.set_inheritable(True)
    del os.environ["LD_PRELOAD"]

    busy.touch()
    with ThreadPoolExecutor() as threads:
        child = threads.submit(os.system, "true")
        for _ in range(500):
            got += reader.recv(1)
            time.sleep(0.0005)
        busy.unlink()
        assert child.result() == 0

    sender.sendall(data)
    sender.shutdown(socket.SHUT_WR)
    while more := reader.recv(10_000):
        got += more
    assert got == 2 * data


def drain(size):
    while size:
        size -= len(reader.recv(size))


def larger_window():
    """A stream asks for a larger window, which comes once its sender waits for room."""
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * MIB)
    for _ in range(2):
        sender.sendall(bytes(MIB))
        drain(MIB)
        time.sleep(0.05)

    busy.touch()
    for _ in range(50):
        drain(fill(sender))
    with select.epoll() as events:
        events.register(sender, select.EPOLLOUT | select.EPOLLET)
        sent = fill(sender)
        events.poll(0)
        watch(reader)
        time.sleep(0.05)  # so that the other thread leads, and the device does not wake this one
        threading.Timer(0.05, busy.unlink).start()
        assert events.poll(PATIENCE), "the sender was never told of room"
    drain(sent)


{"many_reads": many_reads, "larger_window": larger_window}[case]()
