"""`shunt doctor --connect` measures a pair of hosts beside TCP, and leaves one file."""

import json
import re

from harness import BUILD, SECRET

FIGURES = ("latency", "stream", "streams", "send-cpu", "recv-cpu")
PORT = 18535


def measure(hosts, seconds=0.1, meanwhile=lambda: None, **env):
    """Returns what each doctor has found, with the text of its file."""
    env = {"SHUNT_SECRET": SECRET, **env}
    files = [host.scratch() / "report" for host in hosts]
    doctor = [BUILD / "shunt", "doctor", "--json", "--size", "256K", "--output"]
    listening = hosts[0].start([*doctor, files[0], "--listen"], env)
    listening.wait_for_port(PORT)
    meanwhile()
    connecting = hosts[1].start(
        [*doctor, files[1], "--connect", hosts[0].address, "--measure", seconds], env)
    reports = [json.loads(each.wait(timeout=300).stdout) for each in (connecting, listening)][::-1]
    return [report | {"text": host.read(file)} for report, host, file in zip(reports, hosts, files)]


def details(report, *checks):
    return [each["detail"] for each in report["findings"] if each["check"] in checks]


def assert_measured(reports, path):
    assert [report["failures"] for report in reports] == [0, 0], reports
    assert details(reports[0], *FIGURES) == details(reports[1], *FIGURES)
    for report in reports:
        assert f"over {path}" in details(report, "transfer")[0]
        figures = [re.search(r": (\S+) \S+ \(.* with Shunt, and (\S+) ", detail).groups()
                   for detail in details(report, *FIGURES)]
        assert len(figures) == 5 and all(float(value) > 0 for pair in figures for value in pair)
        for part in (report["verdict"], "libibverbs.so", "SHUNT_POOL_MAX=256M", f"is on {path}"):
            assert part in report["text"]
        assert SECRET not in report["text"]


def test_it_says_so_if_shunt_is_the_slower_and_names_the_counters_that_grew(model):
    model.set(late_percent=100, late_us=5000)
    [port] = model.devices[model[0]][0].ports
    folder = port.sysfs / "hw_counters"
    folder.mkdir()

    def count(value):
        for name in ("packet_seq_err", "rx_write_requests"):
            (folder / name).write_text(f"{value}\n")

    count(5)
    reports = measure(list(model), meanwhile=lambda: count(12))
    assert_measured(reports, "verbs")
    assert re.match(r"Shunt is slower than TCP here,? for a round trip", reports[1]["verdict"])
    assert details(reports[0], "errors") == [f"{folder}/packet_seq_err grew by 7"]


def test_it_says_so_if_shunt_is_the_better(model):
    for host in model:
        host.run("tc qdisc add dev eth0 root tbf rate 200mbit burst 64k latency 5ms".split())
    verdict = measure(list(model))[1]["verdict"]
    assert re.search(r"better (than TCP here )?for [^.]*one stream, four streams", verdict), verdict


def test_a_pair_that_stays_on_tcp_gets_no_verdict_but_a_file(model):
    model.set_fault("large")
    for report in measure(list(model)):
        assert (report["failures"], report["verdict"]) == (1, None)
        assert "has garbled its test bytes" in report["text"]


def test_on_soft_roce(guests, report):
    reports = measure([guests.server_host, guests.client_host])
    assert_measured(reports, "verbs")
    assert details(reports[0], "errors") != ["no adapter here has error counters"]
    report(reports[1]["verdict"])
