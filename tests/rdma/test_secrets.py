"""Hosts use RDMA together when they hold the same secret, however it was saved."""

from endpoints import KIB, MIB, assert_carried_by, connect, exchange, finish, on
from harness import SECRET

BOM = "\ufeff"


@on("verbs")
def test_a_wrong_secret_stays_on_tcp_and_is_never_logged(site):
    wrong = "the secret of another cluster"
    server, client = connect(site.server(log="debug"), site.client(secret=wrong, log="debug"))
    client.until_all(lambda c: c.reason == "auth", "the refusal", 20)
    assert_carried_by("tcp", exchange([server, client], MIB))
    assert client.counters().rejected > 0
    for end in (server, client):
        assert not end.rdma_objects("qp")
        assert SECRET not in end.process.output() and wrong not in end.process.output()
    finish(server, client)


@on("verbs")
def test_line_endings_and_a_byte_order_mark_are_no_part_of_the_secret(site):
    def saved(host, text):
        file = host.scratch() / "secret"
        file.touch(mode=0o600)
        file.write_bytes(text.encode())
        return {"secret": None, "secret_file": file}

    server = site.server(**saved(site.server_host, f"{SECRET}\n"))
    clients = [site.client()] + [site.client(**saved(site.client_host, text))
                                 for text in (f"{SECRET}\r\n", BOM + SECRET, f"{BOM}{SECRET}\r\n")]
    for client in clients:
        client.connect(server)
        client.until_on("verbs")
    server.until_on("verbs")
    assert_carried_by("verbs", exchange([server, *clients], 64 * KIB))
