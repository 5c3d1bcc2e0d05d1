"""shunt report, from directories and from logs."""

import gzip
import json
import re
import signal
import time
from html.parser import HTMLParser

import pytest

from apps.talking import TALK
from harness import BUILD, PYTHON, SECRET, read_counters, shunt_env, wait_until

HOSTILE = "<img src=x onerror='alert(1)'>\"&\x1b"


def named(name, *command):
    return [PYTHON, "-IS", "-c", "import os, socket, sys; socket.sethostname(sys.argv[1]); "
            "os.execvp(sys.argv[2], sys.argv[2:])", name, *command]


def start_on(host, name, command, **settings):
    return host.start(["unshare", "--uts", *named(name, *command)],
                      shunt_env(report="on", **settings))


def line(host, pid, pairs, role="executor", part=(1, 0, 1), more="flags=3 later=1"):
    """A report like the library's, with (local, remote, accepted, reason, tcp, fast) pairs."""
    text = (f"pid={pid} part={','.join(map(str, part))} host={host} program=java role={role} "
            f"application={'' if role == 'DataNode' else f'application_1_000{pid % 2}'} "
            f"started={pid} {more}" + "".join(
                f" pair=::ffff:{local},::ffff:{remote},7337,{2 + accepted},{reason},1,"
                f"{tcp},0,{fast},0,{tcp},0,{fast},0"
                for local, remote, accepted, reason, tcp, fast in pairs))
    check = 2166136261
    for byte in text.encode():
        check = (check ^ byte) * 16777619 % 2**32
    return f"shunt[{pid}]: report: {text} check={check:08x}\n"


def cluster_log(hosts, each):
    """Every host shuffles with eight others, and node3 lacks the secret."""
    def pair(own, other, accepted):
        reason = 6 if own == 3 else 3 if other == 3 else 0
        return (f"10.0.0.{own}", f"10.0.0.{other}", accepted, reason,
                10**9 if reason else 10**6, 0 if reason else 10**9)

    return "".join(line(f"node{own}", 1000 * own + number, [
        pair(own, (own + step * sign) % hosts, sign < 0) for sign in (1, -1)
        for step in range(4 * (number % 2) + 1, 4 * (number % 2) + 5)])
        for own in range(hosts) for number in range(each))


@pytest.fixture
def report(shunt):
    def run(*contents, status=0, options=("--json",)):
        folder = shunt.host.scratch()
        for number, content in enumerate(contents):
            (folder / f"log-{number}").write_bytes(
                content if isinstance(content, bytes) else content.encode())
        return shunt("report", *options, *sorted(folder.iterdir()), status=status)
    return run


def test_killed_processes_on_two_hosts_report_through_their_logs(model, shunt, report):
    left, right = model
    folder = left.scratch()
    server = start_on(left, "left", [*TALK, "serve", left.address, 7000], secret=SECRET,
                      role="DataNode", stats_dir=folder)
    server.wait_for_port(7000)
    clients = start_on(right, "right", [*TALK, "call", left.address, 7000], secret=SECRET,
                       stats_dir=folder)
    wait_until(lambda: read_counters(folder).sent["verbs"] > 5_000_000, "traffic")
    wait_until(lambda: json.loads(report(server.output(), clients.output()).stdout)["sent"]["verbs"]
               >= 5_000_000, "the logs to catch up")
    clients.signal(signal.SIGSTOP)  # or it would exit by itself when the server dies
    for process in (server, clients):
        process.kill()

    from_logs = json.loads(report(server.output(), clients.output()).stdout)
    assert {host["name"] for host in from_logs["hosts"]} == {"left", "right"}
    assert {role["name"] for role in from_logs["roles"]} == {"DataNode", "python3"}
    assert {(flow["from"], flow["to"]) for flow in from_logs["flows"] if flow["fast_bytes"]} == {
        ("left", "right"), ("right", "left")}
    assert "2 processes were killed" in from_logs["unseen"]
    (folder / "log").write_text(server.output())
    both = shunt.json("report", folder)
    assert (both["processes"], both["sent"]["verbs"]) == (2, read_counters(folder).sent["verbs"])


def test_a_jvm_is_named_by_its_main_class_and_its_application(shunt, transfer):
    folder = shunt.host.scratch()
    for words, env in [
            (["-Dproc_datanode", "-cp", "/a/B.jar:conf", "org.apache.hadoop.DataNode"], {}),
            (["a.YarnChild", "1.2.3.4"], {"CONTAINER_ID": "container_e07_17_0042_01_000002"}),
            (["a.CoarseGrainedExecutorBackend", "--app-id", "app-9"], {})]:
        (folder / "java").unlink(missing_ok=True)
        (folder / "java").symlink_to(PYTHON)
        script = folder / "connect"
        script.write_text("import socket\nlistener = socket.create_server(('127.0.0.1', 0))\n"
                          "socket.create_connection(listener.getsockname())")
        shunt.host.run([folder / "java", script, *words], shunt_env(stats_dir=folder) | env)
    summary = shunt.json("report", folder)
    assert {role["name"] for role in summary["roles"]} == {"DataNode", "task", "executor"}
    assert {each["name"] for each in summary["applications"]} == {"application_17_0042", "app-9"}


def test_5000_processes_give_one_verdict(report):
    log = cluster_log(hosts=50, each=100)
    summary = json.loads(report(log).stdout)
    assert (summary["processes"], len(summary["hosts"]), len(summary["flows"])) == (5000, 50, 800)
    assert summary["accelerated_share"] == pytest.approx(0.96, abs=0.002)
    # Its peers know only that nobody answered.
    assert summary["reasons"] == {"no-secret": 1600}
    assert summary["tcp_pairs"]
    assert all("node3" in (pair["from"], pair["to"]) for pair in summary["tcp_pairs"])
    text = report(log, options=["--require", "97%"], status=3).stdout
    assert re.search("Mend first: no-secret .* host node3 .*shunt keygen", text)


def test_many_pairs_take_several_lines(shunt, report):
    script = """import socket
listener = socket.create_server(("", 0))
for host in range(1, 41):
    socket.create_connection((f"127.0.0.{host}", listener.getsockname()[1])).send(bytes(host))"""
    log = shunt.host.run([PYTHON, "-c", script], shunt_env(report="on")).stderr
    assert json.loads(report(log).stdout)["sent"]["tcp"] == sum(range(41))
    assert "lines missing" in report(log.splitlines()[-1], status=1).stderr


LINES = line("a", 1, [("10.0.0.1", "10.0.0.2", 0, 0, 5, 95)])


@pytest.mark.parametrize("saved", [
    f"noise\r\n{LINES.strip()}\r\n", LINES.strip(), LINES.encode("utf-16"), LINES + LINES,
    json.dumps({"log": LINES, "stream": "stderr"}), f"2026-01-01T00:00:00Z stderr F {LINES}",
    f"{LINES[:60]}{LINES}", b"\0\xff" * 100_000 + LINES.encode(),
    LINES + line("a", 1, [("10.0.0.1", "10.0.0.2", 0, 0, 7, 7)], part=(2, 0, 2))],
    ids=["crlf", "unended", "utf-16", "twice", "docker", "cri", "interleaved", "binary", "cut"])
def test_a_log_is_read_however_it_was_collected(report, saved):
    assert json.loads(report(saved).stdout)["sent"] == {"tcp": 5, "shm": 0, "verbs": 95,
                                                        "rsocket": 0}


@pytest.mark.parametrize("bad, message", [
    (LINES.replace(",95,", ",96,").replace("pid=1", "pid=2"), "damaged"), ("", "no report"),
    (b"SHUNTCNT\1\0\0\0", "truncated"), (gzip.compress(LINES.encode()), "zcat")],
    ids=["altered", "empty", "counters", "compressed"])
def test_damaged_and_foreign_input_is_skipped_with_a_message(report, bad, message):
    result = report(LINES, bad)
    assert json.loads(result.stdout)["processes"] == 1
    assert "log-1" in result.stderr and message in result.stderr
    assert "no counters" in report(bad, status=1).stderr


def test_it_reads_a_pipe_and_names_what_is_missing(shunt):
    result = shunt.host.run([BUILD / "shunt", "report", "-", "/absent"], stdin=LINES, check=False)
    assert result.returncode == 1 and "/absent" in result.stderr and "95.0%" in result.stdout


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_a_page_that_loads_nothing(shunt, transfer):
    folder = shunt.host.scratch()
    start_on(shunt.host, HOSTILE, transfer, role=HOSTILE + "r", stats_dir=folder,
             deny="all").wait(check=True)
    shunt("report", "--html", folder / "page.html", folder)
    page = Page((folder / "page.html").read_text())
    assert not page.tags & {"img", "script", "link"} and not page.attributes & {"src", "onerror"}
    assert page.text.count(HOSTILE[:-1]) >= 6 and "Mend first" in page.text
    assert "\x1b" not in shunt("report", folder).stdout
    assert "/dev/full" in shunt("report", "--html", "/dev/full", folder, status=1).stderr


SECOND = 10**9


def timed(began, noted, cpu, flags=3, more=""):
    times = f"lifetime={began * SECOND},{noted * SECOND} cpu={cpu * SECOND},0,0"
    return f"flags={flags} {times} {more}".strip()


def job(pid, began, cpu, tcp, fast, flags=3, more=""):
    return line("a", pid, [("10.0.0.1", "10.0.0.2", 0, 0 if fast else 40, tcp, fast)],
                more=timed(began, began + 10, cpu, flags, more))


def data_node(*reports):
    """Each report is its time, its CPU seconds and its fast bytes so far, and its recent CPU."""
    lines = ""
    for number, (noted, cpu, fast, *recent) in enumerate(reports, 1):
        steps = ",".join(map(str, [*recent, *[0] * 30][:30]))
        lines += line("b", 7, [("10.0.0.2", "10.0.0.1", 1, 0, 0, fast)], "DataNode", (number, 0, 1),
                      timed(1, noted, cpu, 1, f"recent={steps}"))
    return lines


def test_a_daemon_counts_only_for_the_time_of_the_job(report):
    """Of the CPU time between its reports, a second comes before the job, and four after."""
    daemon = data_node((50, 900, 10**9), (97, 999, 2 * 10**9),
                       (105, 1002, 2 * 10**9 + 500, 1000, 0, 2000),
                       (112, 1007, 2 * 10**9 + 1000, 4000, 1000), (500, 2000, 9 * 10**9))
    summary = json.loads(report(job(1, 100, 5, 0, 1000), daemon).stdout)
    assert (summary["cpu_seconds"], summary["wall_seconds"], summary["sent"]["verbs"]) == (8, 10,
                                                                                           2000)
    assert json.loads(report(daemon).stdout)["cpu_seconds"] == 2000


def test_an_accelerated_daemon_does_not_hide_a_forecast(report):
    logs = job(1, 100, 5, 1000, 0, flags=7), data_node((99, 1, 0), (111, 2, 10**9))
    text = report(*logs, options=()).stdout
    assert "of the job's CPU time" in text and "leaves out 1 process" in text and "Mend" not in text
    page = Page(report(*logs, options=("--html", "-")).stdout)
    assert "What Shunt could save" in page.text and "accelerated" not in page.text


def test_a_full_network_changes_the_verdict(report):
    text = report(job(1, 100, 5, 1000, 0, 7, "network=1000,990,100,95000,500,7,9000,8000"),
                  options=()).stdout
    assert "faster network would help" in text and "used 95.0% of its 1 Gbit/s" in text
    assert re.search(r"990 Mbit/s +950 Mbit/s +7 of 500 +8.0 of 9.0 s", text)


def test_runs_are_compared_with_their_baselines(shunt):
    folder = shunt.host.scratch()
    logs = {
        "tcp1": job(1, 100, 10, 1000, 0), "tcp2": job(2, 200, 12, 1000, 0),
        "fast1": job(3, 300, 6, 0, 1000), "fast2": job(4, 400, 7, 0, 1000), "daemon": data_node(
            (90, 50, 0), (110, 54, 0, 4000), (210, 58, 0, 4000), (310, 59, 1000, 1000),
            (410, 60, 2000, 1000)), "old": LINES
    }
    for name, content in logs.items():
        (folder / name).write_text(content)

    def compare(baselines, *others, status=0):
        return shunt.json("report", *(f"--baseline={folder / name}" for name in baselines),
                          *(folder / name for name in others), status=status)

    result = compare(["tcp1", "tcp2"], "fast1", "daemon", "fast2")
    assert (result["cpu"]["without"]["seconds"], result["cpu"]["with"]["seconds"]) == ([14,
                                                                                        16], [7, 8])
    assert result["cpu_ratio"] == 0.5 and result["wall"]["within_noise"]
    assert {role["name"]: role["cpu_ratio"] for role in result["roles"]} == {
        "executor": pytest.approx(13 / 22), "DataNode": 0.25}
    single = compare(["tcp1"], "fast1")
    assert (single["cpu_ratio"], single["cpu"]["noise"]) == (0.6, None)
    assert compare(["fast1"], "fast2", status=1)["cpu_ratio"] is None
    assert compare(["tcp1"], "tcp2", status=3)["fault"].startswith("Nothing was accelerated")
    assert "0.3" in shunt("report", "-b", folder / "old", folder / "fast1", status=1).stderr


def test_only_what_can_be_mended_is_named(report):
    def advice(*reasons):
        pairs = [("10.0.0.1", "10.0.0.2", 0, reason, 1000 // (1 + rank), 0)
                 for rank, reason in enumerate(reasons)]
        return json.loads(report(line("a", 1, pairs)).stdout)["mend_first"]

    short, upgrading, no_secret = 1, 2, 6
    assert advice(short, upgrading) is None
    assert advice(short, upgrading, no_secret).startswith("no-secret kept")


BURN = """import os, signal, socket, sys, time
listener = socket.create_server(("127.0.0.1", 0))
end = socket.create_connection(listener.getsockname())
signal.signal(signal.SIGTERM, lambda *_: None)
while time.process_time() < float(sys.argv[1]):
    pass
if sys.argv[2] == "told":
    os.kill(os.getpid(), signal.SIGTERM)
print(time.process_time(), flush=True)
time.sleep(600 if sys.argv[2] != "exits" else 0)"""


@pytest.mark.parametrize("ending", ["exits", "told", "rests"])
def test_a_report_has_the_cpu_time_with_shunt_off(shunt, report, ending):
    began = time.monotonic()
    with shunt.host.start([PYTHON, "-c", BURN, 2.3, ending],
                          shunt_env(report="on", transports="none")) as process:
        cpu = float(process.wait_for_output(r"^\d+\.\d+$")[0])
        # Less than a quarter of a second is not worth a report, unless the process is to end.
        least = cpu - (0.25 if ending == "rests" else 0.05)
        wait_until(lambda: json.loads(report(process.output()).stdout)["cpu_seconds"] > least,
                   "a report")
        log = process.output()
    summary = json.loads(report(log).stdout)
    assert summary["cpu_seconds"] < 1.05 * cpu
    assert log.count("report:") <= 2 + 2 * summary["wall_seconds"]
    assert least < summary["wall_seconds"] < time.monotonic() - began


@pytest.mark.parametrize("program, main_class, reports", [
    ("java", "org.apache.hadoop.fs.FsShell", False), ("java", "com.example.Tool", True),
    ("jsvc.exec", "org.apache.hadoop.hdfs.server.datanode.SecureDataNodeStarter", True)])
def test_a_small_hadoop_command_prints_no_report(shunt, report, program, main_class, reports):
    folder = shunt.host.scratch()
    (folder / program).symlink_to(PYTHON)
    (folder / "script").write_text(
        "import socket, sys\nlistener = socket.create_server(('127.0.0.1', 0))\n"
        "end = socket.create_connection(listener.getsockname())\n"
        "if 'DataNode' in sys.argv[1]: listener.accept()\nend.send(bytes(300_000))")
    log = shunt.host.run([folder / program, folder / "script", main_class],
                         shunt_env(report="on", allow="java")).stderr
    assert bool(log) == reports
    if "DataNode" in main_class:
        summary = json.loads(report(log).stdout)
        assert summary["roles"][0]["name"] == "DataNode" and "rule" not in summary["reasons"]
