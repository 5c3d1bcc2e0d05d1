"""CPython's own socket tests fail nothing under Shunt that they pass without it."""

import contextlib
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

from harness import PYTHON, SECRET, Model, Process, Unavailable, local_host

from .trial import Trial

MODULES = ["test_socket", "test_asyncio", "test_epoll"]
LONGEST = "test_asyncio"
NO_TCP = "test_selectors"  # it uses only Unix sockets and pipes

# A network namespace does not confine these families, and Shunt has nothing to do with them.
UNCONFINED = ["*VSOCK*", "*Bluetooth*", "*QIPCRTR*"]

# It needs bytes to have arrived when send returns, which only loopback and shm promise.
NEEDS_LOOPBACK = {"test.test_epoll.TestEPoll.test_control_and_wait"}


class Run(NamedTuple):
    process: Process
    results: Path

    def passed(self):
        self.process.wait(timeout=400)
        assert self.results.exists(), self.process.output()[-8000:]
        cases = list(ElementTree.parse(self.results).iter("testcase"))
        others = {case.get("name") for case in cases
                  if any(child.tag in ("error", "failure", "skipped") for child in case)}
        return {case.get("name") for case in cases} - others


def start(host, module, env):
    folder = host.scratch()
    (folder / "nsswitch.conf").write_text("hosts: files\n")  # no name server is asked
    host.run(["mount", "--bind", folder / "nsswitch.conf", "/etc/nsswitch.conf"])
    ignored = [word for pattern in UNCONFINED for word in ("--ignore", pattern)]
    results = folder / "results.xml"
    command = [PYTHON, "-m", "test", "--verbose3", "--timeout", 360, "--junit-xml", results]
    return Run(host.start([*command, *ignored, module], {**env, "TMPDIR": folder}, folder), results)


@pytest.fixture(scope="module")
def runs(request):
    """The modules mostly sleep, so all run at once, each in a namespace of its own."""
    if not Path("/usr/lib/python3.11/test/test_socket.py").exists():
        raise Unavailable("not installed: libpython3.11-testsuite")
    selected = [item.callspec.params for item in request.session.items
                if item.module is request.module]
    with contextlib.ExitStack() as hosts:
        bare = {module: start(hosts.enter_context(local_host()), module, {})
                for module in {each["module"] for each in selected}}
        started = {}
        for module, path in ((each["module"], each["path"]) for each in selected):
            host = (hosts.enter_context(local_host()) if path == "shm"
                    else hosts.enter_context(Model())[0])
            # Their connections are brief, and would otherwise end before they qualified.
            trial = Trial(host, after=0, wait_ms=50, transports=path, secret=SECRET)
            started[module, path] = bare[module], start(host, module, trial.env), trial
        yield started


@pytest.mark.parametrize("module, path", [
    *(pytest.param(module, path, marks=[pytest.mark.slow] if module == LONGEST else [])
      for module in MODULES for path in ("shm", "verbs")), (NO_TCP, "shm")])
def test_passes_what_it_passes_bare(runs, report, module, path):
    bare, preloaded, trial = runs[module, path]
    expected, passed = bare.passed(), preloaded.passed()
    counters = trial.counters()
    report(f"{len(passed)} pass, {len(expected)} bare; {counters.upgrades} upgrades; "
           f"{counters.fast_share:.1%} of {counters.sent.total():,} bytes accelerated")
    assert expected
    excused = NEEDS_LOOPBACK if path == "verbs" else set()
    assert not expected - passed - excused, preloaded.process.output()[-20_000:]
    if module != NO_TCP:
        assert counters.bytes[path] > 0, counters
