"""Usage: shortage.py ADDRESS. One thread's send ends a shortage, while another waits for room."""

import select
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from accelerated import PATIENCE, fast_pair, fill, is_fast, until, watch


def sends_a_byte(sender):
    try:
        return sender.send(b"x", socket.MSG_DONTWAIT)
    except BlockingIOError:
        return False


def is_woken_on_the_fast_path():
    """If the memory comes back too late, the connection returns to TCP, which proves nothing."""
    reader, sender = fast_pair(sys.argv[1])
    hogs = [fast_pair(sys.argv[1]) for _ in range(4)]
    for _, hog in hogs:
        fill(hog)
    fill(sender)
    watch(reader)

    with reader, sender, select.epoll() as events, ThreadPoolExecutor() as threads:
        events.register(sender, select.EPOLLOUT | select.EPOLLET)
        had_room = events.poll(0)
        room = threads.submit(events.poll, 0 if had_room else 2 * PATIENCE)
        time.sleep(0.02)  # so that it is asleep
        for ends in hogs:
            for end in ends:
                end.close()
        until(lambda: sends_a_byte(sender), "the shortage to end")
        return room.result(PATIENCE) and is_fast(sender)


until(is_woken_on_the_fast_path, "a shortage that ends in time")
