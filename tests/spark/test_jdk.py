"""What every JVM does to its sockets. Habits.java acts only once a connection has left TCP."""

import random
import zlib

import pytest

from .installation import QUICK_JVM, compiled
from .traffic import Meter, Traffic

# More than TCP or a window will hold for a reader that is away, so that a write of it blocks.
DATA = random.Random(0).randbytes(16 << 20)

CHANNELS = ["channel", "selector", "asynchronous"]
APIS = ["socket", "timed-socket", *CHANNELS]


@pytest.fixture
def habit(local):
    """habit(case, env) runs a case of Habits.java and returns its findings."""
    file = local.scratch() / "data"
    file.write_bytes(DATA)

    def run(case, env, *jvm_options):
        argv = ["java", *QUICK_JVM, *jvm_options, f"-Dshunt={bool(env)}", "-cp", compiled("jdk"),
                "Habits", file, case]
        return dict(line.split(": ") for line in local.run(argv, env).stdout.splitlines())

    return run


@pytest.fixture
def meter(local):
    return Meter([local])


@pytest.mark.parametrize("api", APIS)
def test_echo_leaves_tcp(habit, meter, api, report):
    with Traffic(meter) as traffic:
        findings = habit(f"echo/{api}", meter.env)
    assert int(findings["crc"]) == zlib.crc32(DATA)
    traffic.assert_accelerated(2 * len(DATA), report)


# A thread in java.net.Socket ignores interrupts.
@pytest.mark.parametrize("call", ["read", "write"])
@pytest.mark.parametrize("action, api", [*(("close", api) for api in APIS),
                                         *(("interrupt", api) for api in CHANNELS)])
def test_blocked_call_ends_as_on_tcp(habit, meter, action, api, call):
    case = f"{action}/{call}/{api}"
    on_tcp = habit(case, {})
    assert on_tcp["intact"] == "true"
    assert habit(case, meter.env) == on_tcp


@pytest.mark.parametrize("mechanism", ["POSIX_SPAWN", "VFORK", "FORK"])
def test_spawning_leaves_busy_sockets_accelerated(habit, meter, mechanism, report):
    with Traffic(meter) as traffic:
        findings = habit("spawn", meter.env, f"-Djdk.lang.Process.launchMechanism={mechanism}")
    assert findings["children"] == "40"
    assert findings["crcs"] == f"[{zlib.crc32(DATA)}]"
    assert findings["segments"] == "0", traffic.reasons
    traffic.assert_accelerated(int(findings["moved"]), report)
