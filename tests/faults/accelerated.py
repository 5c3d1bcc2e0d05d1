"""For the programs in this folder: connections within one process, proved to have left TCP."""

import select
import socket
import struct
import threading
import time

SOL_SHUNT, SHUNT_SO_INFO = 0x5348, 1
PATIENCE = 10


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.001)


def is_fast(end):
    return all(struct.unpack("II", end.getsockopt(SOL_SHUNT, SHUNT_SO_INFO, 8)))


def fast_pair(address):
    """SHUNT_AFTER must be 0."""
    with socket.create_server((address, 0)) as listener:
        ends = socket.create_connection(listener.getsockname()), listener.accept()[0]
    until(lambda: all(map(is_fast, ends)), "the upgrade")
    return ends


def fill(sender):
    """Returns how many bytes it took."""
    sent = 0
    try:
        while True:
            sent += sender.send(bytes(1 << 20), socket.MSG_DONTWAIT)
    except BlockingIOError:
        return sent


def watch(reader):
    """Bytes that nobody watches would send the connection back to TCP."""
    def wait_for_ever():
        while True:
            events.poll()

    events = select.epoll()
    events.register(reader, select.EPOLLIN | select.EPOLLET)
    threading.Thread(target=wait_for_ever, daemon=True).start()
