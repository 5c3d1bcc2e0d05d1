"""Fixtures and rules that every suite shares."""

import fcntl
import os

import pytest

from harness import (BUILD, Lab, Model, Process, Unavailable, host_pair, local_host,
                     sanitized_build)

HEAVY_SUITES = ("hadoop", "soak", "spark")

# Shunt would warn of SHUNT_BUILD, and the user's own settings would change the results.
for name in [name for name in os.environ if name.startswith("SHUNT_")]:
    del os.environ[name]


@pytest.fixture
def local():
    """A host in a fresh network namespace."""
    with local_host() as host:
        yield host


@pytest.fixture
def pair():
    """Two hosts on one subnet, without RDMA."""
    with host_pair() as hosts:
        yield hosts


@pytest.fixture
def model(request):
    """Two hosts with modelled adapters: mlx5, or the profile given as an indirect parameter."""
    with Model(getattr(request, "param", "mlx5")) as hosts:
        yield hosts


@pytest.fixture(scope="session")
def lab():
    """Two hosts with RDMA, shared by the whole run: leave them as you found them."""
    with Lab(lifetime=3 * 3600) as hosts:
        yield hosts


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def asan_build():
    return sanitized_build("address,undefined")


@pytest.fixture(scope="session")
def tsan_build():
    return sanitized_build("thread")


@pytest.fixture
def report(request):
    """report("text") adds a line, under the test's name, to the summary of the run."""
    return lambda text: request.node.user_properties.append(("report", text))


@pytest.fixture(autouse=True)
def kill_leftover_processes():
    earlier = list(Process.unfinished)
    yield
    for process in [process for process in Process.unfinished if process not in earlier]:
        process.kill()


@pytest.fixture(autouse=True)
def share_the_cores(request):
    """A test marked `alone` waits for the other worker's test to end, and holds off its next."""
    with open(__file__, "rb") as lock:
        is_alone = request.node.get_closest_marker("alone")
        fcntl.flock(lock, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        yield
        fcntl.flock(lock, fcntl.LOCK_UN)  # a child that was forked meanwhile would keep it


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def group_of(item):
    """A group's tests run one at a time. Those that need every core are all in one."""
    is_heavy = item.get_closest_marker("lab") or item.path.parent.name in HEAVY_SUITES
    return "heavy" if is_heavy else f"{item.path.parent.name}.{item.path.stem}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "lab" in item.fixturenames:
            item.add_marker("lab")
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    # The soak's share off TCP falls when it competes, and the other groups have ended by then.
    items.sort(key=lambda item: item.path.parent.name == "soak")
    if not config.getoption("slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def forbid_skip_in_ci(outcome):
    if outcome.skipped and os.environ.get("CI") == "true" and not hasattr(outcome, "wasxfail"):
        outcome.outcome = "failed"
        outcome.longrepr = f"CI may skip nothing. {outcome.longrepr[2]}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    outcome = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        outcome.outcome = "skipped"
        outcome.longrepr = (str(item.path), item.location[1] + 1, f"Skipped: {call.excinfo.value}")
    forbid_skip_in_ci(outcome)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    forbid_skip_in_ci((yield).get_result())


def pytest_terminal_summary(terminalreporter):
    lines = [f"{outcome.head_line}: {text}"
             for outcome in terminalreporter.getreports("passed")
             + terminalreporter.getreports("failed")
             for key, text in getattr(outcome, "user_properties", []) if key == "report"]
    if lines:
        terminalreporter.section("measured")
        terminalreporter.line("\n".join(lines))


def pytest_unconfigure(config):
    """The last line of a run, in one fixed form. An error in a fixture counts as a failure."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats:
        passed, failed, errors = (len(reporter.getreports(kind))
                                  for kind in ("passed", "failed", "error"))
        reporter.line(f"{passed} passed, {failed + errors} failed")


@pytest.fixture
def slow(request):
    """Without --slow, the costly places each take only a share of the runs."""
    return request.config.getoption("slow")
