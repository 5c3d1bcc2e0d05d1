"""shunt run, and shunt compare."""

import json
import shutil
import signal

import pytest

from harness import BUILD, LIBRARY

BOTH_WAYS = 64 << 20
HANDSHAKE = 100  # the options of a SYN, which the kernel's count takes for payload


def test_the_summary_covers_the_whole_tree_and_agrees_with_the_kernel(shunt, exchange):
    before = shunt.host.tcp_payload_bytes()
    summary = json.loads(shunt("run", "--json", "--require", "--", *exchange(BOTH_WAYS // 2),
                               wait_ms=5000).stderr)
    assert shunt.host.tcp_payload_bytes() - before < HANDSHAKE
    assert (summary["processes"], summary["accelerated_connections"]) == (2, 2)
    assert summary["sent"]["shm"] == summary["received"]["shm"] == BOTH_WAYS
    assert summary["sent"]["tcp"] == summary["received"]["tcp"] == 0


def test_require_fails_a_run_on_tcp_and_says_why(shunt, transfer):
    result = shunt("run", "--require", *transfer, status=3, deny="127.0.0.0/8")
    assert result.stdout == "tcp\ntcp\n"
    assert "2 on TCP  rule" in result.stderr and "nothing was accelerated" in result.stderr


@pytest.mark.parametrize("rules, path", [
    ({"allow": "duplex, 127.0.0.0/8"}, "shm"), ({"allow": "java"}, "tcp"),
    ({"deny": "1024-65535"}, "tcp"), ({"deny": "22, 10.0.0.0/8"}, "shm"), ({"deny": "1/"}, "tcp")])
def test_rules_choose_the_connections(shunt, transfer, rules, path):
    assert shunt("run", *transfer, wait_ms=5000, **rules).stdout.split() == [path] * 2


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -USR1 $$"], -signal.SIGUSR1),
    (["no-such-program"], 127), (["/etc/passwd"], 126)])
def test_it_ends_as_the_command_did(shunt, command, status):
    shunt("run", "--require", "--", *command, status=status)


def test_signals_are_passed_on(shunt):
    script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    process = shunt.start("run", "sh", "-c", script)
    process.wait_for_output("ready")
    assert process.stop().returncode == 9


def test_an_existing_preload_is_kept(local):
    result = local.run([BUILD / "shunt", "run", "-q", "printenv", "LD_PRELOAD"],
                       {"LD_PRELOAD": "libm.so.6"})
    assert result.stdout.replace(":", " ").split() == ["libm.so.6", str(LIBRARY)]


def test_a_static_program_gets_a_warning(shunt):
    assert "statically linked" in shunt("run", "/bin/busybox", "true").stderr


def test_a_setuid_program_gets_a_warning(lab, lab_shunts):
    lab.require_emulation()
    shunt = lab_shunts[0]
    shunt.host.run(["install", "-m4755", "-o", "nobody", shutil.which("true"), "/tmp/setuid"])
    assert "setuid" in shunt("run", "/tmp/setuid").stderr.replace("/tmp/setuid", "")


def test_it_leaves_no_litter(local, transfer):
    folder = local.scratch()
    env = {"TMPDIR": folder, "XDG_RUNTIME_DIR": folder}
    kept_in = local.run([BUILD / "shunt", "run", "sh", "-c", 'echo "$SHUNT_STATS_DIR"; "$@"', "-",
                         *transfer], env).stdout.split()[0]
    assert local.run(["test", "-e", kept_in], check=False).returncode == 1
    assert not list(folder.iterdir())


def test_compare_sees_a_real_difference(shunt, transfer):
    script = '[ -n "$LD_PRELOAD" ] || sleep 1; exec "$@"'
    report = shunt.json("compare", "--runs", 3, "--", "sh", "-c", script, "-", *transfer)
    assert len(report["wall"]["with"]["seconds"]) == report["runs"] == 3
    assert report["wall"]["speedup"] > 1 and not report["wall"]["within_noise"]
    assert report["accelerated_share"] > 0.5


def test_compare_says_when_the_difference_is_noise(shunt):
    # Each side gets two short runs and two long ones.
    script = 'echo >>"$0"; sleep 0.$(($(wc -l <"$0") % 8 / 4 * 3))'
    result = shunt("compare", "-n", 4, "-w", 0, "sh", "-c", script, shunt.host.scratch() / "runs",
                   status=3)
    assert "run 4 of 4" in result.stderr
    assert "within the noise" in result.stdout.partition("Wall time")[2].splitlines()[0]


def test_compare_stops_when_the_command_fails(shunt):
    assert "failed without Shunt" in shunt("compare", "false", status=1).stderr


def test_a_quiet_run_makes_the_directory_for_its_counters(shunt, transfer):
    folder = shunt.host.scratch() / "counters"
    shunt("run", "--quiet", *transfer, stats_dir=folder)
    assert len(list(folder.iterdir())) == 2


def test_a_summary_that_cannot_be_written_fails_the_run(shunt):
    assert "/dev/full" in shunt("run", "--json", "--output", "/dev/full", "true", status=125).stderr


def test_a_pipe_ends_when_the_command_closes_it(shunt):
    ended = shunt.host.scratch() / "ended"
    command = f"exec >&-; until [ -e {ended} ]; do sleep 0.05; done"
    shunt.host.run(["sh", "-c", f'"$@" | (cat; touch {ended})', "-",
                    BUILD / "shunt", "run", "sh", "-c", command], timeout=20)
