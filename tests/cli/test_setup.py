"""The commands that set a host up: doctor, keygen, config and spark-conf."""

import shlex
import stat

import pytest

from harness import BUILD, LIBRARY, SECRET

COMMANDS = ["run", "stat", "doctor", "estimate", "compare", "report", "off", "on", "config",
            "keygen", "spark-conf"]


def verdicts(report):
    return {finding["check"]: finding["verdict"] for finding in report["findings"]}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_wrong_usage(shunt, command):
    assert command in shunt("--help").stdout
    assert shunt(command, "--help").stdout.startswith(f"Usage: shunt {command}")
    assert "--bogus" in shunt(command, "--bogus", status=2).stderr


def test_doctor_passes_a_host_that_needs_only_shm(shunt):
    assert verdicts(shunt.json("doctor", transports="shm"))["loopback"] == "ok"


def test_doctor_says_how_to_mend_each_fault(shunt):
    report = shunt.json("doctor", status=1, secret="short", pool_max="lots", device="absent0")
    failed = [finding for finding in report["findings"] if finding["verdict"] == "fail"]
    assert {finding["check"] for finding in failed} == {"settings", "device", "secret"}
    assert all(finding["remedy"] for finding in failed)


@pytest.mark.parametrize("secret, status", [(SECRET, 0), ("the secret of another cluster", 1)])
def test_doctor_tests_a_pair_of_hosts(lab_shunts, secret, status):
    server, client = lab_shunts
    listening = server.start("doctor", "--listen", "--size", "2M", secret=SECRET)
    listening.wait_for_port(18535)
    before = client.host.tcp_bytes()
    result = client("doctor", "--connect", server.host.address, "--size", "2M", "--measure", 0,
                    secret=secret, status=status)
    assert listening.wait().returncode == status
    assert (client.host.tcp_bytes() - before < 1 << 20) == (status == 0)
    assert ("over verbs" in result.stdout) == (status == 0)
    assert secret not in result.stdout + result.stderr


def test_keygen_makes_a_private_secret_and_never_replaces_one_unasked(shunt):
    file = shunt.host.scratch() / "new/secret"
    shunt("keygen", secret_file=file)
    first = file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert verdicts(shunt.json("doctor", status=1, secret_file=file, device="absent0"))[
        "secret"] == "ok"
    assert "--force" in shunt("keygen", file, status=1).stderr
    assert file.read_text() == first
    shunt("keygen", "--force", file)
    assert file.read_text() != first


def test_config_shows_values_as_understood_and_hides_the_secret(shunt):
    settings = {"pool_max": "64 MiB", "stats": "ON", "transports": "verbs, shm", "secret": SECRET}
    report = shunt.json("config", **settings)
    assert [report[f"SHUNT_{name}"]["value"] for name in ("POOL_MAX", "STATS", "TRANSPORTS")] == [
        "64M", "on", "verbs,shm"]
    assert SECRET not in str(report) + shunt("config", **settings).stdout
    assert "SHUNT_AFTER" in shunt("config", status=1, after="soon").stderr


def test_spark_conf_names_the_secrets_file_and_never_the_secret(shunt):
    printed = shunt("spark-conf", secret_file="/etc/cluster-secret", pool_max="1G").stdout
    words = shlex.split(printed)
    assert set(words[::2]) == {"--conf"}
    assert {f"spark.executorEnv.LD_PRELOAD={LIBRARY}", "spark.executorEnv.SHUNT_POOL_MAX=1G",
            "spark.executorEnv.SHUNT_SECRET_FILE=/etc/cluster-secret"} <= set(words)
    result = shunt.start("spark-conf", secret=SECRET).wait()
    assert SECRET not in result.stdout + result.stderr


def test_spark_conf_takes_paths_within_a_containers_directory(shunt):
    printed = shunt("spark-conf", "--library", "shunt/libshunt.so",
                    "--secret-file", "secret").stdout
    assert {"spark.executorEnv.LD_PRELOAD=shunt/libshunt.so",
            "spark.yarn.appMasterEnv.SHUNT_SECRET_FILE=./secret"} <= set(shlex.split(printed))
    refused = shunt.start("spark-conf", "--library", "~/libshunt.so").wait()
    assert refused.returncode == 2 and "absolute path" in refused.stderr


def test_spark_conf_under_run_names_the_users_own_directory(shunt):
    folder = shunt.host.scratch()
    printed = shunt("run", BUILD / "shunt", "spark-conf", stats_dir=folder).stdout
    assert f"spark.executorEnv.SHUNT_STATS_DIR={folder}" in shlex.split(printed)


def test_keygen_leaves_it_to_the_file_to_keep_a_group_out(shunt):
    file = shunt.host.scratch() / "new/secret"
    shunt.host.run(["sh", "-c", 'umask 077; "$@"', "-", BUILD / "shunt", "keygen", file])
    assert stat.S_IMODE(file.parent.stat().st_mode) == 0o755


@pytest.mark.parametrize("setting", ["stats_dir", "log_file"])
def test_doctor_finds_a_path_that_cannot_be_written(shunt, setting):
    report = shunt.json("doctor", status=1, transports="shm", **{setting: "/absent/place"})
    assert verdicts(report)["settings"] == "fail"
