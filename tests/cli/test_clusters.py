"""run, compare and estimate on a job whose executors inherit nothing, and the page that leads
through them. tests/spark does the same on real Spark."""

import json
import re
import shlex

import pytest

from harness import BUILD, LIBRARY, ROOT

SHUFFLE = 64 << 20
PATH = f"{BUILD}:{ROOT}/tests/programs:/usr/bin:/bin"
SUBMIT = "spark-submit $(shunt spark-conf) job.py"


@pytest.fixture
def sh(local, transfer):
    def run(script, status=0, **env):
        result = local.run(["sh", "-ec", script], check=False, cwd=local.scratch(), env={
            "PATH": PATH, "SHUNT_WAIT_MS": 5000,
            "SHUNT_TRANSPORTS": "shm", "SHUFFLE": shlex.join(map(str, transfer)),
            "TALK": shlex.join(map(str, [*transfer[:2], 1 << 20])), **env})
        assert result.returncode == status, result
        return result
    return run


@pytest.mark.parametrize("command, worker", [
    (SUBMIT, ""), (SUBMIT, f"LD_PRELOAD={LIBRARY}"), (f"sh -c '{SUBMIT}'", ""),
    ("spark-submit job.py", f"LD_PRELOAD={LIBRARY} SHUNT_WAIT_MS=5000")],
    ids=["options", "options and worker", "script", "worker"])
def test_compare_switches_the_executors(sh, local, command, worker):
    before = local.tcp_payload_bytes()
    result = json.loads(sh(f"shunt compare --json -n 2 -w 0 --require 95% -- {command}",
                           WORKER=worker).stdout)
    assert local.tcp_payload_bytes() - before == pytest.approx(2 * SHUFFLE, rel=0.05)
    assert result["without"]["sent"]["tcp"] == sum(result["sent"].values()) == 2 * SHUFFLE
    assert (result["fault"], result["unseen"]) == (None, None)


def test_compare_refuses_to_compare_shunt_with_shunt(sh):
    result = sh(f"shunt compare -n 2 -w 0 env LD_PRELOAD={LIBRARY} SHUNT_TRANSPORTS=shm $TALK", 1)
    assert "compares Shunt with Shunt" in result.stdout and "noise" not in result.stdout
    assert "single quotes" in sh(f'shunt compare sh -c "{SUBMIT}"', 2).stderr


@pytest.fixture
def elsewhere(local):
    return {"ELSEWHERE": local.scratch()}


@pytest.fixture
def with_commands(local, elsewhere):
    """The same, on a host that has the clusters' own commands."""
    folder = local.scratch()
    for name, script in {
            "yarn": '[ "$1 $2" = "logs -applicationId" ] && cat "$ELSEWHERE/$3"',
            "kubectl": '[ "$2" = --namespace=jobs ] && cat "$ELSEWHERE/${4##*=}"'
    }.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return elsewhere | {"PATH": f"{folder}:{PATH}"}


@pytest.mark.parametrize("master", ["yarn", "k8s://api --conf spark.kubernetes.namespace=jobs"])
def test_estimate_fetches_the_logs_of_executors_elsewhere(sh, with_commands, master):
    forecast = json.loads(sh(f"shunt estimate --json {SUBMIT} --master {master}",
                             **with_commands).stderr.splitlines()[-1])
    assert forecast["sent"]["tcp"] == SHUFFLE and forecast["unseen"] is None
    assert forecast["cpu_saving_at_most"] > 0 and forecast["commands"] == []


def test_compare_counts_the_executors_elsewhere(sh, with_commands):
    result = json.loads(sh(f"shunt compare --json -n 2 -w 0 {SUBMIT}", **with_commands).stdout)
    [executor] = result["roles"]
    assert executor["name"] == "executor" and executor["bytes"]["without"]["mean"] == 2 * SHUFFLE
    assert result["cpu"]["with"]["mean"] > executor["cpu"]["with"]["mean"] > 0
    assert result["cpu_ratio"] > 0 and result["accelerated_share"] > 0.95


@pytest.mark.parametrize("command, status, verdict", [
    ("estimate", 0, "of the job's CPU time"), ("compare -n 2 -w 0", 3, "CPU time: ")])
def test_without_the_logs_there_is_no_verdict_but_the_commands_for_one(
        sh, elsewhere, with_commands, command, status, verdict):
    result = sh(f"DRIVER=$TALK shunt {command} {SUBMIT}", status, **elsewhere)
    printed = re.sub(r"(?m)^(INFO|shunt).*\n", "", result.stderr + result.stdout)
    assert printed.startswith("No executor was counted") and verdict not in printed
    assert verdict in sh("\n".join(re.findall(r"(?m)^    (.*)", printed)), **with_commands).stdout


def test_a_jobs_own_preload_is_kept(sh):
    defaults = "echo 'spark.executorEnv.LD_PRELOAD  libjemalloc.so.2' >spark-defaults.conf"
    options = json.loads(sh(f"{defaults}; SPARK_CONF_DIR=$PWD shunt spark-conf --json "
                            "--library libshunt.so --preload libm.so.6").stdout)
    assert options["spark.executorEnv.LD_PRELOAD"] == "libjemalloc.so.2:libm.so.6:libshunt.so"
    assert options["spark.yarn.appMasterEnv.LD_PRELOAD"] == "libm.so.6:libshunt.so"
    own = "--conf spark.executorEnv.LD_PRELOAD=libm.so.6"
    for options in (f"{own} $(shunt spark-conf)", f"$(shunt spark-conf) {own}"):
        assert sh(f"shunt run -- spark-submit {options} job.py",
                  SHUFFLE="/usr/bin/printenv LD_PRELOAD").stdout == f"libm.so.6:{LIBRARY}\n"


@pytest.mark.parametrize("options", ["--library /wrong/libshunt.so", ""],
                         ids=["wrong path", "elsewhere"])
def test_run_says_when_it_saw_no_executor(sh, elsewhere, options):
    env = {} if options else elsewhere
    result = sh('DRIVER=$TALK shunt run --require=0.5 -- spark-submit '
                f"$(shunt spark-conf {options}) job.py", 3, **env)
    assert "No executor was counted" in result.stderr
    assert "--require: nothing shows" in result.stderr


def test_run_counts_executors_once_and_leaves_their_own_files(sh):
    result = sh(f"export SHUNT_STATS_DIR=$PWD; shunt run --json -r {SUBMIT} 2>&1 >/dev/null; ls")
    summary, *files = result.stdout.splitlines()
    assert json.loads(summary)["sent"]["shm"] > 0.95 * SHUFFLE and len(files) == 2
    assert json.loads(summary)["processes"] == 2


@pytest.mark.parametrize("option, status", [
    ("--require=40%", 0), ("--require 0,4", 0), ("-r 40", 0), ("--require=0.6", 3),
    ("--require '60%'", 3), ("--require=150%", 2), ("--require=most", 2), ("--require=nan", 2)])
def test_require_takes_a_share(sh, option, status):
    sh(f"shunt run {option} sh -c '$TALK; SHUNT_DENY=all $TALK'", status)


def test_the_commands_of_the_page_on_trying_a_job(sh, with_commands):
    """The submitting host runs no executor, and the one daemon has been idle."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/try-it.md").read_text(), re.DOTALL)
    prepare = f"mkdir daemons; LD_PRELOAD={LIBRARY} SHUNT_REPORT=on $TALK 2>daemons/datanode.out\n"
    result = sh(prepare + "".join(blocks) + "cat report.html", **with_commands)
    assert "of the job's CPU time" in result.stderr and result.stdout.count("CPU time: ") == 2
    assert re.search(r"^executor +without Shunt", result.stdout,
                     re.MULTILINE) and "<h1>" in result.stdout
