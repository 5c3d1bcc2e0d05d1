"""talk.py serve|call ADDRESS PORT [ACT]: does ACT to its socket, and echoes until it is killed."""

import ctypes
import fcntl
import os
import select
import socket
import sys
import time

BLOCK = bytes(range(256)) * 64
SO_MAX_PACING_RATE, TCP_FASTOPEN_CONNECT, PR_SET_DUMPABLE = 47, 30, 4
LIBC = ctypes.CDLL("libc.so.6")


def unhooked(name):
    """dlsym would give Shunt's function. These are the first versions on x86-64 and on arm64."""
    LIBC.dlvsym.restype = ctypes.c_void_p
    found = (LIBC.dlvsym(ctypes.c_void_p(LIBC._handle), name.encode(), version)
             for version in (b"GLIBC_2.2.5", b"GLIBC_2.9", b"GLIBC_2.17"))
    return ctypes.CFUNCTYPE(ctypes.c_int)(next(filter(None, found)))


def share(end):
    if os.fork() == 0:
        while True:
            end.send(b"")
            time.sleep(0.01)


def execute(end):
    end.set_inheritable(True)
    os.execv(sys.executable, [sys.executable, "-IS", __file__, "inherit", str(end.fileno()), "0"])


def register_unseen(end):
    select.epoll.fromfd(unhooked("epoll_create1")(0)).register(end)


def overwrite_high_numbers(end):
    """It goes on until Shunt has a descriptor, which is the only kind above this socket."""
    while not (found := [fd for fd in map(int, os.listdir("/proc/self/fd")) if fd > 100]):
        end.sendall(BLOCK)
        end.recv(len(BLOCK), socket.MSG_WAITALL)
    os.dup2(0, max(found))


def open_fast(end, address, act):
    if act.endswith("option"):
        end.setsockopt(socket.IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1)
        end.connect(address)
        end.send(b"first")
    elif act.endswith("sendmsg"):
        end.sendmsg([b"first"], [], socket.MSG_FASTOPEN, address)
    else:
        end.sendto(b"first", socket.MSG_FASTOPEN, address)
    assert end.recv(5, socket.MSG_WAITALL) == b"first"


def write_before_reading(end):
    """The batch is more than both windows hold, and less than the kernel's buffers."""
    for _ in range(200):
        end.sendall(BLOCK)
        end.recv(len(BLOCK), socket.MSG_WAITALL)
        time.sleep(0.001)
    batch = BLOCK * 160
    end.sendall(batch)
    assert end.recv(len(batch), socket.MSG_WAITALL) == batch
    time.sleep(600)


ACTS = {
    "both-writing": write_before_reading,
    "paced": lambda end: end.setsockopt(socket.SOL_SOCKET, SO_MAX_PACING_RATE, 10**9),
    "": lambda end: None,
    "idle": lambda end: time.sleep(600),
    "not-dumpable": lambda end: LIBC.prctl(PR_SET_DUMPABLE, 0),
    "shared": share,
    "inherited": execute,
    "exec": lambda end: os.posix_spawn("/bin/true", ["true"], {},
                                       file_actions=[(os.POSIX_SPAWN_DUP2, end.fileno(), 9)]),
    "passed": lambda end: socket.send_fds(PIPE[0], [b"x"], [end.fileno()]),
    "stdio": lambda end: os.dup2(end.fileno(), 0),
    "splice": lambda end: os.splice(end.fileno(), os.pipe()[1], 0),
    "urgent": lambda end: end.send(b"!", socket.MSG_OOB),
    "async": lambda end: fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC),
    "option": lambda end: end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 2),
    "epoll": register_unseen,
    "overwritten": overwrite_high_numbers,
    "unseen-io": lambda end: (unhooked("write")(end.fileno(), b"x", 1), end.recv(1)),
}
PIPE = socket.socketpair()

role, address, port, act = [*sys.argv[1:], ""][:4]
if role == "serve":
    end = socket.create_server((address, int(port))).accept()[0]
    while data := end.recv(len(BLOCK)):
        end.sendall(data)
    sys.exit()
end = socket.socket(fileno=int(address)) if role == "inherit" else socket.socket()
if act == "tied":
    end.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
if act.startswith("fast-open"):
    open_fast(end, (address, int(port)), act)
elif role == "call":
    end.connect((address, int(port)))
ACTS.get(act, ACTS[""])(end)
while True:
    end.sendall(BLOCK)
    assert end.recv(len(BLOCK), socket.MSG_WAITALL) == BLOCK
    time.sleep(0.001)
