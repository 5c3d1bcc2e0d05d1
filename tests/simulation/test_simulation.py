"""Seeded schedules against the library's own stream and hand-back code."""

import re
import subprocess

import pytest

from harness import BUILD, ROOT

SIMULATION = BUILD / "tests/simulation/simulation"

# In a file of src/stream: the right code, and a plausible mistake.
PLANTED_BUGS = {
    "replay-starts-a-byte-late": (
        "hand_back.c", "stream->out.replayed = from;", "stream->out.replayed = from + 1;"),
    "death-in-a-replay-ends-cleanly": (
        "hand_back.c", "OUT_REPLAYING;\n        stream->host->tcp_guard(stream, true);",
        "OUT_REPLAYING;"),
    "bytes-read-past-the-switch-repeat": (
        "stream.c", "if (stream->tcp_read > tcp_bytes) {", "if (false) {"),
}


def simulate(program, seeds):
    return subprocess.run([program, seeds], capture_output=True, text=True, timeout=900)


@pytest.mark.parametrize("count", [10_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_every_schedule_is_exact_or_loud(count):
    result = simulate(SIMULATION, f"1-{count}")
    assert result.stdout.endswith(f"{count} schedules, 0 failed\n"), result.stdout
    reached = {what: int(times) for times, what in re.findall(r"(\d+) with (.*)", result.stdout)}
    assert reached and min(reached.values()) >= count // 200, reached


def test_a_seed_replays_the_same_way():
    trace = simulate(SIMULATION, "7").stdout
    assert trace == simulate(SIMULATION, "7").stdout != simulate(SIMULATION, "8").stdout


@pytest.mark.parametrize("bug", PLANTED_BUGS)
def test_a_planted_bug_is_caught(tmp_path, bug, report):
    name, right, wrong = PLANTED_BUGS[bug]
    source = (ROOT / "src/stream" / name).read_text()
    assert source.count(right) == 1
    (tmp_path / name).write_text(source.replace(right, wrong))
    sources = [*(ROOT / "tests/simulation").glob("*.c"), ROOT / "src/pool/backlog.c",
               *(file for file in (ROOT / "src/stream").glob("*.c") if file.name != name)]
    subprocess.run(["cc", "-D_GNU_SOURCE", f"-I{ROOT}/src", f"-I{ROOT}/include", *sources,
                    tmp_path / name, "-o", tmp_path / "simulation"], check=True)

    result = simulate(tmp_path / "simulation", "1-10000")
    failed = int(re.search(r"10000 schedules, (\d+) failed", result.stdout)[1])
    report(f"{failed} of 10,000 schedules fail")
    assert failed > 0 and result.returncode == 1
