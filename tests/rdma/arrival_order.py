"""Takes PEERS and PATH_NUMBER. Prints the order in which peers wrote, and that which epoll gave."""

import json
import os
import random
import select
import socket
import struct
import sys
import time

SOL_SHUNT, SHUNT_SO_INFO = 0x5348, 1
peers, path = int(sys.argv[1]), int(sys.argv[2])


def await_path(connection):
    while path and struct.unpack("II", connection.getsockopt(SOL_SHUNT, SHUNT_SO_INFO, 8)) != (
            path, path):
        time.sleep(0.002)


def start_peer(address):
    ours, theirs = socket.socketpair()
    if os.fork():
        theirs.close()
        return ours
    ours.close()
    theirs.recv(1)
    connection = socket.create_connection(address)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    await_path(connection)
    while theirs.send(b".") and theirs.recv(1):
        connection.send(b"x")
    os._exit(0)


listener = socket.create_server(("127.0.0.1", 0))
orders = [start_peer(listener.getsockname()) for _ in range(peers)]
poller = select.epoll()
accepted = []
for order in orders:
    order.send(b".")
    accepted.append(listener.accept()[0])
    await_path(accepted[-1])
    poller.register(accepted[-1], select.EPOLLIN)
    order.recv(1)

number_of = {connection.fileno(): number for number, connection in enumerate(accepted)}
written, reported = [], []
for turn in range(20):
    # A sleep leaves every socket idle, so that only its context can tell of it.
    assert not poller.poll(0.01)
    written.append(random.Random(turn).sample(range(peers), 10))
    for number in written[-1]:
        orders[number].send(b".")
        orders[number].recv(1)
    reported.append([number_of[fd] for fd, _ in poller.poll(0)])
    for number in written[-1]:
        accepted[number].recv(1)

TCP_BYTES_RECEIVED = struct.Struct("128xQ")
on_tcp = sum(TCP_BYTES_RECEIVED.unpack(
    each.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_BYTES_RECEIVED.size))[0]
    for each in accepted)
print(json.dumps({"written": written, "reported": reported, "on_tcp": on_tcp}))
