"""The library's own state machine, under seeded schedules and all schedules of a few bytes."""

import re
import subprocess

import pytest

from harness import BUILD, ROOT

SIMULATION = BUILD / "tests/simulation/simulation"
MACHINE = ROOT / "src/connection"
SCHEDULES = 100_000
BATCH = 10_000

# In a file of the machine: the right code, and a plausible mistake.
PLANTED_BUGS = {
    "replay-starts-a-byte-late": (
        "send.c", "replayed = taken_by_peer(c);", "replayed = taken_by_peer(c) + 1;"),
    "death-in-a-replay-ends-cleanly": (
        "send.c", "(step->event->type == EVENT_REPLAYED && step->event->error)", "false"),
    "a-successor-gets-a-replay-that-was-cut-short": (
        "receive.c", "else if (awaits_replay(step))", "else if (false)"),
    "a-precaution-is-reported-as-a-reset": (
        "peer_loss.c", "view->peer_mark & MARK_RESETS && switched", "false"),
    "a-switch-hides-a-replay-that-poll-has-seen": ("upgrade.c", "if (reach && (", "if (false && ("),
    "death-after-a-tentative-offer-ends-cleanly": (
        "send.c", "return c->send.tentative || ", "return "),
    "death-with-bytes-in-flight-ends-cleanly": ("send.c", " || c->activity.is_active;", ";"),
    "a-quiet-death-resets": (
        "send.c", " || c->activity.is_active;", " || !step->view->outlives_sender;"),
    "close-returns-before-its-bytes-land": (
        "close.c", "return !c->send.resets_on_close && ", "return "),
    "a-reader-leaves-a-stopping-sender": (
        "departure.c", " || c->receive.sender_is_stopping", ""),
    "a-sender-misses-that-its-reader-left": (
        "departure.c", "return step->view->frames_waiting && ", "return false && "),
    "a-reader-waits-for-a-stopped-sender": (
        "departure.c", "receive_enter(step, RECEIVE_BACK);", ";"),
    "a-refill-repeats-the-replay": ("refill.c", "refill(step, UINT64_MAX,", "refill(step, 0,"),
    "a-sender-misses-a-withdrawal": ("early.c", " && !departure_mark_leaving(step)", ""),
    "an-offer-that-was-taken-is-withdrawn": (
        "early.c", "!(step->view->peer_mark & MARK_RESETS) &&", ""),
    "a-withdrawn-offer-costs-a-pause": ("discovery.c", " && !c->send.tentative;", ";"),
    "a-strangers-lane-is-believed": (
        "step.c", "!connection_has_lane(c) || is_unanswered(c)", "!connection_has_lane(c)"),
    "bytes-read-past-the-switch-repeat": (
        "upgrade.c", "max_u64(c->receive.tcp_bytes, tcp_bytes) - tcp_bytes", "0"),
    "a-half-close-hands-back-both-directions": (
        "shutdown.c", "hand_back(step, directions,", "hand_back(step, BOTH_DIRECTIONS,"),
    "fin-overtakes-the-replay": (
        "shutdown.c", "c->send.state == SEND_BACK &&\n        (pending", "(pending"),
    "a-reset-overtakes-the-reply": (
        "reset.c", "if (!complete && !view->trouble", "if (false && !view->trouble"),
    "close-ignores-a-replay-on-its-way": (
        "departure.c", "view->peer_mark & ~MARK_RESETS || ", ""),
    "exit-leaves-duplicates-to-draw-a-reset": (
        "close.c", "(!view->shared && !expects_duplicates(c, view))", "!view->shared"),
    "a-time-out-waits-for-a-frame": (
        "peer_loss.c", "emit(step, ACTION_TAKE_ERROR, 0);", ";"),
    "a-cut-is-taken-for-a-death": (
        "peer_loss.c", "(!hand_back_has_unexplained_event(step) && !is_leaving(c))", "false"),
    "a-death-that-cuts-the-control-channel-resets": (
        "peer_loss.c", "(window_has_whole_stream(c) && !step->view->timed_out)", "false"),
    "a-closed-socket-keeps-searching": (
        "discovery.c", "c->close.state == CLOSE_CLOSED || connection_is_reset(c)",
        "connection_is_reset(c)"),
}

# Each of these shows about once in 100,000 schedules.
RARE_BUGS = {"a-reader-leaves-a-stopping-sender", "a-sender-misses-that-its-reader-left"}


def simulate(program, *arguments):
    return subprocess.run(["nice", program, *arguments], capture_output=True, text=True,
                          timeout=3000)


def coverage(output):
    return {what: int(times) for times, what in re.findall(r"(\d+) with (.*)", output)}


@pytest.mark.parametrize("count", [SCHEDULES, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_every_schedule_is_exact_or_loud(count):
    result = simulate(SIMULATION, f"1-{count}")
    assert result.stdout.endswith(f"{count} schedules, 0 failed\n"), result.stdout
    reached = coverage(result.stdout)
    assert reached and min(reached.values()) >= count // 1000, reached


@pytest.mark.parametrize("transport", ["shm", "rdma"])
@pytest.mark.parametrize("scenario, stage", [
    ("connected 0 0 0", "an upgrade after a half close"),
    ("upgraded 1 0 0", "a replay"),
    ("upgraded 0 0 1", "a kill"),
    pytest.param("connected 1 0 0", "a replay", marks=pytest.mark.slow),
    pytest.param("upgraded 1 1 0", "a replay", marks=pytest.mark.slow),
])
def test_all_schedules_of_a_small_scenario_are_exact_or_loud(transport, scenario, stage, report):
    result = simulate(SIMULATION, transport, *scenario.split())
    assert result.stdout.endswith(" states, 0 failed\n"), result.stdout[-8000:]
    assert coverage(result.stdout)[stage] > 0
    report(result.stdout.splitlines()[-1])


@pytest.mark.slow
def test_all_schedules_with_an_outage_or_a_cut_are_exact_or_loud(report):
    result = simulate(SIMULATION, "outage", "upgraded", "0", "0", "1")
    assert result.stdout.endswith(" states, 0 failed\n"), result.stdout[-8000:]
    assert coverage(result.stdout)["a time-out while receiving fast"] > 0
    report(result.stdout.splitlines()[-1])


def test_a_seed_replays_the_same_way():
    trace = simulate(SIMULATION, "7").stdout
    assert trace == simulate(SIMULATION, "7").stdout != simulate(SIMULATION, "8").stdout


def compile_object(source, folder):
    target = folder / f"{source.parent.name}-{source.stem}.o"
    subprocess.run(["cc", "-O1", "-D_GNU_SOURCE", f"-I{ROOT}/src", f"-I{ROOT}/include", "-c",
                    source, "-o", target], check=True)
    return target


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    return {source: compile_object(source, folder)
            for source in [*(ROOT / "tests/simulation").glob("*.c"), *MACHINE.glob("*.c")]}


@pytest.mark.parametrize("bug", PLANTED_BUGS)
def test_a_planted_bug_is_caught(objects, tmp_path, bug, report):
    """The schedules are those that the real code has to pass, in CI or with --slow."""
    name, right, wrong = PLANTED_BUGS[bug]
    source = (MACHINE / name).read_text()
    assert source.count(right) == 1
    (tmp_path / name).write_text(source.replace(right, wrong))
    parts = objects | {MACHINE / name: compile_object(tmp_path / name, tmp_path)}
    subprocess.run(["cc", *parts.values(), "-o", tmp_path / "simulation"], check=True)

    for last in range(BATCH, (3 if bug in RARE_BUGS else 1) * SCHEDULES + 1, BATCH):
        result = simulate(tmp_path / "simulation", f"{last - BATCH + 1}-{last}")
        if failed := int(re.search(r" schedules, (\d+) failed", result.stdout)[1]):
            break
    report(f"{failed} of {last:,} schedules fail")
    assert failed > 0 and result.returncode == 1
