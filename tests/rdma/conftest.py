"""Sites: where a scenario runs, and which path its connections should take."""

import contextlib

import pytest

from harness import PROFILES, Model

pytest.register_assert_rewrite("endpoints")

from endpoints import IN_GUESTS, Site  # noqa: E402


@pytest.fixture
def site(request):
    """One for each path that the test names with `on`."""
    with contextlib.ExitStack() as cleanup:
        if request.param in IN_GUESTS:
            hosts, path = request.getfixturevalue("lab"), IN_GUESTS[request.param]
        elif request.param in ("verbs", *PROFILES):
            profile = request.param if request.param in PROFILES else "mlx5"
            hosts, path = cleanup.enter_context(Model(profile)), "verbs"
        else:
            hosts, path = [request.getfixturevalue("local")] * 2, request.param
        yield cleanup.enter_context(contextlib.closing(Site(*hosts, path)))


@pytest.fixture
def guests(lab, request):
    """A site, by default for verbs, whose devices, networks and users a test may change."""
    lab.require_emulation()
    with contextlib.closing(Site(*lab, getattr(request, "param", "verbs"))) as made:
        yield made
