"""Usage: stranger.py ACT ARGUMENT...

A process without Shunt that speaks its protocol badly. Each act prints lines of JSON.
"""

import contextlib
import ctypes
import json
import os
import random
import socket
import struct
import sys
import time

NOBODY = 65534
HELLO = struct.Struct("<8sQ36s2s2x16s")
GREETING = struct.Struct("<8sI4xQ40x")
VERSION = 3
IDENTITY = 0xbad
SYS_PIDFD_GETFD = 438
SO_PASSRIGHTS = 83


def say(**facts):
    print(json.dumps(facts), flush=True)


def endpoint(address, port):
    return bytes(10) + b"\xff\xff" + socket.inet_aton(address) + struct.pack("!H", int(port))


def mailbox_name(connector, acceptor):
    return "\0shunt/seek/" + (endpoint(*connector) + endpoint(*acceptor)).hex()


def greeting(version=VERSION):
    return GREETING.pack(b"SHUNTCTL", version, IDENTITY)


def bytes_until_closed(channel, message=b""):
    """How many the other side sends, if it answers at all."""
    received = 0
    channel.settimeout(20)
    with channel, contextlib.suppress(ConnectionError):
        channel.sendall(message)
        while data := channel.recv(4096):
            received += len(data)
    return received


def dial_local(identity):
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(f"\0shunt/control/{identity:x}")
    return channel


def first_ephemeral_port():
    with open("/proc/sys/net/ipv4/ip_local_port_range") as ports:
        return int(ports.read().split()[0])


def squat_local(address, port):
    """Another user takes the rendezvous name of the next connection, and answers the hello."""
    name = mailbox_name((address, first_ephemeral_port()), (address, port))
    os.setuid(NOBODY)
    mailbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    mailbox.bind(name)
    say(ready=True)
    identity = HELLO.unpack(mailbox.recv(4096))[1]
    say(received=bytes_until_closed(dial_local(identity), greeting()))
    time.sleep(600)


def lure_local(address, port):
    """Another user poses as the accepting end, and invites the connecting end to dial."""
    connector, acceptor = (address, first_ephemeral_port()), (address, port)
    os.setuid(NOBODY)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0shunt/control/{IDENTITY:x}")
    listener.listen()
    listener.settimeout(0.01)
    hello = HELLO.pack(b"SHUNTHLO", IDENTITY, endpoint(*acceptor) + endpoint(*connector), b"", b"")
    sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    say(ready=True)
    while True:
        with contextlib.suppress(ConnectionRefusedError, TimeoutError):
            sender.sendto(hello, mailbox_name(connector, acceptor))
            return say(received=bytes_until_closed(listener.accept()[0], greeting()))


def squat_udp(address):
    """Takes the UDP port of the next connection, and answers the hello without the secret."""
    port = first_ephemeral_port()
    os.setuid(NOBODY)
    mailbox = socket.socket(type=socket.SOCK_DGRAM)
    mailbox.bind((address, port))
    say(ready=True)
    hello, (sender, _) = mailbox.recvfrom(4096)
    control_port = struct.unpack("!H", HELLO.unpack(hello)[3])[0]
    channel = socket.create_connection((sender, control_port))
    say(hello=hello.hex(), received=bytes_until_closed(channel, greeting() + bytes(80)))
    time.sleep(600)


def replay(hello, listen_address, target):
    """Repeats a captured hello, and answers in place of the process that sent it."""
    hello = bytes.fromhex(hello)
    _, _, addresses, control_port, _ = HELLO.unpack(hello)
    listener = socket.create_server((listen_address, struct.unpack("!H", control_port)[0]))
    listener.settimeout(0.02)
    sender = socket.socket(type=socket.SOCK_DGRAM)
    say(ready=True)
    while True:
        with contextlib.suppress(TimeoutError):
            sender.sendto(hello, (target, struct.unpack("!H", addresses[-2:])[0]))
            return say(received=bytes_until_closed(listener.accept()[0], greeting() + bytes(80)))


def from_the_future(address, port):
    """Really holds the other end of a connection, but speaks a later version."""
    connection = socket.socket()
    connection.bind((address, 0))
    mailbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    mailbox.bind(mailbox_name(connection.getsockname(), (address, port)))
    connection.connect((address, int(port)))
    identity = HELLO.unpack(mailbox.recv(4096))[1]
    say(received=bytes_until_closed(dial_local(identity), greeting(VERSION + 1)))
    time.sleep(600)


def pass_descriptors():
    """Offers a descriptor at each of Shunt's names in this network namespace."""
    with open("/proc/net/unix") as table:
        names = {line.split()[-1] for line in table if " @shunt/" in line}
    taken = {}
    for name in names:
        role = name.split("/")[1]
        kind = socket.SOCK_STREAM if role == "control" else socket.SOCK_DGRAM
        with socket.socket(socket.AF_UNIX, kind) as sender, contextlib.suppress(ConnectionError):
            sender.connect("\0" + name[1:])
            try:
                taken[role] = socket.send_fds(sender, [b"x"], [0]) == 1
            except PermissionError:
                taken[role] = False
    with socket.socket(socket.AF_UNIX) as probe:
        say(taken=taken, refusable=ctypes.CDLL(None).setsockopt(
            probe.fileno(), socket.SOL_SOCKET, SO_PASSRIGHTS, bytes(4), 4) == 0)


def descriptors_of(pid, kind):
    """Copies of those of a process's descriptors whose name in /proc starts with `kind`."""
    process, libc = os.pidfd_open(int(pid)), ctypes.CDLL(None)
    return [libc.syscall(SYS_PIDFD_GETFD, process, int(fd), 0)
            for fd in os.listdir(f"/proc/{pid}/fd")
            if os.readlink(f"/proc/{pid}/fd/{fd}").startswith(kind)]


def scribble(pid):
    """In the name of that process, overwrites all the memory that it shares with its peers."""
    files = descriptors_of(pid, "/memfd:shunt-windows")
    for file in files:
        os.pwrite(file, random.Random(1).randbytes(min(os.fstat(file).st_size, 8 << 20)), 0)
    say(struck=len(files))


def forge_frames(pid, frame_type):
    """In the name of that process, sends a frame with wild numbers about its first connection."""
    sockets = [socket.socket(fileno=fd) for fd in descriptors_of(pid, "socket:")]
    channels = [each for each in sockets
                if (each.family, each.type) == (socket.AF_UNIX, socket.SOCK_STREAM)
                and not each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                and (each.getsockname() or each.getpeername())]  # a doorbell has no name
    for channel in channels:
        channel.send(b"".join(struct.pack("<B7xQ", int(frame_type), connection) + b"\x7f" * 48
                              for connection in (2, 3)))
    say(struck=len(channels))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
