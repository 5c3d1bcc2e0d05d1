import json

import pytest

from harness import BUILD, PYTHON
from private_host import private_host

EXCHANGE = """
import os, socket, sys
size = int(sys.argv[1])
listener = socket.create_server(("127.0.0.1", 0))
if os.fork() == 0:
    with listener.accept()[0] as end:
        end.sendall(end.recv(size, socket.MSG_WAITALL))
        assert end.recv(1) == b""
    sys.exit()
with socket.create_connection(listener.getsockname()) as end:
    end.sendall(bytes(size))
    assert len(end.recv(size, socket.MSG_WAITALL)) == size
assert os.wait()[1] == 0
"""


class Shunt:
    """The command, on one host."""

    def __init__(self, host):
        self.host = host

    def start(self, *words, **settings):
        env = {f"SHUNT_{name.upper()}": value for name, value in settings.items()}
        return self.host.start([BUILD / "shunt", *words], env)

    def __call__(self, *words, status=0, **settings):
        result = self.start(*words, **settings).wait()
        assert result.returncode == status, result
        return result

    def json(self, command, *words, status=0, **settings):
        return json.loads(self(command, "--json", *words, status=status, **settings).stdout)


@pytest.fixture
def shunt(local):
    return Shunt(local)


@pytest.fixture
def private(local):
    with private_host(local) as host:
        yield host


@pytest.fixture
def lab_shunts(lab):
    return [Shunt(host) for host in lab]


@pytest.fixture
def transfer():
    """A command whose two processes each send 32 MiB."""
    return [BUILD / "tests/scenarios/duplex", "127.0.0.1", 32 << 20]


@pytest.fixture
def exchange():
    """Makes a command whose two processes each send so many bytes, and close once all are read.

    So no hand-back has anything to replay, and with SHUNT_WAIT_MS not one byte may go on TCP.
    """
    return lambda size: [PYTHON, "-IS", "-c", EXCHANGE, size]
