"""Programs that wait, read or write where Shunt cannot see it. habits.c checks every byte."""

from harness import BUILD, PYTHON, read_counters, shunt_env, wait_until

HABITS = BUILD / "tests/scenarios/habits"

# The path or the reason at each point where the program looks.
STORIES = {
    "raw-poll": "unseen-io", "raw-epoll": "unseen-io", "raw-read": "unseen-io",
    "raw-poll-of-a-set": "unseen-io", "raw-poll-after-idling": "unseen-io",
    "raw-wait-for-room": None,
    "raw-poll-beside-a-sender": None, "filter-after-clone": None,
    "read-slowly": "unread {path}", "compute": "{path}",
    "deepbind": "deepbind", "dlmopen": "deepbind", "plugin": "{path}", "rings": "{path} io-uring",
}


def test_each_habit(setup):
    """They mostly sleep, so they run side by side."""
    host = setup.server
    env = shunt_env(after=0, wait_ms=20_000, transports=setup.path, **setup.settings)
    env["HABITS_ADDRESS"] = host.address
    running = {habit: host.start([HABITS, habit, "libplugin.so"], env) for habit in STORIES}
    for habit, process in running.items():
        first, *rest = process.wait(60, check=True).stdout.split()
        assert first == setup.path, habit
        if STORIES[habit]:
            assert rest == STORIES[habit].format(path=setup.path).split(), habit


IDLE = """
import socket, time
listener = socket.create_server(("127.0.0.1", 0))
near, far = socket.create_connection(listener.getsockname()), listener.accept()[0]
for _ in range(100):
    near.send(b"x"), far.recv(1), far.send(b"x"), near.recv(1)
print("idle", flush=True)
time.sleep(600)
"""


def test_watching_an_idle_connection_wakes_nobody(local):
    folder = local.scratch()
    process = local.start([PYTHON, "-c", IDLE], shunt_env(after=0, wait_ms=5000, stats_dir=folder))
    process.wait_for_output("idle")
    assert read_counters(folder).upgrades == 2

    def sleeps():
        return local.run(["sh", "-c", f"grep ^voluntary /proc/{process.pid}/task/*/status"]).stdout

    def stays_asleep():
        before = sleeps()
        local.run(["sleep", 1.5])
        return sleeps() == before

    wait_until(stays_asleep, "the service thread to rest", 20)
