"""A server, or a client that makes connections to it one after another. Both check every byte.

    series.py serve ADDRESS PORT
    series.py dial ADDRESS PORT ORDERS

ORDERS is a file to which the test appends lines of JSON. Each names a shape, a size, and either how
many connections to make, or how many must have been `fast`. The answer is a line of JSON too.
"""

import itertools
import json
import os
import random
import selectors
import signal
import socket
import struct
import sys
import threading
import time

HEADER = struct.Struct("16sQQ")
BLOCK = 1 << 16
REQUEST = 64
NOISE = random.Random(1).randbytes(17 << 20)


def payload(size, seed):
    return memoryview(NOISE)[seed % BLOCK:][:size]


def receive(sock, size):
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        got = sock.recv_into(rest)
        assert got, f"EOF with {len(rest)} of {size} bytes to come"
        rest = rest[got:]
    return data


def send(sock, data):
    for start in range(0, len(data), BLOCK):
        sock.sendall(data[start:start + BLOCK])


def received_on_tcp(sock):
    info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
    return struct.unpack_from("Q", info, 128)[0]  # tcpi_bytes_received


def answer(sock):
    shape, size, seed = HEADER.unpack(receive(sock, HEADER.size))
    shape, data = shape.rstrip(b"\0").decode(), payload(size, seed)
    if shape == "requests":
        while request := sock.recv(REQUEST, socket.MSG_WAITALL):
            sock.sendall(request)
    elif shape == "upload":
        sock.sendall(b"!")
        assert receive(sock, size) == data and not sock.recv(1)
        sock.sendall(struct.pack("Q", received_on_tcp(sock)))
    else:
        send(sock, data)
    sock.close()
    if shape == "last words":
        os.kill(os.getpid(), signal.SIGKILL)


def serve(address, port):
    listener = socket.create_server((address, port), reuse_port=True)
    signal.signal(signal.SIGUSR1, lambda *_: (listener.close(), signal.pause()))
    print(json.dumps({"port": listener.getsockname()[1]}), flush=True)
    while True:
        sock = listener.accept()[0]
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answer(sock)


def read_by_epoll(sock, address, header):
    data = bytearray()
    sock.setblocking(False)
    sock.connect_ex(address)
    with selectors.EpollSelector() as selector:
        selector.register(sock, selectors.EVENT_WRITE)
        selector.select()
        sock.send(header)
        selector.modify(sock, selectors.EVENT_READ)
        while selector.select() and (more := sock.recv(1 << 20)):
            data += more
    return data


def converse(sock, address, shape, size, seed):
    """Returns how much of the payload the kernel's TCP has delivered."""
    data, header = payload(size, seed), HEADER.pack(shape.encode(), size, seed)
    if shape == "epoll":
        assert read_by_epoll(sock, address, header) == data
        return received_on_tcp(sock)
    sock.connect(address)
    sock.sendall(header)
    if shape == "upload":
        receive(sock, 1)
        send(sock, data)
        sock.shutdown(socket.SHUT_WR)
        return struct.unpack("Q", receive(sock, 8))[0]
    if shape == "requests":
        for start in range(0, size, REQUEST):
            sock.sendall(data[start:start + REQUEST])
            assert receive(sock, REQUEST) == data[start:start + REQUEST]
        return received_on_tcp(sock)
    if shape == "half close":
        sock.shutdown(socket.SHUT_WR)
    assert receive(sock, size) == data
    assert shape == "counted" or not sock.recv(1)
    return received_on_tcp(sock)


def carry_out(address, shape, size, count=0, fast=0, threads=1):
    shares, errors, seeds = [], [], itertools.count()

    def work():
        while not errors and (len(shares) < count or sum(s < 0.1 for s in shares) < fast):
            try:
                with socket.socket() as sock:
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    shares.append(converse(sock, address, shape, size, next(seeds)) / size)
            except (AssertionError, OSError) as error:
                errors.append(repr(error))

    workers = [threading.Thread(target=work) for _ in range(threads - 1)]
    for worker in workers:
        worker.start()
    work()
    for worker in workers:
        worker.join()
    return {"shares_on_tcp": shares, "errors": errors}


def dial(address, port, orders):
    with open(orders) as lines:
        for number in itertools.count():
            while not (line := lines.readline()):
                time.sleep(0.01)
            print(number, json.dumps(carry_out((address, port), **json.loads(line))), flush=True)


if __name__ == "__main__":
    {"serve": serve, "dial": dial}[sys.argv[1]](sys.argv[2], int(sys.argv[3]), *sys.argv[4:])
