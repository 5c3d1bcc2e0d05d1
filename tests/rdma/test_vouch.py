"""Users who hold no secret get RDMA through `shunt vouch`, and cannot reach each other's bytes."""

import contextlib
import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from endpoints import KIB, MIB, PROGRAMS, Site, assert_carried_by, connect, exchange, finish
from harness import (BUILD, PYTHON, SECRET, read_counters, require_other_users, shunt_env,
                     wait_until)
from harness.vouch import SERVICE_USER, Vouchers, as_user
from test_series import SCRIPT as SERIES

TENANT = [PYTHON, "-IS", Path(__file__).with_name("tenant.py")]
DAEMON, ALICE, MALLORY = 60002, 60003, 60004
PORT, VICTIM_PORT, HONEST_PORT, OWN_PORT = 9866, 21001, 21002, 21003


@pytest.fixture
def vouchers(model):
    require_other_users()
    with Vouchers(model) as made:
        yield made


@pytest.fixture
def site(model):
    with contextlib.closing(Site(*model, "verbs")) as made:
        yield made


def endpoint_of(site, host, user, settings):
    end = site.endpoint(host, **settings)
    end.ask("become", user)
    return end


def pair_of(site, vouchers, server=DAEMON):
    return connect(endpoint_of(site, site.server_host, server, vouchers.settings).listen(),
                   endpoint_of(site, site.client_host, ALICE, vouchers.settings))


def upgraded(ends):
    for end in ends:
        end.until_on("verbs", 30)
    return ends


def facts(process, key):
    return json.loads(process.wait_for_output(rf'^\{{.*"{key}".*\}}$')[0])


def start_victim(model, cleanup, settings):
    server, client = model
    daemon = cleanup.enter_context(server.start(
        [*as_user(DAEMON), *TENANT, "daemon", server.address, PORT], shunt_env(**settings)))
    daemon.wait_for_port(PORT)
    victim = cleanup.enter_context(client.start(
        [*as_user(ALICE), *TENANT, "victim", server.address, PORT, VICTIM_PORT]))
    facts(victim, "connected")
    return daemon, victim


def attack(model, settings):
    """Returns whether the impostor could read, inject and reset, and the daemon's counters."""
    server, client = model
    go, stats = client.scratch() / "go", server.scratch()
    settings = {"after": 0, "transports": "verbs", **settings}
    with contextlib.ExitStack() as cleanup:
        daemon, victim = start_victim(model, cleanup, {"stats_dir": stats, **settings})
        impostor = cleanup.enter_context(
            client.start(
                [*as_user(MALLORY), *TENANT, "take_over", server.address, PORT, HONEST_PORT],
                shunt_env(wait_ms=3000, **settings) | {
                    "LD_PRELOAD": PROGRAMS / "libimpostor.so", "GO": go, "OWN_PORT": OWN_PORT,
                    "VICTIM_PORT": VICTIM_PORT
                }))
        wait_until(lambda: read_counters(stats).upgrades, "the honest connection to upgrade")
        go.touch()
        read = facts(impostor, "read")["read"]
        impostor.wait()
        injected = f'"client": {VICTIM_PORT}, "heard"' in daemon.output()
        harm = f"<for {VICTIM_PORT}>" in read, injected, "cut" in victim.output()
        return harm, read_counters(stats)


def test_whoever_holds_the_secret_can_take_over_anothers_connection(model):
    require_other_users()
    assert attack(model, {"secret": SECRET})[0] == (True, True, True)


def test_a_tenant_with_a_channel_to_the_same_daemon_cannot(model, vouchers):
    harm, counters = attack(model, vouchers.settings)
    assert harm == (False, False, False)
    assert counters.upgrades == 1 and counters.rejected > 0


def test_the_service_gives_each_user_only_the_keys_of_its_own_connections(model, vouchers):
    server, client = model
    address = vouchers.address(client)
    theirs = [client.address, VICTIM_PORT, server.address, PORT]
    with contextlib.ExitStack() as cleanup:
        start_victim(model, cleanup, vouchers.settings)

        def granted(user):
            keys = json.loads(client.run([*as_user(user), *TENANT, "ask", address, *theirs]).stdout)
            return {name for name, key in keys.items() if key}

        assert granted(MALLORY) == {"own", "channel"}
        assert granted(ALICE) == {"own", "channel", "other"}
        elsewhere = client.run([*as_user(MALLORY), "unshare", "--map-root-user", "--net", *TENANT,
                                "ask_from_own_network", address, *theirs])
        assert json.loads(elsewhere.stdout) == {"key": None}


@pytest.mark.parametrize("server", [DAEMON, SERVICE_USER], ids=["both ask", "one reads the secret"])
def test_bytes_leave_tcp_with_no_secret(site, vouchers, server):
    ends = upgraded(pair_of(site, vouchers, server))
    assert_carried_by("verbs", exchange(ends, MIB))
    finish(*ends)
    assert [end.process.output() for end in ends] == ["", ""]


@pytest.mark.parametrize("host", [0, 1], ids=["accepting", "connecting"])
@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL], ids=["stuck", "gone"])
def test_without_the_service_only_new_connections_stay_on_tcp(model, site, vouchers, host, fault):
    ends = server, client = upgraded(pair_of(site, vouchers))
    vouchers.services[model[host]].signal(fault)
    client.connect(server)
    ends[host].until(lambda found: found[-1].reason == "no-vouch", "the reason", 20)
    server.until_open(2)
    connections = exchange(ends, 256 * KIB)
    assert_carried_by("verbs", connections[0::2])
    assert_carried_by("tcp", connections[1::2])

    vouchers.services[model[host]].kill()
    vouchers.start(model[host])
    for end in ends:
        end.send(1 << 62)
    upgraded(ends)


def test_a_cut_channel_resumes_without_the_service(model, site, vouchers):
    ends = _, client = upgraded(pair_of(site, vouchers))
    for service in vouchers.services.values():
        service.kill()
    [own] = client.connections()
    model[1].run(["ss", "--kill", "--tcp", "dst", model[0].address, "dport", "!=", own.peer_port])
    wait_until(
        lambda: len(model[1].run(["ss", "-Ht", "state", "established"]).stdout.splitlines()) == 2,
        "a new channel")
    assert_carried_by("verbs", exchange(ends, MIB))
    finish(*ends)


def test_a_new_secret_restarts_nothing(site, vouchers):
    ends = server, client = upgraded(pair_of(site, vouchers))
    holder = endpoint_of(site, site.client_host, ALICE,
                         {"secret": "the second secret of this cluster"})
    vouchers.save("the second secret of this cluster")
    time.sleep(1.1)
    client.connect(server)
    holder.connect(server)
    server.until_open(3)
    assert_carried_by("verbs", exchange(upgraded([*ends, holder]), 256 * KIB))


def test_a_series_of_connections_still_leaves_tcp(model, site, vouchers, report):
    server, client = model
    orders = client.scratch() / "orders"
    orders.write_text(json.dumps({"shape": "download", "size": 16 * MIB, "count": 12}) + "\n")
    env = shunt_env(**vouchers.settings)
    with server.start([*as_user(DAEMON), PYTHON, SERIES, "serve", server.address, PORT],
                      env) as daemon:
        daemon.wait_for_port(PORT)
        with client.start([*as_user(ALICE), PYTHON, SERIES, "dial", server.address, PORT, orders],
                          env) as series:
            result = json.loads(series.wait_for_output(r"^0 (.*\})$")[1])
    shares = sorted(result["shares_on_tcp"])
    report(f"the median connection had {shares[6]:.1%} on TCP")
    assert not result["errors"] and shares[6] < 0.5


def test_another_user_cannot_pose_as_the_service(model, site, vouchers):
    """The program has found the real one, whose socket is then lost."""
    address = vouchers.address(model[1])
    server, client = upgraded(pair_of(site, vouchers))
    vouchers.services[model[1]].kill()
    os.unlink(address)
    with model[1].start([*as_user(MALLORY), *TENANT, "squat", address]) as squatter:
        facts(squatter, "ready")
        client.connect(server)
        client.until(lambda found: found[-1].reason == "no-vouch", "the reason", 20)
        assert set(re.findall(r'"asked": (\d+)', squatter.output())) == {"0"}
        vouchers.start(model[1])
        client.send(1 << 62)
        client.until_on("verbs", 30)


def cpu_seconds(process):
    fields = process.host.read(f"/proc/{process.pid}/stat").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_one_user_cannot_use_up_the_service(model, site, vouchers):
    service, address = vouchers.services[model[1]], vouchers.address(model[1])
    with model[1].start([*as_user(MALLORY), *TENANT, "flood", address]) as flood:
        assert facts(flood, "connections") == {"connections": 512}
        began = time.monotonic(), cpu_seconds(service)
        upgraded(pair_of(site, vouchers))
        time.sleep(1)
        assert cpu_seconds(service) - began[1] < 0.4 * (time.monotonic() - began[0])


def test_a_socket_that_lingers_does_not_hold_it_up(model, site, vouchers):
    service = vouchers.services[model[1]]
    service.signal(signal.SIGSTOP)
    with model[1].start([*as_user(MALLORY), *TENANT, "pass_lingering_socket",
                         vouchers.address(model[1])]) as passer:
        facts(passer, "passed")
        service.signal(signal.SIGCONT)
        upgraded(pair_of(site, vouchers))


def test_the_doctor_and_spark_conf_know_of_the_service(model, vouchers):
    host = model[0]
    env = {"SHUNT_SECRET_FILE": vouchers.secret_file, "SHUNT_RUN_DIR": vouchers.run_dir}

    def finding():
        result = host.run([*as_user(ALICE), BUILD / "shunt", "doctor", "--json"], env, check=False)
        return next(each for each in json.loads(result.stdout)["findings"]
                    if each["check"] == "secret")

    assert finding()["verdict"] == "ok" and "shunt vouch" in finding()["detail"]
    options = host.run([*as_user(ALICE), BUILD / "shunt", "spark-conf"], env)
    assert "SECRET" not in options.stdout and options.stderr == ""
    vouchers.services[host].kill()
    assert finding()["verdict"] == "fail" and "not running" in finding()["detail"]


def test_it_says_why_it_cannot_start(model, vouchers):
    def complaint(user, *launcher, **env):
        result = model[0].run([*as_user(user), *launcher, BUILD / "shunt", "vouch"], check=False,
                              env={"SHUNT_RUN_DIR": vouchers.run_dir, **env})
        assert result.returncode == 1
        return result.stderr

    assert "cannot be read" in complaint(ALICE, SHUNT_SECRET_FILE=vouchers.secret_file)
    assert "would not believe" in complaint(ALICE, SHUNT_SECRET=SECRET)
    assert "user namespace" in complaint(ALICE, "unshare", "--map-root-user", SHUNT_SECRET=SECRET)


def test_no_proof_counts_for_addresses_that_every_host_has(site, vouchers):
    ends = [
        endpoint_of(site, site.server_host, user, vouchers.settings) for user in (DAEMON, ALICE)
    ]
    connect(ends[0].listen("127.0.0.1"), ends[1])
    for end in ends:
        end.until_all(lambda c: c.reason == "disabled", "the reason", 20)
    assert_carried_by("tcp", exchange(ends, 256 * KIB))


def test_a_proof_that_only_one_end_accepts_is_not_repeated_for_ever(model, site, vouchers):
    """The client has the old secret alone, and the server's service has moved on to a new one."""
    old = vouchers.secret_file.read_text()
    ends = server, client = upgraded(
        connect(
            endpoint_of(site, site.server_host, DAEMON, vouchers.settings).listen(),
            site.client(secret=old)))
    vouchers.save(old, ".second")
    vouchers.save("the second secret of this cluster")
    time.sleep(1.1)
    client.connect(server)
    client.until(lambda found: found[-1].reason == "auth", "the refusal", 20)
    time.sleep(0.5)
    assert 0 < client.counters().rejected < 100
    assert_carried_by("verbs", exchange(ends, 256 * KIB)[0::2])
