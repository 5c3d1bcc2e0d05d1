"""The counters say where the bytes travelled, and why, and they reach wherever they are kept."""

import json
import os
import re
import stat

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import BUILD, PYTHON, read_counters, shunt_env, wait_until

# The server writes each reply and closes at once, while its client is slow to begin reading.
FETCHES = """
import os, socket, sys, time
size, count, pause = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
listener = socket.create_server(("127.0.0.1", 0))
if os.fork() == 0:
    for _ in range(count):
        with listener.accept()[0] as end:
            end.recv(1)
            end.sendall(bytes(size))
    sys.exit()
for _ in range(count):
    with socket.create_connection(listener.getsockname()) as end:
        end.send(b"?")
        time.sleep(pause)
        assert len(end.recv(size + 1, socket.MSG_WAITALL)) == size
os.wait()
"""


def fetch(shunt, size, count, pause, **settings):
    """The summary, and the bytes that the kernel's TCP carried."""
    before = shunt.host.tcp_payload_bytes()
    result = shunt("run", "--json", PYTHON, "-c", FETCHES, size, count, pause, **settings)
    return json.loads(result.stderr), shunt.host.tcp_payload_bytes() - before


def test_replayed_bytes_count_on_tcp_at_both_ends(shunt):
    folder, payload = shunt.host.scratch(), 10 * 1_000_001
    summary, carried = fetch(shunt, 1_000_000, 10, 0.08, after=0, wait_ms=5000, stats_dir=folder)
    assert carried > payload / 2, "nothing was replayed"
    for direction in ("sent", "received"):
        assert sum(summary[direction].values()) == payload
        assert summary[direction]["tcp"] == pytest.approx(carried, abs=0.02 * payload)
    assert summary["accelerated_share"] == pytest.approx(1 - carried / payload, abs=0.02)
    assert summary["reasons"]["upgrading"] > 10
    assert sum(summary["tcp_bytes_by_reason"].values()) == (summary["sent"]["tcp"]
                                                            + summary["received"]["tcp"])

    samples = [sample for family in text_string_to_metric_families(
        shunt("stat", "--prometheus", "--dir", folder).stdout) for sample in family.samples]
    on_shm = {name: sum(sample.value for sample in samples
                        if (sample.name, sample.labels.get("path")) == (name, "shm"))
              for name in ("shunt_sent_bytes_total", "shunt_host_sent_bytes")}
    assert on_shm == {"shunt_sent_bytes_total": payload,
                      "shunt_host_sent_bytes": summary["sent"]["shm"]}


@pytest.mark.parametrize("size", [100_000, 400_000, 2_000_000])
def test_a_connection_counts_as_accelerated_only_if_most_of_it_was(shunt, size):
    summary, carried = fetch(shunt, size, 40, 0)
    assert summary["accelerated_connections"] + sum(summary["reasons"].values()) == 80
    assert size < 2_000_000 or summary["accelerated_connections"] > 0
    assert summary["accelerated_connections"] / 2 * size / 2 <= 40 * size - carried + size
    assert summary["sent"]["tcp"] == pytest.approx(carried, abs=0.02 * 40 * size)


FORKING_SERVER = """
import os, socket
listener = socket.create_server(("127.0.0.1", 0))
near, far = socket.create_connection(listener.getsockname()), listener.accept()[0]
if os.fork() == 0:
    far.sendall(bytes(1000))
else:
    os.wait()
"""


def test_a_forked_child_counts_with_no_transport(shunt):
    result = shunt("run", "--json", PYTHON, "-c", FORKING_SERVER, transports="none")
    assert json.loads(result.stderr)["sent"]["tcp"] == 1000


def test_reasons_are_ranked_by_bytes(shunt, transfer):
    script = '"$0" -c "$1" 100 20 0; shift; SHUNT_DENY=all "$@"'
    lines = shunt("run", "sh", "-c", script, PYTHON, FETCHES, *transfer).stderr
    assert re.findall(r"(\d+) on TCP  (\S+)", lines) == [("2", "rule"), ("40", "short")]


def test_the_debug_log_tells_each_connections_story(shunt, exchange):
    log = shunt("run", "-q", *exchange(32 << 20), log="debug", wait_ms=5000).stderr
    stories = {}
    for ends, event in re.findall(r": (127\S+ to \S+) (.*)", log):
        stories[ends] = stories.get(ends, "") + event + "\n"
    assert len(stories) == 2
    for story in stories.values():
        assert re.search("looks for.*is on shm.*has ended, with 0 bytes on TCP.*accelerated", story,
                         re.DOTALL), story
    log = shunt("run", "-q", PYTHON, "-c", FETCHES, 100, 1, 0, log="debug").stderr
    assert log.count("has ended, with 101 bytes on TCP and 0 off it: short") == 2


def endless(host, **settings):
    return host.start([BUILD / "tests/scenarios/duplex", "127.0.0.1", 1 << 60],
                      shunt_env(wait_ms=5000, **settings))


def test_only_a_process_that_runs_has_open_connections(shunt):
    folder = shunt.host.scratch()

    def open_connections():
        return [process["open_connections"]
                for process in shunt.json("stat", "--dir", folder)["processes"]]

    with endless(shunt.host, stats_dir=folder, role="shuffler"):
        wait_until(lambda: read_counters(folder).sent["shm"] and open_connections() == [1, 1],
                   "two open connections")
    wait_until(lambda: open_connections() == [0, 0], "both to count as closed")
    rows = shunt("stat", "--dir", folder).stdout.splitlines()
    assert rows[1].split()[1:4] == ["duplex", "shuffler", os.uname().nodename]
    assert rows[3].split()[1] == "total" and len(rows) == 4


def test_counters_reach_a_9p_mount_without_a_cache(lab_shunts, lab, exchange):
    lab.require_emulation()
    shunt = lab_shunts[0]
    folder = shunt.host.scratch()
    script = """mkdir -p /tmp/uncached
        mount -t 9p -o trans=virtio,version=9p2000.L spare /tmp/uncached
        SHUNT_STATS_DIR=/tmp/uncached/$(basename "$0") "$@" """
    shunt.host.run(["unshare", "--mount", "sh", "-ec", script, folder, BUILD / "shunt", "run", "-q",
                    *exchange(1 << 20)], {"SHUNT_WAIT_MS": 9000})
    assert read_counters(folder).sent == {"shm": 2 << 20}


def test_a_group_shares_its_counters_and_others_are_told_why_not(lab, lab_shunts):
    lab.require_emulation()
    host = lab_shunts[0].host
    script = f"""cp {BUILD}/shunt {BUILD}/libshunt.so {BUILD}/tests/scenarios/duplex /tmp; cd /tmp
        rm -rf ours; install -d -m $0 -g 5000 ours; export SHUNT_STATS_DIR=ours
        as() {{ user=$1; shift; setpriv --reuid $user --regid $user --groups 5000 "$@"; }}
        for user in 5001 5002; do as $user ./shunt run -q ./duplex 127.0.0.1 9 >/dev/null; done
        as 5001 ./shunt report --json ours"""
    assert json.loads(host.run(["sh", "-ec", script, "3770"]).stdout)["processes"] == 4
    result = host.run(["sh", "-ec", script, "1770"], check=False)
    assert json.loads(result.stdout)["processes"] == 2 and "set-group-ID" in result.stderr


def test_a_copy_goes_beside_the_users_own_file(shunt, transfer):
    own, copy = shunt.host.scratch(), shunt.host.scratch()
    shunt.host.run(transfer, shunt_env(stats_dir=own, stats_copy=copy))
    assert read_counters(own).bytes == read_counters(copy).bytes != {}
    assert {stat.S_IMODE(file.stat().st_mode) for file in copy.iterdir()} == {0o600}
