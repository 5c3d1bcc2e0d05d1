"""Things that go wrong with a guest. Each can begin once; ending it twice does no harm."""

import json

ROCE = "udp dport 4791"


class DeletedDevice:
    def __init__(self, host, driver="rxe"):
        self._host = host
        self._driver = driver
        self._name = f"{driver}0"

    def begin(self):
        self.deletion = self._host.start(["rdma", "link", "delete", self._name])

    def end(self):
        self.deletion.wait()
        if self._name not in self._host.run(["rdma", "link"]).stdout:
            self._host.run(["sh", "-c", f"rdma link add {self._name} type {self._driver} "
                                        "netdev eth0 && chmod 666 /dev/infiniband/*"])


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


class Speed:
    """A virtual NIC reports whatever it is told, and Soft-RoCE passes that on."""

    def __init__(self, hosts, interface, megabits):
        self._hosts = hosts
        self._command = ["ethtool", "-s", interface, "duplex", "full", "speed"]
        self._megabits = megabits

    def begin(self):
        for host in self._hosts:
            host.run([*self._command, self._megabits])

    def end(self):
        for host in self._hosts:
            host.run([*self._command, 1000])  # what the kernel assumes for an unknown speed


class InterfaceDown:
    def __init__(self, host):
        self._host = host

    def begin(self):
        self._host.run(["sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/eth0/keep_addr_on_down && "
                                    "ip link set eth0 down"])

    def end(self):
        self._host.run(["ip", "link", "set", "eth0", "up"])


class SlowHandshake:
    """Holds the client's next SYN for 0.6 s, by leaving its question for the address unanswered."""

    def __init__(self, client, server):
        self._client = client
        self._server = server
        [route] = json.loads(client.run(["ip", "--json", "route", "get", server.address]).stdout)
        self._interface = route["dev"]  # both hosts give it this name

    def _ignore_questions(self, mode):
        self._server.run(["tee", "/proc/sys/net/ipv4/conf/all/arp_ignore"], stdin=mode)

    def begin(self):
        hardware = json.loads(self._server.run(
            ["ip", "--json", "link", "show", self._interface]).stdout)[0]["address"]
        neighbour = f"{self._server.address} dev {self._interface}"
        self._ignore_questions("8")
        self._client.run(["sh", "-c", f"ip neighbour flush {neighbour}"])
        self._client.start(["sh", "-c", f"""
            until ip neighbour show {neighbour} | grep -q INCOMPLETE; do sleep 0.01; done
            sleep 0.6
            ip neighbour replace {neighbour} lladdr {hardware} nud reachable"""])

    def end(self):
        self._ignore_questions("0")


class RoutedSubnets:
    """Moves two hosts' plain NICs to 10.1.0.1 and 10.2.0.1, and has a third route between them."""

    def __init__(self, left, right, router):
        self._hosts = [left, right, router]

    def begin(self):
        for number, host in enumerate(self._hosts[:2], 1):
            self._replace(host, f"10.{number}.0.1")
            host.run(["ip", "route", "add", "10.0.0.0/8", "via", f"10.{number}.0.254"])
        self._replace(self._hosts[2], "10.1.0.254", "10.2.0.254")
        # The subnets share a cable, so a redirect would let packets pass the router by.
        self._hosts[2].run(["sh", "-c", "cd /proc/sys/net/ipv4 && echo 1 >ip_forward && "
                                        "echo 0 | tee conf/*/send_redirects"])

    def end(self):
        for number, host in enumerate(self._hosts, 1):
            self._replace(host, f"198.51.100.{number}")

    @staticmethod
    def _replace(host, *addresses):
        host.run(["ip", "-4", "-batch", "-"], stdin="address flush dev eth1\n" + "".join(
            f"address add {address}/24 dev eth1\n" for address in addresses))


class CountedPackets:
    """Counts the packets that reach `hook` at each host and fit the nftables expression `match`."""

    verdict = "accept"

    def __init__(self, hosts, match, hook="input"):
        self._hosts = hosts
        self._match = match
        self._hook = hook
        self._afflicted = []

    def begin(self):
        for host in self._hosts:
            host.run(["nft", "-f", "-"], stdin=f"""
                table inet fault {{
                    counter matched {{ }}
                    chain arriving {{
                        type filter hook {self._hook} priority 0
                        {self._match} counter name matched {self.verdict}
                    }}
                }}""")
            self._afflicted.append(host)

    def count(self):
        listings = [host.run(["nft", "--json", "list", "counter", "inet", "fault", "matched"])
                    for host in self._afflicted]
        return sum(json.loads(listing.stdout)["nftables"][-1]["counter"]["packets"]
                   for listing in listings)

    def end(self):
        while self._afflicted:
            self._afflicted.pop().run(["nft", "delete", "table", "inet", "fault"])


class DroppedPackets(CountedPackets):
    verdict = "drop"
    dropped = CountedPackets.count


class Outage:
    """Nothing passes between two hosts, guests or modelled, though their interfaces stay up."""

    def __init__(self, hosts):
        self._packets = DroppedPackets(hosts, 'iifname "eth0"')
        self._ports = [port for host in hosts if host.model
                       for device in host.model.devices[host] for port in device.ports]

    def begin(self):
        for port in self._ports:
            port.cut()
        self._packets.begin()

    def end(self):
        self._packets.end()
        for port in self._ports:
            port.mend()
