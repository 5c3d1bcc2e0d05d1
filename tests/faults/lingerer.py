"""Usage: lingerer.py ACT ARGUMENT...

Passes sockets whose last close blocks for ten minutes, and prints how many messages were taken.
"""

import contextlib
import ctypes
import os
import re
import socket
import struct
import sys
import time

SYS_PIDFD_GETFD = 438
FRAME_SIZE = 64
KINDS = {"control": socket.SOCK_STREAM, "doorbell": socket.SOCK_DGRAM}
listener = socket.create_server(("127.0.0.1", 0))


def lingering():
    """Nobody ever accepts it, so what it has sent is never all acknowledged."""
    made = socket.create_connection(listener.getsockname())
    made.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            made.send(bytes(1 << 16))
    made.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
    return made


def send(channel, files, message=bytes(FRAME_SIZE), flags=0):
    rights = struct.pack(f"{len(files)}i", *(file.fileno() for file in files))
    channel.sendmsg([message], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)], flags)
    for file in files:
        file.close()


def one(channel):
    send(channel, [lingering()])


def behind_a_memory_file(channel):
    send(channel, [open(os.memfd_create("first")), lingering()])


def inside_a_unix_socket(channel):
    inner, outer = socket.socketpair()
    one(inner)
    send(channel, [outer])


def after_a_bad_frame(channel):
    channel.send(bytes(200 * FRAME_SIZE))
    one(channel)


def out_of_band(channel):
    send(channel, [lingering()], b"x", socket.MSG_OOB)
    channel.send(bytes(FRAME_SIZE))


def is_paired(channel):
    with contextlib.suppress(OSError):
        return not channel.getpeername()
    return False


def as_process(pid, role, manner):
    """Sends on that process's own control channels, or on its doorbells, which have no name."""
    process, libc = os.pidfd_open(int(pid)), ctypes.CDLL(None)
    for fd in os.listdir(f"/proc/{pid}/fd"):
        if not os.readlink(f"/proc/{pid}/fd/{fd}").startswith("socket:"):
            continue
        with socket.socket(fileno=libc.syscall(SYS_PIDFD_GETFD, process, int(fd), 0)) as each:
            if ((each.family, each.type) == (socket.AF_UNIX, KINDS[role])
                    and not each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                    and (role == "control" or is_paired(each))):
                yield globals()[manner](each)


def names_of(role):
    with open("/proc/net/unix") as table:
        return {line.split()[-1] for line in table if re.search(f" @shunt.{role}[/-]", line)}


def fill_doorbells():
    for name in names_of("doorbell"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            with contextlib.suppress(BlockingIOError):
                while True:
                    sender.sendto(b"x", socket.MSG_DONTWAIT, "\0" + name[1:])
        yield name


def as_stranger(role):
    """Sends to each of Shunt's names of that kind in this network namespace."""
    names = names_of(role)
    # A listener admits two callers for each connection, and turns the others away.
    for name in [*names] * (4 if role == "control" else 1):
        with socket.socket(socket.AF_UNIX, KINDS.get(role, socket.SOCK_DGRAM)) as sender:
            sender.connect("\0" + name[1:])
            yield one(sender)


if __name__ == "__main__":
    print("taken", len(list(globals()[sys.argv[1]](*sys.argv[2:]))), flush=True)
    time.sleep(600)
