"""sleepers.py ADDRESS recv|poll|epoll: prints how often a server sleeps for each message.

As in Hadoop, each connection has a thread and a selector of its own. One at a time gets a message.
"""

import os
import resource
import select
import socket
import sys
import threading
import time

THREADS, MESSAGES, PADDED = 64, 500, 1000
address, way = sys.argv[1:]
listener = socket.create_server((address, 0), backlog=THREADS)


def answer(end):
    selector = select.epoll() if way == "epoll" else select.poll()
    while True:
        if way != "recv":
            selector.register(end, select.POLLIN)
            selector.poll()
            selector.unregister(end)
        if not end.recv(1):
            return
        end.sendall(b"%*d" % (PADDED, resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw))


def ask(turn):
    ends[turn % THREADS].send(b"?")
    return int(ends[turn % THREADS].recv(PADDED, socket.MSG_WAITALL))


def bytes_on_tcp():
    """tcpi_bytes_received"""
    return sum(int.from_bytes(end.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)[128:],
                              sys.byteorder) for end in ends)


if os.fork() == 0:
    threads = [threading.Thread(target=answer, args=[listener.accept()[0]]) for _ in range(THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sys.exit()

ends = [socket.create_connection(listener.getsockname()) for _ in range(THREADS)]
on_tcp = None
while on_tcp != (on_tcp := bytes_on_tcp()):
    for turn in range(THREADS):
        ask(turn)
before = ask(0)
for turn in range(MESSAGES):
    time.sleep(0.002)
    after = ask(turn)
assert bytes_on_tcp() == on_tcp
print((after - before) / MESSAGES)
