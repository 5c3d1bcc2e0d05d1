"""Usage: tenant.py ACT ARGUMENT...

The users of a shared cluster, and their daemon. Each act prints lines of JSON.
"""

import contextlib
import json
import os
import socket
import struct
import subprocess
import sys
import threading
import time

REQUEST = struct.Struct("<Q8s36sI128s")
HELLO, CHANNEL, CONNECTION = 1, 2, 3


def say(**facts):
    print(json.dumps(facts), flush=True)


def receive(end):
    """A call that has begun on TCP would stay there."""
    end.settimeout(0.02)
    while True:
        with contextlib.suppress(TimeoutError):
            return end.recv(100)


def daemon(address, port):
    """Answers each message with something that is for its client alone."""
    def serve(end, client):
        with contextlib.suppress(OSError):
            while data := receive(end):
                say(client=client, heard=data.decode())
                end.send(f"<for {client}>".encode())
        say(client=client, ended=True)

    listener = socket.create_server((address, int(port)))
    while True:
        end, (_, client) = listener.accept()
        threading.Thread(target=serve, args=(end, client)).start()


def call(address, port, own_port):
    return socket.create_connection((address, int(port)), source_address=("", int(own_port)))


def victim(address, port, own_port):
    """Runs without Shunt, which leaves an impostor all the time that it wants."""
    end = call(address, port, own_port)
    say(connected=True)
    with contextlib.suppress(ConnectionResetError):
        while end.recv(1000):
            pass
    say(cut=True)


def take_over(address, port, honest_port):
    """Gets a control channel for an honest connection, and then reads, injects and resets."""
    honest = call(address, port, honest_port)
    while not os.path.exists(os.environ["GO"]):
        honest.send(b"honest")
        honest.recv(100)
        time.sleep(0.01)
    end = call(address, port, os.environ["OWN_PORT"])
    end.send(b"injected")
    say(read=end.recv(100).decode())
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    end.close()
    time.sleep(0.5)


def endpoint(address, port):
    return bytes(10) + b"\xff\xff" + socket.inet_aton(address) + struct.pack("!H", int(port))


def dial(path):
    service = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    service.settimeout(20)
    service.connect(path)
    return service


def key_for(service, ends, kind=CONNECTION, body=b""):
    """In hexadecimal, or None if it is refused."""
    service.send(REQUEST.pack(1, b"SHUNTKY3", endpoint(*ends[0]) + endpoint(*ends[1]), kind, body))
    answer = service.recv(200)
    assert not any(answer[16:]) or answer[8]
    return answer[16:48].hex() if answer and answer[8] else None


def own_connection():
    listener = socket.create_server(("127.0.0.1", 0))
    end = socket.create_connection(listener.getsockname())
    return (listener, end), (end.getsockname(), end.getpeername())


def ask(path, *theirs):
    """Asks for the keys of a connection of its own, of another's, and for what nobody may have."""
    _held, own = own_connection()
    other = (theirs[:2], theirs[2:])
    their_hello = b"SHUNTHLO" + bytes(8) + endpoint(*other[0]) + endpoint(*other[1])
    vouched_greeting = bytes(56) + b"\1"
    say(own=key_for(dial(path), own), other=key_for(dial(path), other),
        channel=key_for(dial(path), own, CHANNEL, vouched_greeting),
        channel_of_a_holder=key_for(dial(path), own, CHANNEL),
        hello_of_another=key_for(dial(path), own, HELLO, their_hello))


def ask_often(path, count):
    _held, own = own_connection()
    service = dial(path)
    assert all(key_for(service, own) for _ in range(int(count)))


def ask_from_own_network(path, local, local_port, remote, remote_port):
    """In its own namespace, it really holds a connection with the addresses of another's."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for address in (local, remote):
        subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    with (socket.create_server((remote, int(remote_port))),
          socket.create_connection((remote, int(remote_port)), None, (local, int(local_port))) as
          end):
        say(key=key_for(dial(path), (end.getsockname(), end.getpeername())))


def flood(path):
    """Holds all the connections that it is given, and asks as fast as it can."""
    _held, own = own_connection()
    served = []
    for _ in range(600):
        with contextlib.suppress(ConnectionError):
            if key_for(service := dial(path), own):
                served.append(service)
    say(connections=len(served))
    request = REQUEST.pack(1, b"SHUNTKY3", endpoint(*own[0]) + endpoint(*own[1]), CONNECTION, b"")
    while True:
        for service in served:
            service.send(request)
        for service in served:
            service.recv(200)


def pass_lingering_socket(path):
    """Whoever drops the last copy of this socket waits for ten minutes."""
    (_listener, end), _ = own_connection()
    end.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            end.send(bytes(1 << 16))
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
    socket.send_fds(service := dial(path), [b"x"], [end.fileno()])
    end.close()
    say(passed=service.fileno())
    time.sleep(600)


def squat(path):
    """Poses as the service, and grants everything."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    os.umask(0)
    listener.bind(path)
    listener.listen()
    say(ready=True)
    while True:
        say(asked=len(listener.accept()[0].recv(200)))


globals()[sys.argv[1]](*sys.argv[2:])
