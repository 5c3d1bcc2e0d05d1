"""Memory goes where the traffic is, and costs what `shunt doctor` and docs/sizing.md say."""

import json
import re
import resource
import time

import pytest

from endpoints import (FOR_EVER, KIB, MIB, assert_carried_by, connect, exchange, finish, observe,
                       on, with_fault)
from faults import SlowHandshake
from harness import BUILD, ROOT, SECRET

NOBODY = 65534
QUIET = 20 * KIB
UNITS = {"B": 1, "KiB": KIB, "MiB": MIB}


def limit_locking(endpoint, size):
    """The soft limit alone, so that it can be raised again."""
    endpoint.host.run(["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
                       "prlimit", "--pid", endpoint.pid, f"--memlock={size}:"])


def confined(endpoint, size):
    """Root is exempt from the limit."""
    endpoint.ask("limit", resource.RLIMIT_MEMLOCK, size)
    endpoint.ask("become", NOBODY)
    return endpoint


def locked(endpoint):
    """By the count of the kernel, or of the model that stands for it."""
    if endpoint.host.model:
        return endpoint.host.model.counters(endpoint.pid).pinned_bytes
    status = endpoint.host.read(f"/proc/{endpoint.pid}/status")
    return int(re.search(r"VmPin:\s*(\d+)", status)[1]) * KIB


def await_slabs(endpoint, size):
    observe(lambda: endpoint.counters().pool_bytes, size.__eq__, f"{size} bytes of slabs", 20)


def clients_of(site, server, count):
    clients = [site.client() for _ in range(count)]
    for client in clients:
        client.connect(server)
    for client in clients:
        client.until_on(site.path)
    return clients


def await_windows(endpoint, condition, what):
    return observe(lambda: endpoint.counters().window_bytes, condition, what, 30)


def await_progress(endpoint, size):
    """Every connection that is receiving gets `size` more bytes, none of them on TCP."""
    before = endpoint.connections()
    after = endpoint.until(lambda found: all(now.received >= then.received + size
                                             for then, now in zip(before, found) if then.received),
                           f"{size} more bytes")
    assert [c.kernel_received for c in after] == [c.kernel_received for c in before]


def await_no_rise(count, what):
    """For longer than any of Shunt's timers."""
    def rise():
        before = count()
        time.sleep(1.1)
        return count() - before

    observe(rise, lambda risen: risen == 0, f"{what} to stop", 20)


def wakings(endpoint):
    threads = endpoint.host.run(["sh", "-c", f"cat /proc/{endpoint.pid}/task/*/status"]).stdout
    counts = re.findall(r"^Name:\s+shunt.*?^voluntary_ctxt_switches:\s+(\d+)", threads, re.M | re.S)
    assert len(counts) >= 2
    return sum(map(int, counts))


def registrations(end):
    return end.counters().registrations


@on("irdma", "roce")
def test_without_windows_a_peer_that_sends_little_pins_20_kib_before_and_after_a_burst(site):
    ends = site.upgraded()
    for _ in range(20):  # past the end of a chunk
        exchange(ends, 1000)
    assert [(end.counters().pinned_bytes, registrations(end)) for end in ends] == [(QUIET, 2)] * 2

    assert_carried_by("verbs", exchange(ends, 4 * MIB))
    for end in ends:
        assert registrations(end) <= 2 + 10  # doubling both would take 15
        observe(end.counters, lambda c: c.pinned_bytes == QUIET, "the slabs to go", 20)
    assert_carried_by("verbs", exchange(ends, 1000))


@on("verbs", "roce")
def test_a_new_process_fetches_from_a_running_one_for_three_registrations(site, report):
    """Soft-RoCE has to pass for a ConnectX, for Shunt to use its memory windows."""
    posing = {} if site.server_host.model else {"env": with_fault("vendor")}
    server, earlier = site.upgraded(**posing)
    server.send(4 * MIB)
    earlier.until_all(lambda c: c.received == 4 * MIB, "the first fetch")
    earlier.process.kill()
    server.until_all(lambda c: c.state != "open", "its ending")
    server.ask("close")
    await_slabs(server, 0)
    await_no_rise(lambda: registrations(server), "the registrations")
    before = registrations(server)

    ends = connect(server, site.client(**posing))
    for end in ends:
        end.until_on("verbs")
    server.send(8 * MIB)
    assert_carried_by("verbs", ends[1].until_all(lambda c: c.received == 8 * MIB, "the fetch"))
    assert registrations(server) == before
    assert registrations(ends[1]) <= 3
    report(f"{registrations(ends[1])} registrations, none at the running end")


@on("irdma")
def test_a_send_is_taken_whole_before_its_slab_is_registered_and_a_hand_back_replays_it(site):
    receiver, sender = site.upgraded()
    site.server_host.model.set(control_us=30_000_000)
    receiver.hold()
    sender.send(200 * KIB)
    sender.until_all(lambda c: c.sent == 200 * KIB, "the send", 10)
    assert sender.counters().pinned_bytes == QUIET
    sender.ask("finish")
    observe(sender.counters, lambda c: c.replayed_bytes > QUIET, "the replay", 10)
    receiver.hold(False)
    receiver.until_all(lambda c: (c.state, c.received) == ("EOF", 200 * KIB), "every byte", 10)


@on("mlx5", "irdma")
def test_memory_stays_with_its_link_while_a_write_may_be_sent_again(site):
    """The model aborts a program whose buffer is gone by then, or is another peer's."""
    model = site.server_host.model
    server = site.server(ack_timeout_ms=1000, retries=7)
    first, second = clients_of(site, server, 2)
    server.until_on("verbs")
    server.send(MIB)
    first.until_all(lambda c: c.received == MIB, "a first burst")
    model.set(lost_percent=100)
    server.send(512 * KIB)
    first.until_all(lambda c: c.received == MIB + 512 * KIB, "a second")
    server.send(256 * KIB)
    await_slabs(server, 0)  # since both links fail
    assert model.counters().retransmissions > 0
    model.set(lost_percent=0)
    for client in (first, second):
        client.until_all(lambda c: c.received == MIB + 768 * KIB, "every byte")


@pytest.mark.parametrize("cap, reason", [("memlock", "memlock"), ("pool_max", "pool-full")])
@on("mlx5", "irdma")
def test_busy_peers_keep_within_a_limit_and_then_leave_the_threads_idle(site, cap, reason):
    """The first take all that is lent freely, the next a little, and the last return to TCP."""
    server = confined(site.server(), 2 * MIB) if cap == "memlock" else site.server(pool_max="2M")
    clients = clients_of(site, server, 12)
    for client in clients[:2]:
        client.send(FOR_EVER)
    await_windows(server, lambda size: size >= MIB // 2, "two large windows")
    for client in clients[2:]:
        client.send(FOR_EVER)
    server.until(lambda found: any(c.reason == reason for c in found), "a hand-back", 30)
    assert_carried_by("verbs", server.connections()[:2])
    assert server.counters().pinned_bytes <= 2 * MIB

    for client in clients:
        client.send(0)
    await_no_rise(lambda: wakings(server), "the wakings of Shunt's threads")
    assert server.counters().pool_bytes <= 12 * QUIET


@on("verbs")
def test_an_idle_link_outlasts_a_pause_between_two_stages_of_a_job(site):
    ends = server, client = site.upgraded()
    before = [end.rdma_objects("qp") for end in ends]
    finish(*ends)
    for end in ends:
        end.ask("close")
    time.sleep(14)
    for end in connect(server, client):
        end.until_on("verbs")
    assert [end.rdma_objects("qp") for end in ends] == before


@pytest.mark.slow
@on("verbs")
def test_an_idle_link_and_the_arena_go_after_minutes(site):
    ends = site.upgraded()
    finish(*ends)
    for end in ends:
        end.ask("close")
    observe(site.server_host.model.counters, lambda c: c.queue_pairs + c.pinned_bytes == 0,
            "the device to be released", 420)


@on("verbs")
def test_a_sender_is_not_far_ahead_of_a_ring_that_cannot_grow(site):
    """An exit could not deliver more than the ring and TCP's buffers take."""
    receiver, sender = connect(site.server(pool_max="400K"), site.client())
    sender.until_on("verbs")
    sender.send(FOR_EVER)
    receiver.until_all(lambda c: c.received > 64 * MIB, "a stream")
    observe(lambda: (receiver.counters().window_bytes - 16 * KIB, sender.counters().window_bytes),
            lambda sizes: 64 * KIB <= sizes[0] < sizes[1] <= sizes[0] + 132 * KIB < MIB,
            "a backlog of the ring and 128 KiB", 20)
    await_progress(receiver, 8 * MIB)


@pytest.mark.parametrize("short", ["receiver", "sender"])
@on("irdma", "verbs", "roce")
def test_bulk_traffic_with_no_useful_window_goes_to_tcp_and_comes_back(site, short):
    ends = receiver, sender = site.server(), site.client()
    limited = receiver if short == "receiver" else sender
    limited.ask("become", NOBODY)
    limit_locking(limited, 256 * KIB)  # so that little is registered ahead
    for end in connect(*ends):
        end.until_on("verbs")
    limit_locking(limited, locked(limited) + 8 * KIB)
    assert_carried_by("verbs", exchange(ends, 1000))

    sender.send(FOR_EVER)
    limited.until_all(lambda c: (c.path, c.reason) == ("tcp", "memlock"), "a hand-back", 20)
    [slow] = receiver.until_all(lambda c: c.kernel_received > MIB, "bytes on TCP")

    limit_locking(limited, 8 * MIB)
    await_windows(limited, lambda size: size >= MIB, "a full window")
    receiver.until_all(lambda c: c.received_fast > slow.received_fast + MIB, "the next upgrade")
    await_progress(receiver, 4 * MIB)


def ahead_of_a_stopped_reader(receiver, sender):
    receiver.hold()
    observe(lambda: sender.counters().window_bytes, lambda size: size > MIB, "a full backlog", 20)
    [held] = sender.until_all(lambda c: c.blocked, "back-pressure")
    return held.sent - receiver.connections()[0].received


@on("verbs")
def test_a_slow_reader_makes_no_window_grow(site):
    receiver, sender = site.upgraded()
    sender.send(FOR_EVER)
    for _ in range(10):
        assert ahead_of_a_stopped_reader(receiver, sender) <= MIB + 16 * KIB
        receiver.hold(False)
        await_progress(receiver, 2 * MIB)
    # A reader's counters show a new ring only at the next sweep.
    window = observe(lambda: receiver.counters().window_bytes, lambda size: size > MIB,
                     "a full ring", 20)
    assert window == MIB + 16 * KIB


@on("verbs", "roce")
def test_a_long_path_gets_a_window_of_4_mib_that_an_exit_still_delivers(site):
    """Only the round trip that the kernel has measured is long: RDMA itself is not delayed."""
    ends = receiver, sender = site.server(), site.client()
    delay = site.inject(SlowHandshake(sender.host, receiver.host))
    connect(*ends)
    delay.end()
    for end in ends:
        end.until_on("verbs")
    sender.send(FOR_EVER)
    for end in ends:
        await_windows(end, lambda size: size >= 4 * MIB - 16 * KIB, "the largest window")
    await_progress(receiver, 16 * MIB)

    assert ahead_of_a_stopped_reader(receiver, sender) > 2 * MIB
    sender.send(0)
    [held] = sender.connections()
    sender.order("exit")
    sender.process.wait()
    receiver.hold(False)
    [ended] = receiver.until_all(lambda c: c.state != "open", "the end of the stream")
    assert (ended.state, ended.received) == ("EOF", held.sent)


def doctor(host, *launcher):
    report = host.run([*launcher, BUILD / "shunt", "doctor", "--json"],
                      {"SHUNT_SECRET": SECRET, "SHUNT_TRANSPORTS": "verbs"}, check=False)
    return {each["check"]: each for each in json.loads(report.stdout)["findings"]}


def sizes_in(text):
    return [round(float(number) * UNITS[unit])
            for number, unit in re.findall(r"([\d.]+) (B|KiB|MiB)\b", text)]


@on("mlx5", "irdma", "bnxt_re", "hns", "qedr", "roce")
def test_the_formula_gives_the_locked_memory(site, report):
    adapter = f"`{site.server_host.model.profile}`" if site.server_host.model else "Soft-RoCE"
    page = (ROOT / "docs/sizing.md").read_text()
    costs = sizes_in(doctor(site.server_host)["memory"]["detail"])
    assert costs == sizes_in(re.search(rf"^\| {adapter} \|.*", page, re.M)[0] +
                             re.search(r"^locked .*", page, re.M)[0])
    server = site.server()
    clients = []
    figures = []

    def locked_for_use():
        """Without what an arena has to spare."""
        counters = server.counters()
        return locked(server) - counters.pinned_bytes + counters.pool_bytes

    def check(connections, busy):
        formula = sum(cost * count for cost, count
                      in zip(costs, (1, len(clients), connections, busy)))
        least = formula - len(clients) * costs[1] * 3 // 4
        seen = observe(locked_for_use, lambda size: least <= size <= formula,
                       f"at most {formula} bytes, and at least {least}", 20)
        figures.append(f"{seen // KIB} of {formula // KIB} KiB")

    clients += clients_of(site, server, 1)
    check(1, 0)
    clients += clients_of(site, server, 8 if site.server_host.model else 2)
    check(len(clients), 0)
    clients[0].connect(server, 6)
    server.until_open(len(clients) + 6)
    server.until_on("verbs")
    check(len(clients) + 7, 0)
    server.hold()
    clients[1].send(2 * MIB)
    check(len(clients) + 7, 1)
    server.send(MIB)
    server.until_all(lambda c: c.sent == MIB, "the sends")
    server.hold(False)
    check(len(clients) + 7, 0)
    report(", ".join(figures))


@on("mlx5")
def test_as_many_peers_fit_as_the_doctor_says(site):
    limit = 1536 * KIB
    found = doctor(site.server_host, "prlimit", f"--memlock={limit}", "setpriv",
                   "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock")["memlock"]
    peers = int(re.search(r"holds (\d+) quiet peers", found["detail"])[1])
    server = confined(site.server(), limit)
    clients_of(site, server, peers)
    assert locked(server) > 0.9 * limit
