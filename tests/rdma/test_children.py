"""Pre-fork servers: a child, and a process that has changed its user, get RDMA of their own."""

from endpoints import KIB, Child, assert_carried_by, connect, exchange, finish, on
from faults import DeletedDevice

NOBODY = 65534


def assert_accelerates(*ends):
    for end in ends:
        end.until_on("verbs")
    assert_carried_by("verbs", exchange(ends, 256 * KIB))


@on("verbs", "roce")
def test_children_forked_after_rdma_was_used_open_their_own(site):
    parent, peer = site.upgraded(transports=None)
    child = Child(parent)
    assert_accelerates(*connect(child.listen(), site.client(transports=None)))
    grandchild = Child(child)
    ends = connect(site.endpoint(site.client_host).listen(), grandchild)
    assert_accelerates(*ends)
    assert len({frozenset(each.rdma_objects("qp")) for each in (parent, child, grandchild)}) == 3
    assert_accelerates(parent, peer)
    finish(*ends)


@on("verbs")
def test_a_fork_while_devices_are_being_opened_leaves_the_child_able_to_open_them(site):
    site.server_host.model.set(control_us=100_000)
    parent, _ = site.connected()
    child = Child(parent)
    site.server_host.model.set(control_us=0)
    assert_accelerates(*connect(child.listen(), site.client()))


def test_a_child_does_not_keep_its_parents_device_from_being_deleted(guests):
    parent, _ = guests.upgraded()
    Child(parent)
    assert guests.inject(DeletedDevice(parent.host)).deletion.poll(5) == 0


def test_a_process_that_changes_its_user_keeps_its_links_and_makes_new_ones(guests):
    """Each of its threads then has credentials of its own, none of which opened the device."""
    server, client = guests.upgraded()
    server.ask("become", NOBODY)
    assert_accelerates(server, client)
    assert "changed security contexts" in server.host.run(["dmesg"]).stdout, "nothing was refused"
    other = guests.client()
    other.connect(server)
    server.until_open(2)
    assert_accelerates(server, client, other)
    finish(server, client, other)


def test_a_worker_that_drops_privileges_after_shared_memory_and_a_fork_gets_rdma(guests):
    parent, _ = guests.upgraded(transports=None)
    worker = Child(parent).listen()
    neighbour = guests.endpoint(guests.server_host, transports=None)
    connect(worker, neighbour)
    worker.until_on("shm")  # so its service thread is older than its new user
    worker.ask("close")
    worker.ask("become", NOBODY)
    assert_accelerates(*connect(worker, guests.client(transports=None)))
