"""The two ways in which a program's bytes can leave TCP."""

import pytest

from harness import SECRET

from .trial import Setup


@pytest.fixture(params=["shm", "verbs"])
def setup(request):
    if request.param == "shm":
        host = request.getfixturevalue("local")
        return Setup("shm", host, host, {})
    return Setup("verbs", *request.getfixturevalue("model"), {"secret": SECRET})
