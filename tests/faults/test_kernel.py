"""A file is slow, a socket is busy, or memory or an epoll set is full, and the program goes on."""

import os
from pathlib import Path

import pytest

from harness import BUILD, PYTHON, SECRET, Unavailable, shunt_env

FOLDER = Path(__file__).parent
FULL_SET = BUILD / "tests/faults/libshunt-full-set.so"
ALSO_IN_GUESTS = pytest.mark.parametrize(
    "place", ["shm", "verbs", pytest.param("roce", marks=pytest.mark.lab)], indirect=True)


@pytest.fixture(params=["shm", "verbs"])
def place(request):
    """A host, and the settings that make its own connections upgrade at once."""
    settings = {"secret": SECRET, "transports": "verbs", "after": 0}
    if request.param == "shm":
        return request.getfixturevalue("local"), settings | {"transports": "shm"}
    return request.getfixturevalue("lab" if request.param == "roce" else "model")[0], settings


@pytest.mark.parametrize("act", ["meanwhile", "hand_back"])
def test_sendfile_waits_for_a_slow_disk_alone(place, act):
    host, settings = place
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        raise Unavailable("FUSE")
    host.run(["unshare", "--mount", PYTHON, "-BS", FOLDER / "slow_disk.py", host.rdma_address,
              host.scratch(), act], shunt_env(**settings))


@ALSO_IN_GUESTS
@pytest.mark.parametrize("case", ["many_reads", "larger_window"])
def test_frames_that_have_waited_for_a_busy_socket_neither_reset_nor_hang_it(place, case):
    host, settings = place
    env = shunt_env(BUILD / "tests/faults/libshunt-busy-locks.so", **settings)
    host.run([PYTHON, "-BS", FOLDER / "busy_locks.py", host.rdma_address, case],
             env | {"BUSY_LOCKS": str(host.scratch() / "busy")})


@ALSO_IN_GUESTS
def test_a_send_that_ends_a_shortage_wakes_the_other_senders(place):
    host, settings = place
    host.run([PYTHON, "-BS", FOLDER / "shortage.py", host.rdma_address],
             shunt_env(**settings, pool_max="2M"))


@pytest.mark.parametrize("case", ["level", "edge", "one_shot", "nested", "child", "recovery"])
def test_a_registration_that_the_kernel_refuses_still_has_its_events(place, case):
    host, settings = place
    host.run([PYTHON, "-BS", FOLDER / "full_set.py", host.rdma_address, case],
             shunt_env(FULL_SET, **settings))
