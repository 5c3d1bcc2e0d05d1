"""No byte of a program goes through a link before known bytes have, in every form of write."""

import pytest

from endpoints import (KIB, MIB, assert_carried_by, connect, exchange, finish, observe, on,
                       with_fault)


def connect_with_fault(site, fault):
    """On the model both ends have it, and in the guests only the client."""
    if site.server_host.model:
        site.server_host.model.set_fault(fault)
        return site.connected()
    return connect(site.server(), site.client(env=with_fault(fault)))


def warnings(end):
    return end.process.output().count("has garbled")


def exchange_every_form(ends):
    for size in (1, 20, 90, 250, 5000):
        exchange(ends, size)
    return exchange(ends, 3 * MIB + 1)


@pytest.mark.parametrize("fault", ["inline", "parts"])
@on("mlx5", "roce")
def test_a_form_that_is_garbled_gives_way_to_a_plainer_one(site, fault):
    ends = server, client = connect_with_fault(site, fault)
    another = site.server()
    client.connect(another)
    for end in (*ends, another):
        end.until_on("verbs")
    assert_carried_by("verbs", exchange_every_form([server, client, another]))
    assert warnings(client) == 1
    finish(server, client, another)


@pytest.mark.parametrize("fault", ["large", "immediate"])
@on("mlx5", "mana", "roce")
def test_plain_writes_that_are_garbled_mean_tcp_with_one_warning(site, fault):
    ends = connect_with_fault(site, fault)
    for end in ends:
        end.until_all(lambda c: c.reason == "garbled", "the reason", 30)
    assert_carried_by("tcp", exchange_every_form(ends))
    assert [(warnings(end), end.counters().links_made) for end in ends] == [(1, 0)] * 2
    finish(*ends)


@on("rsocket")
def test_an_rsocket_that_garbles_means_tcp(site):
    ends = server, _ = connect_with_fault(site, "parts")
    server.until_all(lambda c: c.reason == "garbled", "the reason", 30)
    assert_carried_by("tcp", exchange(ends, 512 * KIB))


@on("mlx5")
def test_a_device_that_refuses_to_bind_a_window_does_without(site):
    ends = connect_with_fault(site, "bind")
    for end in ends:
        end.send(1 << 62)
    for end in ends:
        end.until_all(lambda c: c.received_fast > 4 * MIB, "bytes on verbs")
    finish(*ends)


@on("mana", "bnxt_re47", "hns", "qedr")
def test_a_provider_that_is_not_known_to_be_right_gets_only_plain_writes(site):
    ends = site.upgraded()
    assert_carried_by("verbs", exchange_every_form(ends))
    assert site.server_host.model.counters().inline_requests == 0
    assert [warnings(end) for end in ends] == [0, 0]


@on("mlx5", "irdma")
def test_a_stream_is_exact_although_acknowledgements_are_lost(site):
    ends = site.upgraded(2, ack_timeout_ms=4, retries=7)
    model = site.server_host.model
    model.set(lost_percent=10, late_percent=30)
    for _ in range(10):
        # The next acknowledgement covers a lost one, so only a pause has a write sent again.
        before = model.counters().retransmissions
        observe(lambda: exchange_every_form(ends),
                lambda _: model.counters().retransmissions > before, "a write to be sent again", 30)
    assert_carried_by("verbs", exchange_every_form(ends))
    finish(*ends)
