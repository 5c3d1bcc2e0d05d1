"""The benchmark suite runs, checks its paths and writes its report. No figure is judged here."""

import json
import os
import subprocess
from xml.etree import ElementTree

from harness import BUILD, ROOT


def bench(folder, *words, **settings):
    return subprocess.run([ROOT / "bench/run", "--out", folder, "--repeats", "1", *words],
                          env={**os.environ, "SHUNT_BUILD": BUILD, **settings},
                          capture_output=True, text=True, timeout=600)


def test_it_writes_a_table_json_and_charts(tmp_path):
    done = bench(tmp_path, "--seconds", "0.2", "pingpong", "latency-by-size")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Bare ring" in done.stdout and "shm (" in done.stdout
    assert "pingpong" in json.dumps(json.loads((tmp_path / "results.json").read_text()))
    assert ElementTree.parse(tmp_path / "latency-by-size.svg").getroot().tag.endswith("svg")


def test_a_series_is_charted_against_tcp(tmp_path):
    done = bench(tmp_path, "--seconds", "0.1", "cost-by-size")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "share on TCP" in done.stdout and ">1×<" in (tmp_path / "cost-by-size.svg").read_text()


def test_each_row_of_possible_harm_gets_a_verdict(tmp_path):
    done = bench(tmp_path, "--seconds", "0.1", "harm")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "One-request connections" in done.stdout and "Connect latency" in done.stdout


def test_each_way_to_pass_a_file_is_timed():
    printed = subprocess.run([BUILD / "bench/file_ways", "4"], capture_output=True, text=True,
                             check=True).stdout
    assert [float(line.split()[1]) > 0 for line in printed.splitlines()] == [True] * 4


def test_a_sample_that_took_the_wrong_path_fails(tmp_path):
    done = bench(tmp_path, "--seconds", "0.2", "--only", "shunt", "iperf3", SHUNT_DENY="all")
    assert done.returncode == 1 and "FAILED" in done.stdout, done.stdout + done.stderr


def test_between_hosts_only_the_control_channel_may_be_on_tcp(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from suite.paths import Evidence, path_fault
    from suite.variants import Variant

    def fault(path, kernel_bytes):
        evidence = Evidence(100_000, kernel_bytes, {path: 100_000})
        return path_fault(Variant("shunt", "Shunt", path, "shunt"), evidence)

    assert fault("verbs", 7000) is None
    assert "the kernel's TCP carried" in fault("verbs", 14_000)
    assert "the kernel's TCP carried" in fault("shm", 7000)
