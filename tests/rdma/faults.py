"""Things that go wrong with a guest. Each can begin once; ending it twice does no harm."""

import json

ROCE = "udp dport 4791"


class DeletedDevice:
    def __init__(self, host):
        self._host = host

    def begin(self):
        self.deletion = self._host.start(["rdma", "link", "delete", "rxe0"])

    def end(self):
        self.deletion.wait()
        if "rxe0" not in self._host.run(["rdma", "link"]).stdout:
            self._host.run(["sh", "-c", "rdma link add rxe0 type rxe netdev eth0"
                                        " && chmod 666 /dev/infiniband/*"])


class SecondDevice:
    """Gives the hosts' plain NICs RDMA too."""

    def __init__(self, hosts):
        self._hosts = hosts
        self._equipped = []

    def begin(self):
        for host in self._hosts:
            host.run(["rdma", "link", "add", "rxe1", "type", "rxe", "netdev", "eth1"])
            self._equipped.append(host)

    def end(self):
        while self._equipped:
            self._equipped.pop().run(["rdma", "link", "delete", "rxe1"])


class DroppedPackets:
    """Drops the packets that arrive at each host and fit the nftables expression `match`."""

    def __init__(self, hosts, match):
        self._hosts = hosts
        self._match = match
        self._afflicted = []

    def begin(self):
        for host in self._hosts:
            host.run(["nft", "-f", "-"], stdin=f"""
                table inet fault {{
                    counter dropped {{ }}
                    chain arriving {{
                        type filter hook input priority 0; {self._match} counter name dropped drop
                    }}
                }}""")
            self._afflicted.append(host)

    def dropped(self):
        listings = [host.run(["nft", "--json", "list", "counter", "inet", "fault", "dropped"])
                    for host in self._afflicted]
        return sum(json.loads(listing.stdout)["nftables"][-1]["counter"]["packets"]
                   for listing in listings)

    def end(self):
        while self._afflicted:
            self._afflicted.pop().run(["nft", "delete", "table", "inet", "fault"])
