"""The device model answers as a real device does, has its profiles' quirks, and is strict."""

import os
import re

import pytest

from harness import BUILD, PROFILES, Model, Unavailable

KIB = 1 << 10
PROBE = BUILD / "tests/model/verbs-probe"
DEVICE_FATAL, PORT_ACTIVE, PORT_ERR, GID_CHANGE = 8, 9, 10, 18

USES = ["connecting", "gid_table", "a_write_is_retried_until_the_peer_is_ready_to_receive",
        "the_peer_expects_another_address", "an_address_that_nobody_has", "an_empty_source_gid",
        "stopping", "peer_destroyed", "reopening_after_fork", "after_dropping_privileges",
        "write_with_immediate", "inline_write", "empty_write_needs_no_key",
        "unsignalled_writes_land_in_order", "message", "notification", "shared_queues",
        "a_write_waits_for_a_shared_receive", "a_stopped_pair_leaves_the_shared_receives",
        "few_shared_receives_raise_one_event",
        "destroying_a_pair_leaves_the_completions_of_others", "resizing", "resizing_beside_a_poll",
        "write_through_a_window"]

# Each misuse, with the model's complaint. A device answers these with an error.
REFUSED = {
    "wrong_remote_key": "a wrong remote key or bound",
    "key_of_another_domain": "a wrong remote key or bound",
    "key_without_the_right": "a wrong remote key or bound",
    "deregistered_key": "a wrong remote key or bound",
    "past_the_remote_bound": "a wrong remote key or bound",
    "window_that_has_gone": "a wrong remote key or bound",
    "window_of_another_pair_in_the_domain": "a wrong remote key or bound",
    "wrong_local_key": "a wrong local key or bound",
    "past_the_local_bound": "a wrong local key or bound",
    "no_receive": "the peer has no receive posted",
    "too_many_parts": "ibv_post_send: too many parts",
    "too_much_inline": "ibv_post_send: 61 bytes inline, where 60 were granted",
    "receive_queue_overrun": "ibv_post_recv: the receive queue is overrun",
    "domain_in_use": "ibv_dealloc_pd: still in use",
    "completion_queue_in_use": "ibv_destroy_cq: still in use",
    "completion_channel_in_use": "ibv_destroy_comp_channel: still in use",
    "remote_write_without_local_write": "ibv_reg_mr: remote write without local write",
    "connecting_twice": "ibv_modify_qp: the states are out of order",
    "attribute_missing": "ibv_modify_qp: an attribute is missing",
    "attribute_too_early": "ibv_modify_qp: an attribute does not belong",
    "no_such_port": "ibv_modify_qp: no such port",
    "no_global_route": "ibv_modify_qp: RoCE needs a global route",
    "gids_of_two_families": "ibv_modify_qp: the GIDs are of different families",
    "timeout_out_of_range": "ibv_modify_qp: a value is out of range",
    "another_sequence_number": "the peer expects another sequence number",
    "writes_not_allowed": "the peer's queue pair allows no writes",
    "another_mtu": "the peer has another path MTU",
    "key_of_a_pair_that_shares_the_queue": "a wrong remote key or bound",
    "shared_queue_overrun": "ibv_post_srq_recv: the receive queue is overrun",
    "shared_queue_in_use": "ibv_destroy_srq: still in use",
}
UNDEFINED = {
    "send_before_connecting": "ibv_post_send: not yet connected",
    "past_the_windows_bound": "a wrong remote key or bound",  # an adapter would refuse it
    "send_queue_overrun": "ibv_post_send: the send queue is overrun",
    "completion_queue_overrun": "a completion queue is overrun",
    "buffer_changed": "a buffer changed before its completion",
    "unmapped_while_registered": "registered memory was unmapped",
    "completion_event_unacknowledged": "ibv_destroy_cq: an event is unacknowledged",
    "async_event_unacknowledged": "ibv_destroy_qp: an event is unacknowledged",
    "mtu_above_the_ports": "ibv_modify_qp: the port does not carry that MTU",
    "receive_before_initialising": "ibv_post_recv: not yet initialised",
    "own_receive_beside_a_shared_queue": "ibv_post_recv: its receives are shared",
    "use_after_fork": "ibv_post_send: use after fork",
}


def probe(host, *cases):
    """The lines that each case printed."""
    result = host.run([PROBE, host.rdma_address, *cases])
    print(result.stderr)
    sections = re.findall(r"^== (\w+)\n(.*?)(?=^== |\Z)", result.stdout, re.M | re.S)
    return {name: lines.splitlines() for name, lines in sections}


@pytest.fixture(scope="module")
def on_a_device(lab):
    return probe(lab[0], *USES, *REFUSED)


@pytest.fixture(scope="module")
def on_the_model():
    with Model(strict=False) as model:
        return probe(model[0], *USES, *REFUSED)


@pytest.mark.parametrize("case", [*USES, *REFUSED])
def test_agrees_with_a_real_device(on_the_model, on_a_device, case):
    if case == "after_dropping_privileges" and os.geteuid() != 0:
        raise Unavailable("only root can become another user")
    assert on_a_device[case] and "gave up" not in on_a_device[case]
    assert on_the_model[case] == on_a_device[case]


def test_soft_roce_lets_a_write_pass_a_windows_bound(lab):
    """That is why Shunt uses no windows there."""
    [lines] = probe(lab[0], "past_the_windows_bound").values()
    assert "active: request 1, status 0, opcode 1" in lines


def watching_events(host):
    watcher = host.start([PROBE, host.rdma_address, "events"])
    watcher.wait_for_output("at first: EAGAIN")
    return watcher


def test_a_real_device_tells_of_a_new_address_with_the_same_event(lab):
    host, address = lab[0], "203.0.113.9/32"
    [interface] = re.findall(r"^\d+: (\S+)", host.run(
        ["ip", "-oneline", "address", "show", "to", host.rdma_address]).stdout, re.M)
    with watching_events(host) as watcher:
        host.run(["ip", "address", "add", address, "dev", interface])
        try:
            watcher.wait_for_output(f"event {GID_CHANGE}, port 1")
        finally:
            host.run(["ip", "address", "del", address, "dev", interface])


def test_changes_to_a_device_arrive_as_events_in_order(model):
    [device] = model.devices[model[0]]
    first, second = device.ports[0], device.add_port([])
    with watching_events(model[0]) as watcher:
        first.down()
        first.move_address(model[0].address, second)
        first.up()
        model.devices[model[1]][0].ports[0].down()
        device.remove()
        watcher.wait_for_output(f"event {DEVICE_FATAL},")
        seen = re.findall(r"event (\d+), port (\d+)", watcher.output())
    assert [(int(kind), int(port)) for kind, port in seen] == [
        (PORT_ERR, 1), *[(GID_CHANGE, 1)] * 2, *[(GID_CHANGE, 2)] * 2, (PORT_ACTIVE, 1),
        (DEVICE_FATAL, 0)]


def test_a_path_is_visible_and_fails_when_its_address_moves(model):
    [device] = model.devices[model[0]]
    address, spare = model[0].address, device.add_port([])
    with model[0].start([PROBE, address, "writing_until_it_fails"]) as writer:
        writer.wait_for_output("connected")
        assert [(pair.state, pair.device, pair.port, pair.source, pair.gid_type, pair.mtu,
                 pair.traffic_class, pair.service_level, pair.timeout, pair.retries)
                for pair in model.queue_pairs()] == [
                    ("RTS", "mlx5_0", 1, address, "RoCE v2", 1024, 104, 3, 14, 3)] * 2
        device.ports[0].move_address(address, spare)
        assert writer.wait().stdout.endswith("status 12\n")
    probe(model[0], "write_with_immediate")
    assert spare.bytes_sent() == 12


def test_infiniband_goes_by_lid(model):
    model.devices[model[0]][0].add_port([], infiniband=True)
    assert probe(model[0], "by_lid")["by_lid"] == [
        "active: request 1, status 0, opcode 1", "bytes: abcd..",
        "active: request 2, status 12", "bytes: ......"]


@pytest.mark.parametrize("case, peers, pairs", [
    ("a_thousand_to_one", 1000, 2000), ("sixty_four_all_to_all", 63, 4032)])
def test_carries_a_crowd(model, case, peers, pairs):
    if os.geteuid() != 0:
        raise Unavailable("only root can lock this much memory")
    model.set(control_us=1)
    assert probe(model[0], case)[case] == [f"{peers} peers took 0 descriptors"]
    counters = model.counters()
    assert (counters.queue_pairs_made, counters.completions) == (pairs, 2 * pairs)


@pytest.fixture(scope="module")
def strict():
    with Model() as model:
        yield model


@pytest.mark.parametrize("case", [*REFUSED, *UNDEFINED])
def test_aborts_on(strict, case):
    strict.set(late_percent=100 if case == "buffer_changed" else 0, late_us=2_000_000)
    assert probe(strict[0], case)[case][-1:] == ["ABRT"]
    assert strict.take_violations() == [{**REFUSED, **UNDEFINED}[case]]


def test_a_violation_fails_the_test_even_if_nobody_watches_the_program():
    with pytest.raises(AssertionError, match="use after fork"), Model() as model:
        probe(model[0], "use_after_fork")


@pytest.mark.parametrize("model, size, arrived", [
    ("mlx5", 12, "abcdeklmnopq...."), ("irdma", 5, "abcde..........."),
    ("bnxt_re", 12, "abcde0000000...."), ("hns", 12, "abcdeklmnopq....")], indirect=["model"])
def test_an_inline_write_of_two_parts_is_copied_as_by_the_provider(model, size, arrived):
    completion, seen, _ = probe(model[0], "inline_write")["inline_write"]
    assert (f" {size} bytes" in completion, seen) == (True, f"bytes: {arrived}")


@pytest.mark.parametrize("model, size, arrived", [
    ("mlx5", 12, "abcdeklmnopq...."), ("mana", 10, "abcdeabcde......")], indirect=["model"])
def test_mana_sends_the_first_part_of_a_write_for_each(model, size, arrived):
    completion, seen, _ = probe(model[0], "write_with_immediate")["write_with_immediate"]
    assert (f" {size} bytes" in completion, seen) == (True, f"bytes: {arrived}")


def test_a_lost_acknowledgement_has_the_write_sent_again_but_placed_once(model):
    model.set(lost_percent=10)
    probe(model[0], "many_writes")
    counters = model.counters()
    assert counters.retransmissions > 0
    assert (counters.completions, counters.bytes_sent) == (200, 2000)


@pytest.mark.parametrize("model", PROFILES, indirect=True)
def test_arming_again_waits_for_a_poll_only_on_bnxt_re(model):
    second = "not notified" if model.profile == "bnxt_re" else "notified"
    assert probe(model[0], "arming_without_a_poll")["arming_without_a_poll"] == [
        "the first time: notified", f"the second time: {second}"]


@pytest.mark.parametrize("model, outcome", [
    ("mlx5", "inline: 316"), ("irdma", "gave up"), ("bnxt_re", "gave up"), ("hns", "inline: 32")],
    indirect=["model"])
def test_a_request_for_256_inline_bytes_is_raised_refused_or_cut(model, outcome):
    assert probe(model[0], "large_queues")["large_queues"] == [outcome]


@pytest.mark.parametrize("model, resizing, sharing, kib", [
    ("mlx5", "done", "offered: done", 64 + 32),
    ("irdma", "done", "not offered: EOPNOTSUPP", 8 + 68),
    ("bnxt_re", "EOPNOTSUPP", "offered: done", 4 + 64),
    ("hns", "EOPNOTSUPP", "offered: done", 4 + 20)], indirect=["model"])
def test_resizing_and_sharing_are_as_the_provider_has_them(model, resizing, sharing, kib):
    assert probe(model[0], "large_shared_queues")["large_shared_queues"] == [
        f"resizing: {resizing}", sharing]
    assert model.counters().peak_pinned_bytes == kib * KIB


@pytest.mark.parametrize("model, free", [("mlx5", 5), ("hns", 5), ("bnxt_re", 3)],
                         indirect=["model"])
def test_a_destroyed_pairs_completions_vanish_and_bnxt_re_loses_their_slots(model, free):
    case = "unpolled_completions_of_a_destroyed_pair"
    model.set(strict=False)
    assert probe(model[0], case)[case] == [f"0 come, and {free} of 5 slots are free"]


def test_a_write_that_waits_for_a_receive_is_counted(model):
    probe(model[0], "a_write_waits_for_a_shared_receive")
    counters = model.counters()
    assert counters.rnr_events == counters.rnr_waits > 7


def test_queues_count_as_locked_memory(model):
    probe(model[0], "large_queues")
    counters = model.counters()
    sends, receives, completions, buffer = 256 * KIB, 4 * KIB, 64 * KIB, 8 * KIB
    assert counters.peak_pinned_bytes == sends + receives + completions + buffer
    assert counters.registrations == 1


def test_a_host_sees_its_own_devices_with_their_ports_and_speeds(model):
    second = model.add_device(model[0], "hns")
    second.add_port(["198.51.100.1"], gigabits=25)
    second.add_port(["203.0.113.1"], gigabits=200, mtu=4096, infiniband=True).down()
    first = "mlx5_0 port 1: active, width 2, speed 32, MTU 1024, Ethernet"
    assert probe(model[0], "ports")["ports"] == [
        first, "hns_1 port 1: active, width 1, speed 32, MTU 1024, Ethernet",
        "hns_1 port 2: down, width 2, speed 64, MTU 4096, InfiniBand"]
    assert probe(model[1], "ports")["ports"] == [first]


def test_work_is_counted_and_the_seed_decides_which_writes_are_late():
    def late_writes(seed):
        with Model(seed=seed, late_percent=50) as model:
            probe(model[0], "many_writes")
            counters = model.counters()
            assert (counters.work_requests, counters.doorbells, counters.completions) == (200,) * 3
            assert counters.polls >= 200
            assert counters.bytes_sent == model.devices[model[0]][0].ports[0].bytes_sent() == 2000
            assert set(counters.control_calls) == {"verbs-probe"}
            return counters.late_writes

    assert 0 < late_writes(1) == late_writes(1) != late_writes(2)
