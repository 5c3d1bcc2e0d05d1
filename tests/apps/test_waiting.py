"""What ends a wait, and what does not."""

import pytest

from harness import PYTHON, ROOT, shunt_env

from .trial import Trial


@pytest.mark.parametrize("way", ["recv", "poll", "epoll"])
def test_a_message_wakes_its_own_thread_and_few_others(setup, way, report):
    """On RDMA one thread sleeps on the device for all, so a message for another wakes two."""
    env = shunt_env(transports=setup.path, **setup.settings)
    sleeps = float(setup.server.run([PYTHON, "-IS", ROOT / "tests/programs/sleepers.py",
                                     setup.server.address, way], env).stdout)
    report(f"{sleeps:.2f} sleeps for each message")
    assert sleeps < {"shm": 1.5, "verbs": 3}[setup.path]


INTERRUPTED = """
import select, signal, socket
listener = socket.create_server(("127.0.0.1", 0))
near, far = socket.create_connection(listener.getsockname()), listener.accept()[0]
near.send(b"x"), far.recv(1), far.send(b"x"), near.recv(1)
selector = select.epoll()
selector.register(near, select.EPOLLIN)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for wait in lambda: near.recv(1), lambda: select.select([near], [], []), selector.poll:
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005)
        wait()
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_a_signal_interrupts_a_spin(local):
    trial = Trial(local, after=0, wait_ms=5000, spin_us=100_000)
    result = local.run([PYTHON, "-c", INTERRUPTED], trial.env, timeout=20)
    assert result.stdout == "interrupted\n" * 3
    assert trial.counters().received["shm"] == 2
