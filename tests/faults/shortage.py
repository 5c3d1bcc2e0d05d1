"""Usage: shortage.py ADDRESS. One thread's send ends a shortage, while another waits for room."""

import select
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from accelerated import PATIENCE, fast_pair, fill, watch

reader, sender = fast_pair(sys.argv[1])
hogs = [fast_pair(sys.argv[1]) for _ in range(4)]
for _, hog in hogs:
    fill(hog)
fill(sender)
watch(reader)

with ThreadPoolExecutor() as threads, select.epoll() as events:
    events.register(sender, select.EPOLLOUT | select.EPOLLET)
    events.poll(0)
    room = threads.submit(events.poll, 2 * PATIENCE)
    time.sleep(0.02)  # so that it is asleep
    for ends in hogs:
        for end in ends:
            end.close()
    while not room.done():
        try:
            sender.send(b"x", socket.MSG_DONTWAIT)
            break
        except BlockingIOError:
            time.sleep(0.001)
    assert room.result(PATIENCE)
