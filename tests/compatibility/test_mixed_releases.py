"""An earlier release and this one, at the two ends of a connection and holding one end together."""

import json
from pathlib import Path

import pytest

from endpoints import MIB, assert_carried_by, connect, exchange, finish
from harness import BUILD, PYTHON, shunt_env

HOLDERS = Path(__file__).with_name("holders.py")
MIXED = [("old", "new"), ("new", "old")]


@pytest.fixture
def libraries(old, new):
    return {"old": old.library, "new": new.library}


@pytest.fixture
def old_secret(old, site):
    file = site.server_host.scratch() / "secret"
    site.server_host.run([old.command, "keygen", file])
    return {"secret": None, "secret_file": file}


@pytest.mark.parametrize("old, site", indirect=True, argvalues=[
    ("0.1.0", "one_host"), pytest.param("0.1.0", "two_guests", marks=pytest.mark.lab),
    ("0.2.0", "one_host"), ("0.2.0", "two_hosts")])
@pytest.mark.parametrize("serving, dialling", MIXED)
def test_two_releases_stay_on_tcp_and_say_why(site, libraries, old_secret, serving, dialling):
    """Between hosts, only a hello that the secret proves leads as far as the versions."""
    ends = server, client = connect(site.server(library=libraries[serving], **old_secret),
                                    site.client(library=libraries[dialling], **old_secret))
    for end in ends:
        end.until_all(lambda c: (c.path, c.reason) == ("tcp", "version"), "the reason")
    assert_carried_by("tcp", exchange(ends, MIB))

    # Each still accelerates with its own release.
    servers_kin = site.client(library=libraries[serving], **old_secret)
    clients_kin = site.server(library=libraries[dialling], **old_secret)
    servers_kin.connect(server)
    client.connect(clients_kin)
    everyone = server, client, servers_kin, clients_kin
    for end in everyone:
        end.until(lambda found: found and found[-1].path == site.path, "an upgrade")
    mixed, fast, also_mixed, *also_fast = exchange(everyone, MIB)
    assert_carried_by("tcp", [mixed, also_mixed])
    assert_carried_by(site.path, [fast, *also_fast])
    finish(*everyone)
    for end in ends:
        assert (end.counters().resets, end.counters().rejected, end.process.output()) == (0, 0, "")


@pytest.mark.parametrize("old", ["0.1.0"], indirect=True)
def test_the_switch_names_a_process_that_has_none(one_host, libraries, new):
    server, client = connect(one_host.server(library=libraries["old"]),
                             one_host.client(library=libraries["old"]))
    server.until_all(lambda c: c.path == "shm", "an upgrade")
    pid = server.process.pid
    result = one_host.server_host.run([new.command, "off", pid], check=False)
    assert result.returncode == 1
    assert f"process {pid} cannot be reached" in result.stderr and "0.1.0" in result.stderr
    assert_carried_by("shm", exchange((server, client), MIB))
    finish(server, client)


@pytest.mark.parametrize("old", ["0.2.0"], indirect=True)
@pytest.mark.parametrize("switching, running", MIXED)
def test_one_release_switches_the_other_off(one_host, libraries, old, new, switching, running):
    ends = one_host.upgraded(library=libraries[running])
    one_host.server_host.run([{"old": old, "new": new}[switching].command, "off", ends[0].pid])
    ends[0].until_all(lambda c: (c.path, c.reason) == ("tcp", "switched-off"), "the hand-back")
    finish(*ends)


@pytest.mark.parametrize("first, second", MIXED)
def test_both_in_one_process_leave_the_work_to_one(local, libraries, first, second):
    env = shunt_env(wait_ms=5000) | {"LD_PRELOAD": f"{libraries[first]}:{libraries[second]}"}
    result = local.run([BUILD / "tests/scenarios/duplex", "127.0.0.1", 8 * MIB], env, timeout=20)
    assert result.stdout == "shm\nshm\n"


def share(host, libraries, owner, heir, fate, *launcher):
    heirs_command = [*launcher, "env", f"LD_PRELOAD={libraries[heir]}"]
    result = host.run([PYTHON, "-IS", HOLDERS, "peer", fate, *heirs_command],
                      shunt_env(libraries[owner], after=0), timeout=10)
    return json.loads(result.stdout)


@pytest.mark.parametrize("owner, heir", MIXED)
def test_a_holder_gets_the_socket_from_an_owner_of_another_release(local, libraries, owner, heir):
    assert share(local, libraries, owner, heir, "lives") == {
        "on TCP before": 0, "heir": "read it all", "owner": "shared", "peer": "read it all"}


@pytest.mark.parametrize("owner, heir, launcher", [*((*pair, []) for pair in MIXED),
                                                   ("new", "new", ["unshare", "--net"])])
def test_a_holder_soon_finds_that_the_owner_is_dead(local, libraries, owner, heir, launcher):
    """It has 10 s, and a holder that merely gives up on a silent owner takes 12."""
    outcome = share(local, libraries, owner, heir, "dies", *launcher)
    assert (outcome["on TCP before"], outcome["heir"]) == (0, "reset")
