"""What each earlier release offered is still there. Its own build says what that was."""

import contextlib
import fcntl
import json
import re
import struct
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from endpoints import MIB, assert_carried_by, exchange
from harness import BUILD, shunt_env

TRANSFER = [BUILD / "tests/scenarios/duplex", "127.0.0.1", MIB]

# Where a file counts closed connections, with a word for each reason.
REASONS_AT, REASON_SLOTS = 168, 96


@pytest.fixture
def ask_both(local, old, new):
    """What each release's command prints, the old one's first."""
    def ask(*words, env=None):
        return [local.run([release.command, *words], env, check=False) for release in (old, new)]
    return ask


@pytest.fixture
def old_counters(one_host, old):
    """A folder of files from the old release, with a connection in them that is still open."""
    ends = one_host.upgraded(library=old.library)
    exchange(ends, MIB)
    folder = one_host.server_host.scratch()
    for end in ends:
        for fd in Path(f"/proc/{end.pid}/fd").iterdir():
            if fd.readlink().suffix == ".counters":
                (folder / fd.readlink().name).write_bytes(fd.read_bytes())
    assert len(list(folder.iterdir())) == 2
    # A file's lock says that its process still runs.
    with contextlib.ExitStack() as files:
        for path in folder.iterdir():
            fcntl.fcntl(files.enter_context(path.open("r+b")), fcntl.F_OFD_SETLK,
                        struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0))
        yield folder


def leaves(value, path=()):
    """Each scalar in a JSON value, with the keys and indices that lead to it."""
    if isinstance(value, (dict, list)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def members(text):
    """Each member's path and type, whichever element of an array it is in."""
    def without_reasons(pairs):
        """Which reasons a run meets depends on its timing. Their names have their own test."""
        return {key: sum(value.values()) if key == "tcp_bytes_by_reason" else value
                for key, value in pairs}

    kinds = {bool: "boolean", int: "number", float: "number", str: "string", type(None): None}
    found = {(tuple(key for key in path if isinstance(key, str)), kinds[type(value)])
             for path, value in leaves(json.loads(text, object_pairs_hook=without_reasons))}
    return found | {(path, None) for path, _ in found}


def assert_all_remain(before, now):
    assert before and set(before) - set(now) == set()


def test_its_commands_and_flags_remain(ask_both):
    def flags(result):
        return re.findall(r"^ +(-\w, --[a-z-]+(?: [A-Z])?)", result.stdout, re.MULTILINE)

    helps = ask_both("--help")
    commands = [re.findall(r"^  ([a-z-]+)  ", each.stdout, re.MULTILINE) for each in helps]
    assert_all_remain(*commands)
    assert_all_remain(*map(flags, helps))
    for command in commands[0]:
        assert_all_remain(*map(flags, ask_both(command, "--help")))


def test_its_settings_remain_and_are_understood_alike(ask_both):
    def values(result):
        return {(name, each["value"], each["given"])
                for name, each in json.loads(result.stdout).items()}

    before, now = (json.loads(result.stdout) for result in ask_both("config", "--json"))
    assert_all_remain(before, now)
    tried = 0
    for name, each in before.items():
        examples = each["valid"].partition("such as ")[2]
        for text in filter(None, [each["default"], *examples.split(" or ")]):
            answers = ask_both("config", "--json", env={name: text})
            if answers[0].returncode == 0:
                tried += 1
                assert answers[1].returncode == 0, answers[1]
                assert_all_remain(*({value for value in values(answer) if value[0] == name}
                                    for answer in answers))
    assert tried > len(before)


@pytest.mark.parametrize("words", [
    ["config", "--json"], ["spark-conf", "--json"], ["doctor", "--json"],
    ["run", "--json", "--output", "/dev/stdout", "sh", "-c", '"$@" >&2', "-", *TRANSFER],
    ["compare", "--json", "--runs", 2, "--warm-ups", 0, *TRANSFER],
], ids=lambda words: words[0])
def test_its_json_members_remain(ask_both, words):
    answers = ask_both(*words, env={"SHUNT_WAIT_MS": 5000})
    assert_all_remain(*(members(answer.stdout) for answer in answers))


def test_its_doctors_checks_remain(ask_both):
    assert_all_remain(*([finding["check"] for finding in json.loads(answer.stdout)["findings"]]
                        for answer in ask_both("doctor", "--json")))


def test_its_counters_are_read_as_it_read_them(ask_both, old_counters):
    before, now = (json.loads(answer.stdout)
                   for answer in ask_both("stat", "--json", "--dir", old_counters))
    assert before["sent"]["shm"] == 2 * MIB and before["processes"][0]["connections"]
    assert_all_remain(set(leaves(before)), set(leaves(now)))


def test_its_command_reads_todays_counters(ask_both, one_host):
    folder = one_host.server_host.scratch()
    one_host.server_host.run(TRANSFER, shunt_env(wait_ms=5000, stats_dir=folder))
    before, now = (json.loads(answer.stdout)
                   for answer in ask_both("stat", "--json", "--dir", folder))
    assert before["sent"]["shm"] > 0
    # It takes a connection that was still ending at its process's exit to be open.
    for process in before["processes"]:
        del process["connections"], process["open_connections"]
    assert_all_remain(set(leaves(before)), set(leaves(now)))


def test_its_reasons_and_metrics_keep_their_names(ask_both, old_counters):
    """Each reason's count is its number, so a name that moved would show too."""
    added = {"role", "user", "application", "release"}

    def samples(answer):
        return {(family.type, sample.name,
                 frozenset(label for label in sample.labels.items() if label[0] not in added),
                 sample.value)
                for family in text_string_to_metric_families(answer.stdout)
                for sample in family.samples if sample.labels.get("reason") != "unknown"}

    for file in old_counters.iterdir():
        data = bytearray(file.read_bytes())
        struct.pack_into(f"={REASON_SLOTS}Q", data, REASONS_AT, *range(REASON_SLOTS))
        file.write_bytes(data)
    before, now = map(samples, ask_both("stat", "--prometheus", "--dir", old_counters))
    assert {"version", "no-peer"} < {dict(labels).get("reason") for _, _, labels, _ in before}
    assert_all_remain(before, now)


@pytest.mark.parametrize("old", ["0.2.0"], indirect=True)
def test_its_report_lines_are_read_as_it_read_them(ask_both, local, old):
    log = local.scratch() / "log"
    log.write_text(local.run(TRANSFER, shunt_env(old.library, wait_ms=5000, report="on")).stderr)
    before, now = (json.loads(answer.stdout) for answer in ask_both("report", "--json", log))
    assert before["sent"]["shm"] > 0
    assert_all_remain(set(leaves(before)), set(leaves(now)))


@pytest.mark.parametrize("old", ["0.2.0"], indirect=True)
def test_its_settings_file_is_read_as_it_read_it(ask_both, local):
    home = local.scratch()
    (home / ".config/shunt").mkdir(parents=True)
    (home / ".config/shunt/shunt.conf").write_text(
        '\ufeff# ours\r\nexport SHUNT_DENY="22, sshd"  # logins\r\nSHUNT_POOL_MAX = 1 GiB\n')
    before, now = (json.loads(answer.stdout)
                   for answer in ask_both("config", "--json", env={"HOME": home}))
    assert before["SHUNT_DENY"]["given"] and before["SHUNT_POOL_MAX"]["given"]
    del before["SHUNT_DSCP"]  # whose default has changed, as the changelog says
    assert_all_remain(set(leaves(before)), set(leaves(now)))


def test_its_secret_file_is_the_same_secret(two_hosts, old):
    file = two_hosts.server_host.scratch() / "secret"
    two_hosts.server_host.run([old.command, "keygen", file])
    server = two_hosts.server(secret=None, secret_file=file)
    client = two_hosts.client(secret=file.read_text().strip())
    client.connect(server)
    for end in (server, client):
        end.until_on("verbs")
    assert_carried_by("verbs", exchange([server, client], MIB))


def test_a_program_built_with_its_header_gets_the_same_answers(local, old, new):
    program = local.scratch() / "query"
    local.run(["cc", "-I", old.include, "-o", program, Path(__file__).with_name("query.c")])
    before, now = (local.run([program], shunt_env(release.library, after=0)).stdout
                   for release in (old, new))
    assert before.startswith("shm shm 10 200 0 30 1 ''\n")
    assert now.splitlines()[:2] == before.splitlines()[:2]
    assert now.split()[-1] == before.split()[-1] == "'option'"
