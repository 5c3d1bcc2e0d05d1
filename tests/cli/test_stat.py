"""shunt stat, and the counters behind it."""

import json
import os
import re
import stat

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import BUILD, ROOT, require, shunt_env, wait_until

AWKWARD_NAME = 'a"b\\c\n\x1b[31m{x}'


def start_traffic(host, name="duplex", **settings):
    return host.start(["bash", "-c", 'exec -a "$0" "$@"', name, BUILD / "tests/scenarios/duplex",
                       "127.0.0.1", 1 << 60], shunt_env(wait_ms=5000, **settings))


def await_traffic(shunt, pid, *words):
    def look():
        result = shunt.start("stat", "--json", *words, pid).wait()
        found = json.loads(result.stdout)["processes"] if result.returncode == 0 else []
        return found and found[0]["sent"]["shm"] and found[0]

    return wait_until(look, "traffic on shm")


def test_a_live_connection_is_shown(shunt):
    with start_traffic(shunt.host) as traffic:
        await_traffic(shunt, traffic.pid)
        [connection] = await_traffic(shunt, traffic.pid)["connections"]
        assert connection["local"].startswith("127.0.0.1:")
        assert (connection["send_path"], connection["reason"]) == ("shm", "")
        assert connection["send_rate"] > 0 and connection["window"] > 0
        assert connection["peer"] in shunt("stat", traffic.pid).stdout


def test_watching_reports_again(shunt):
    with start_traffic(shunt.host) as traffic:
        await_traffic(shunt, traffic.pid)
        lines = shunt("stat", "-j", "--count", 3, "--interval", 0.1, traffic.pid).stdout
    sent = [json.loads(line)["sent"]["shm"] for line in lines.splitlines()]
    assert len(sent) == 3 and sent[0] < sent[-1]


def test_a_programs_name_stays_text(shunt):
    with start_traffic(shunt.host, AWKWARD_NAME) as traffic:
        assert await_traffic(shunt, traffic.pid)["program"] == AWKWARD_NAME
        table = shunt("stat", "--processes", traffic.pid).stdout
        metrics = shunt("stat", "--prometheus", traffic.pid).stdout
    assert "\x1b" not in table and len(table.splitlines()) == 2
    samples = [sample for family in text_string_to_metric_families(metrics)
               for sample in family.samples if not family.name.startswith("shunt_host_")]
    assert {sample.labels["pid"] for sample in samples} == {str(traffic.pid)}
    assert all(sample.labels["program"].startswith('a"b\\') for sample in samples)


@pytest.fixture
def kept(shunt):
    """A folder with the counters of two processes that were killed."""
    folder = shunt.host.scratch()
    with start_traffic(shunt.host, stats_dir=folder) as traffic:
        await_traffic(shunt, traffic.pid, "--dir", folder)
    return folder


def test_kept_counters_survive_sigkill_and_are_private(shunt, kept):
    report = shunt.json("stat", "--dir", kept)
    assert len(report["processes"]) == 2 and report["sent"]["shm"] > 0
    assert {stat.S_IMODE(file.stat().st_mode) for file in kept.iterdir()} == {0o600}


def test_a_damaged_file_is_named_and_the_rest_are_shown(shunt, kept):
    damaged = next(kept.iterdir())
    os.truncate(damaged, 100)
    result = shunt("stat", "--json", "--dir", kept, status=1)
    assert damaged.name in result.stderr and "truncated" in result.stderr
    assert len(json.loads(result.stdout)["processes"]) == 1


def test_another_user_sees_nothing(lab, lab_shunts):
    lab.require_emulation()
    shunt = lab_shunts[0]
    shunt.host.run(["install", BUILD / "shunt", "/tmp/shunt"])
    with start_traffic(shunt.host) as traffic:
        await_traffic(shunt, traffic.pid)
        result = shunt.host.run(["setpriv", "--reuid", "nobody", "/tmp/shunt", "stat", "--json"])
    assert json.loads(result.stdout)["processes"] == []


def test_a_hosts_counters_do_not_fall_when_its_processes_end(shunt):
    file = shunt.host.scratch() / "shunt.prom"

    def sent(*pids):
        shunt("stat", "--prometheus", "--output", file, *pids, status=0 if alive else 1)
        return {sample.name: sample for family in text_string_to_metric_families(file.read_text())
                for sample in family.samples if sample.labels.get("path") == "shm"}

    total = 0
    for _ in range(2):
        alive = True
        with start_traffic(shunt.host, role="DataNode") as traffic:
            await_traffic(shunt, traffic.pid)
            sent(traffic.pid)
            samples = sent(traffic.pid)
            require("promtool")
            shunt.host.run(["promtool", "check", "metrics"], stdin=file.read_text())
        alive = False
        own = samples["shunt_sent_bytes_total"]
        assert (own.labels["role"], own.labels["user"], own.labels["application"]) == ("DataNode",
                                                                                       "root", "")
        assert own.labels["release"] in shunt("--version").stdout.split()
        total += own.value
        assert sent(traffic.pid)["shunt_host_sent_bytes_total"].value == total


def test_the_alert_rules_fire_on_metrics_that_exist(shunt, kept):
    require("promtool")
    rules = ROOT / "docs/alerts.yml"
    shunt.host.run(["promtool", "check", "rules", rules])
    shunt.host.run(["promtool", "test", "rules", ROOT / "tests/cli/alerts_test.yml"])
    metrics = shunt("stat", "--prometheus", "--dir", kept).stdout
    for name in re.findall(r"shunt_\w+", rules.read_text()):
        assert f"# TYPE {name} " in metrics
