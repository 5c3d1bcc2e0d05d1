"""Settings in /etc/shunt/shunt.conf and in the user's own file."""

import json
from pathlib import Path

import pytest

from harness import BUILD, LIBRARY, shunt_env

SYSTEM, OWN = "/etc/shunt/shunt.conf", "/mnt/home/.config/shunt/shunt.conf"
HOME = {"HOME": "/mnt/home"}
CLEAN = "SHUNT_POOL_MAX=64M\nSHUNT_DENY=22,10.0.0.0/8\nSHUNT_LOG_FILE=/tmp/a#b c\n"


def config(private, env={}, status=0, user=0):
    result = private.run([BUILD / "shunt", "config", "--json"], HOME | env, user, status)
    return json.loads(result.stdout), result.stderr


def paths(private, transfer, env={}):
    return private.run(transfer, shunt_env(wait_ms=5000) | HOME | env).stdout.split()


def test_the_environment_comes_first_and_the_system_last(private):
    private.save(SYSTEM, "SHUNT_AFTER=1\nSHUNT_RETRIES=1\nSHUNT_DSCP=9\nSHUNT_DSCP=1\nDENY=22")
    private.save(OWN, "SHUNT_AFTER=2\nSHUNT_RETRIES=2\n")
    shown, _ = config(private, {"SHUNT_AFTER": 3, "SHUNT_DENY": ""})
    assert [(shown[f"SHUNT_{name}"]["value"], shown[f"SHUNT_{name}"]["source"])
            for name in ("AFTER", "RETRIES", "DSCP", "DENY", "LOG")] == [
        ("3", "environment"), ("2", f"{OWN}, line 2"), ("1", f"{SYSTEM}, line 4"),
        ("22", f"{SYSTEM}, line 5"), ("warn", "default")]
    passed_on = private.run([BUILD / "shunt", "spark-conf"], HOME).stdout
    assert "SHUNT_RETRIES=2" in passed_on and "SHUNT_DSCP" not in passed_on
    private.run(["chown", 61001, OWN])
    assert config(private, user=61002)[0]["SHUNT_RETRIES"]["value"] == "1"


def test_a_file_as_people_save_it_reads_like_a_clean_one(private):
    def values(content):
        private.save(SYSTEM, content)
        return {name: each["value"] for name, each in config(private)[0].items()}

    clean = values(CLEAN)
    assert (clean["SHUNT_POOL_MAX"], clean["SHUNT_LOG_FILE"]) == ("64M", "/tmp/a#b c")
    for content in (
            CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), CLEAN.replace("\n", "\r"),
            CLEAN.encode("utf-16"), CLEAN.strip(),
            "# Größe\n\n[shunt]\n  export SHUNT_POOL_MAX='64 MiB'  # for now\n; too\n"
            "deny = 22, 10.0.0.0/8 \t\nshunt_log_file:\t\"/tmp/a#b c\"\n"):
        assert values(content) == clean, content


def test_a_faulty_line_is_named_and_the_others_hold(private):
    private.save(SYSTEM, "\r\nSHUNT_AFTER=soon\r\nSHUNT_RETIRES=1\r\nSHUNT_POOL_MAX=256\r\n"
                         "SHUNT_SECRET=a secret for all to see\r\nSHUNT_DSCP=26\r\n")
    shown, said = config(private, status=1)
    for line, text in enumerate(['SHUNT_AFTER="soon"', "SHUNT_RETIRES is not",
                                 "SHUNT_POOL_MAX is only 256 bytes", "SHUNT_SECRET is ignored"], 2):
        assert f"{SYSTEM}, line {line}: {text}" in said
    assert shown["SHUNT_DSCP"]["value"] == "26" and not shown["SHUNT_SECRET"]["given"]
    assert "all to see" not in said
    assert private.run(["true"], shunt_env()).stderr.count(SYSTEM) == 4


def test_the_library_obeys_the_file(private, transfer):
    private.save(SYSTEM, "SHUNT_TRANSPORTS=none\n")
    before = private.host.tcp_bytes()
    assert "shm" not in paths(private, transfer)
    assert private.host.tcp_bytes() - before > 2 * transfer[-1]
    assert paths(private, transfer, {"SHUNT_TRANSPORTS": "shm"}) == ["shm", "shm"]
    assert private.host.tcp_bytes() - before < 2.2 * transfer[-1]


def test_doctor_says_if_the_directory_is_closed(private):
    private.save(SYSTEM, "SHUNT_AFTER=1\n")
    private.run(["chmod", 700, "/etc/shunt"])
    assert SYSTEM in private.run([BUILD / "shunt", "doctor"], {"SHUNT_TRANSPORTS": "shm"},
                                 user=61001).stdout


def test_a_setuid_program_takes_no_path_from_its_caller(private):
    private.save(SYSTEM, "SHUNT_LOG_FILE=shunt.log\nSHUNT_LOG=debug\n")
    private.save("/mnt/true", Path("/bin/true").read_bytes(), "4755")
    private.save("/etc/ld.so.preload", str(LIBRARY))
    assert private.run(["true"], user=61001).stderr.count("is not valid") == 0
    assert private.run(["/mnt/true"], user=61001).stderr.count("is not valid") == 1


@pytest.mark.parametrize("content, mode", [
    ("SHUNT_TRANSPORTS=nome", "644"), ("SHUNT_TRANSPORT=none", "644"), ("SHUNT_DNEY=all", "644"),
    ("SHUNT_DISABLE=1", "644"), ("enabled = false", "644"), ("off", "644"),
    ("SHUNT_DENY=db1.example.org", "644"), ("SHUNT_AFTER=0", "666"), (bytes(10), "644"),
    ("SHUNT=off", "644"), ("shunt.transports=none", "644"), ("Environment=SHUNT_DENY=22", "644"),
    ("#" * 70_000, "644"),
], ids=lambda value: repr(value)[:30])
def test_what_may_be_an_off_switch_is_one(private, transfer, content, mode):
    private.save(SYSTEM, content, mode)
    result = private.run(transfer, shunt_env(wait_ms=5000))
    assert "shm" not in result.stdout
    assert SYSTEM in result.stderr and "every connection stays on TCP" in result.stderr


def test_a_users_file_does_not_undo_the_administrators_off(private):
    private.save(SYSTEM, "SHUNT_TRANSPORTS=none\n")
    private.save(OWN, "SHUNT_TRANSPORTS=shm\n")
    found = json.loads(private.run([BUILD / "shunt", "config", "--json"],
                                   HOME).stdout)["SHUNT_TRANSPORTS"]
    assert found["value"] == "none" and SYSTEM in found["source"]


def test_a_secret_that_hides_the_clusters_or_is_shared_gets_a_warning(private):
    def finding():
        result = private.start([BUILD / "shunt", "doctor", "--json"], env).wait()
        [found
         ] = [each for each in json.loads(result.stdout)["findings"] if each["check"] == "secret"]
        return f"{found['verdict']}: {found['detail']}"

    env = {"HOME": "/var/tmp/home"}
    private.save("/etc/shunt/secret", "the secret of the whole cluster", "640")
    assert finding().startswith("warn") and "its group can read, write into and reset" in finding()
    assert "hides the cluster's" in private.run([BUILD / "shunt", "keygen"], env).stderr
    assert finding().startswith("warn") and "hides the cluster's" in finding()
    private.run(["cp", "/etc/shunt/secret", "/var/tmp/home/.config/shunt/secret"])
    assert finding().startswith("ok")
