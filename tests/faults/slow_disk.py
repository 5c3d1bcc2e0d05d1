"""Usage: slow_disk.py ADDRESS FOLDER meanwhile|hand_back, in a mount namespace of its own.

Sends a file from a FUSE file system that keeps a read waiting, and uses the sockets meanwhile.
"""

import ctypes
import os
import select
import signal
import socket
import stat
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

from accelerated import PATIENCE, fast_pair, is_fast

CONTENT = os.urandom(300_000)
LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, INTERRUPT = 1, 2, 3, 14, 15, 26, 36
ENOSYS, PR_SET_PDEATHSIG = 38, 1
libc = ctypes.CDLL(None)


def attributes(node):
    mode = stat.S_IFDIR if node == 1 else stat.S_IFREG
    return struct.pack("6Q10I", node, len(CONTENT), *[0] * 7, mode | 0o555, 1, *[0] * 5)


def serve(device, program):
    """Tells the program of each read, and answers none before the program has hung up."""
    while True:
        request = os.read(device, 1 << 20)
        _, kind, unique, node = struct.unpack_from("IIQQ", request)
        reply = {INIT: struct.pack("4I48x", 7, 26, 1 << 17, 0), OPEN: bytes(16),
                 LOOKUP: struct.pack("4Q8x", 2, 0, 999, 999) + attributes(2),
                 GETATTR: struct.pack("Q8x", 999) + attributes(node)}.get(kind)
        if kind == READ:
            program.send(b"r")
            program.recv(1)
            offset, size = struct.unpack_from("QI", request, 48)
            reply = CONTENT[offset:offset + size]
        if kind not in (FORGET, INTERRUPT):
            error, reply = (-ENOSYS, b"") if reply is None else (0, reply)
            os.write(device, struct.pack("IiQ", 16 + len(reply), error, unique) + reply)


def mount(folder):
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
    assert libc.mount(b"slow", folder.encode(), b"fuse", 0, options.encode()) == 0
    ours, theirs = socket.socketpair()
    if (server := os.fork()) == 0:
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        serve(device, theirs)
    os.close(device)
    return server, ours


def meanwhile(near, far):
    far.send(b"a")
    assert select.select([near], [], [], PATIENCE)[0] and near.recv(1) == b"a"
    near.send(b"b")
    assert far.recv(1) == b"b"
    far.shutdown(socket.SHUT_WR)
    assert near.recv(1) == b""
    left, right = fast_pair(address)
    left.close()
    assert right.recv(1) == b""
    near.close()


def hand_back(near, far):
    near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 2)
    assert not is_fast(near)


address, folder, act = sys.argv[1:]
server, disk = mount(folder)
near, far = fast_pair(address)
file = os.open(f"{folder}/file", os.O_RDONLY)
with ThreadPoolExecutor() as threads:
    try:
        sent = threads.submit(os.sendfile, near.fileno(), file, 0, len(CONTENT))
        disk.recv(1)
        threads.submit(globals()[act], near, far).result(PATIENCE)
    finally:
        disk.shutdown(socket.SHUT_WR)
    assert far.recv(len(CONTENT), socket.MSG_WAITALL) == CONTENT
    assert sent.result() == len(CONTENT)
os.close(file)
os.kill(server, signal.SIGKILL)
