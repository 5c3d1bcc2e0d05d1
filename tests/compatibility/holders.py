"""Usage: holders.py peer FATE LAUNCHER...

A peer starts an owner, whose accelerated socket leaks to an heir that LAUNCHER starts. FATE says
whether the owner `lives` or `dies` before the heir reads. The peer prints what each of them saw.
"""

import ctypes
import json
import os
import random
import signal
import socket
import struct
import subprocess
import sys
import time

SOL_SHUNT, SHUNT_SO_INFO = 0x5348, 1
INFO = struct.Struct("=II5Q32s")
REQUEST, REPLY = random.Random(1).randbytes(5000), random.Random(2).randbytes(1100)
MYSELF = [sys.executable, "-IS", __file__]


def say(**facts):
    print(json.dumps(facts), flush=True)


def info(connection):
    return INFO.unpack(connection.getsockopt(SOL_SHUNT, SHUNT_SO_INFO, INFO.size))


def await_upgrade(connection):
    while 0 in info(connection)[:2]:
        time.sleep(0.002)


def read(connection, expected):
    try:
        got = connection.recv(len(expected), socket.MSG_WAITALL)
    except ConnectionResetError:
        return "reset"
    return "read it all" if got == expected else f"read {len(got)} wrong bytes"


def heir(fd, start_signal):
    os.read(int(start_signal), 1)
    connection = socket.socket(fileno=int(fd))
    outcome = read(connection, REQUEST[1000:])
    say(heir=outcome)
    if outcome != "reset":
        connection.sendall(REPLY[300:1000])


def libcs_execvpe():
    """dlsym would give Shunt's. These are its versions on x86-64 and on arm64."""
    libc = ctypes.CDLL("libc.so.6")
    libc.dlvsym.restype = ctypes.c_void_p
    found = (libc.dlvsym(ctypes.c_void_p(libc._handle), b"execvpe", version)
             for version in (b"GLIBC_2.11", b"GLIBC_2.17"))
    return ctypes.CFUNCTYPE(ctypes.c_int)(next(filter(None, found)))


def strings(texts):
    return (ctypes.c_char_p * (len(texts) + 1))(*map(str.encode, texts))


def owner(port, fate, *launcher):
    connection = socket.create_connection(("127.0.0.1", int(port)))
    await_upgrade(connection)
    assert read(connection, REQUEST[:1000]) == "read it all"
    connection.sendall(REPLY[:300])
    _, _, sent_tcp, _, received_tcp, *_ = info(connection)
    say(**{"on TCP before": sent_tcp + received_tcp})

    # The heir starts when the pipe closes. The launcher runs without Shunt, and so asks nothing.
    # The owner would hand back for such a program, so it is started behind Shunt's back.
    start_signal, starter = os.pipe()
    for fd in (connection.fileno(), start_signal):
        os.set_inheritable(fd, True)
    command = [*launcher, *MYSELF, "heir", str(connection.fileno()), str(start_signal)]
    if (child := os.fork()) == 0:
        libcs_execvpe()(command[0].encode(), strings(command),
                        strings([f"PATH={os.environ['PATH']}"]))
    if fate == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    os.close(starter)
    os.waitpid(child, 0)
    connection.sendall(REPLY[1000:])
    say(owner=info(connection)[-1].rstrip(b"\0").decode())


def peer(*arguments):
    listener = socket.create_server(("127.0.0.1", 0))
    others = subprocess.Popen([*MYSELF, "owner", str(listener.getsockname()[1]), *arguments],
                              stdout=subprocess.PIPE)
    connection, _ = listener.accept()
    await_upgrade(connection)
    connection.sendall(REQUEST)
    facts = {key: value for line in others.stdout for key, value in json.loads(line).items()}
    say(**facts, peer=read(connection, REPLY))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
