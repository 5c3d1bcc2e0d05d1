"""Each earlier release beside this one, and the sites where they meet."""

import contextlib

import pytest

pytest.register_assert_rewrite("endpoints")

from endpoints import Site  # noqa: E402
from harness import BUILD, LIBRARY, ROOT  # noqa: E402
from releases import COMMITS, Release, release  # noqa: E402


@pytest.fixture(scope="session", params=COMMITS)
def old(request):
    return release(request.param)


@pytest.fixture(scope="session")
def new():
    return Release(LIBRARY, BUILD / "shunt", ROOT / "include")


@pytest.fixture
def one_host(local):
    with contextlib.closing(Site(local, local, "shm")) as made:
        yield made


@pytest.fixture
def two_hosts(model):
    with contextlib.closing(Site(*model, "verbs")) as made:
        yield made


@pytest.fixture
def two_guests(lab):
    """The first release connects through rdma_cm, which the model lacks."""
    with contextlib.closing(Site(*lab, "verbs")) as made:
        yield made


@pytest.fixture(params=["one_host", "two_hosts"])
def site(request):
    return request.getfixturevalue(request.param)
