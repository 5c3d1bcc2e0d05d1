"""Sites: where a scenario runs, and which path its connections should take."""

import contextlib

import pytest

pytest.register_assert_rewrite("endpoints")

from endpoints import RDMA, Site  # noqa: E402


@pytest.fixture
def site(request):
    """One for each path that the test names with `on`."""
    if request.param in RDMA:
        hosts = list(request.getfixturevalue("lab"))
    else:
        hosts = [request.getfixturevalue("local")] * 2
    with contextlib.closing(Site(*hosts, request.param)) as made:
        yield made


@pytest.fixture
def guests(lab, request):
    """A site, by default for verbs, whose devices, networks and users a test may change."""
    lab.require_emulation()
    with contextlib.closing(Site(*lab, getattr(request, "param", "verbs"))) as made:
        yield made
