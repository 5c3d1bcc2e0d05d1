"""Starts guests. They are joined by pairs of Unix sockets, so no packet reaches a real network."""

import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

QEMU = "qemu-system-x86_64"
NETWORKS = ("192.0.2", "198.51.100")  # eth0 with RDMA and the plain eth1, as `init` numbers them
DRIVERS = ("rxe", "siw")  # Soft-RoCE and soft-iWARP


@dataclass(frozen=True)
class Shape:
    guests: int
    cpus: int
    memory_mb: int
    second_nic: bool
    numa_nodes: int
    lifetime: int  # seconds
    driver: str

    def __post_init__(self) -> None:
        if not 1 <= self.guests <= 9:
            raise ValueError(f"a lab has 1 to 9 guests, not {self.guests}")
        if not 1 <= self.numa_nodes <= self.cpus or self.memory_mb % self.numa_nodes:
            raise ValueError("each NUMA node needs a CPU and an equal share of the memory")
        if self.driver not in DRIVERS:
            raise ValueError(f"the driver is one of {DRIVERS}, not {self.driver!r}")

    @property
    def nics(self) -> int:
        return 2 if self.second_nic else 1

    def address(self, guest: int) -> str:
        return f"{NETWORKS[self.nics - 1]}.{guest}"


@dataclass(frozen=True)
class Guest:
    name: str
    address: str
    rdma_address: str
    qemu: subprocess.Popen[bytes]
    port: socket.socket  # the other end is the agent's standard input and output
    console: Path


def boot(shape: Shape, image: Path, shared: Path, fresh_folders: list[Path]) -> list[Guest]:
    """Returns at once. Guests may write in `shared`, and never see `fresh_folders` out of date."""
    numbers = range(1, shape.guests + 1)
    (shared / "fresh-folders").write_text("".join(f"{path}\n" for path in sorted(fresh_folders)))
    (shared / "hosts").write_text("127.0.0.1 localhost\n::1 ip6-localhost\n"
                                  + "".join(f"{shape.address(n)} guest{n}\n" for n in numbers))

    # On each network, the first guest has a cable to every other.
    cables: dict[int, list[tuple[int, socket.socket]]] = {number: [] for number in numbers}
    for number in numbers[1:]:
        for nic in range(shape.nics):
            hub_end, guest_end = socket.socketpair()
            cables[1].append((nic, hub_end))
            cables[number].append((nic, guest_end))
    return [_start(shape, image, shared, number, cables[number]) for number in numbers]


def _numa_options(shape: Shape) -> list[str]:
    options = []
    for node in range(shape.numa_nodes):
        size = shape.memory_mb // shape.numa_nodes
        cpus = "".join(f",cpus={cpu}" for cpu in range(node, shape.cpus, shape.numa_nodes))
        options += ["-object", f"memory-backend-ram,id=memory{node},size={size}M",
                    "-numa", f"node,memdev=memory{node}{cpus}"]
    return options


def _network_options(shape: Shape, number: int,
                     cables: list[tuple[int, socket.socket]]) -> list[str]:
    options = []
    for nic in range(shape.nics):
        fds = [cable.fileno() for its_nic, cable in cables if its_nic == nic]
        options += ["-device",
                    f"virtio-net-pci,netdev=nic{nic},mac=52:54:00:00:0{nic}:0{number},romfile="]
        # Under load RoCE's packets leave a hub out of sequence, and one cable needs no hub.
        if len(fds) == 1:
            options += ["-netdev", f"socket,id=nic{nic},fd={fds[0]}"]
            continue
        options += ["-netdev", f"hubport,id=nic{nic},hubid={nic}"]
        for fd in fds:
            options += ["-netdev", f"socket,id=cable{fd},fd={fd}",
                        "-netdev", f"hubport,id=plug{fd},hubid={nic},netdev=cable{fd}"]
    return options


def _start(shape: Shape, image: Path, shared: Path, number: int,
           cables: list[tuple[int, socket.socket]]) -> Guest:
    port, guest_port = socket.socketpair()
    inherited = [guest_port, *(cable for _, cable in cables)]
    console = shared / f"console-{number}"
    root = "local,path=/,security_model=none,readonly=on,multidevs=remap"
    command = [
        # A guest ends with the thread that started it, however that ends, or when its time is up.
        "setpriv", "--pdeathsig", "TERM", "timeout", "--kill-after=5", str(shape.lifetime),
        QEMU, "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
        "-accel", "tcg,thread=multi", "-cpu", "max,la57=off", "-m", str(shape.memory_mb),
        "-smp", f"{shape.cpus},sockets={shape.cpus}", *_numa_options(shape),
        "-kernel", str(image / "vmlinuz"), "-initrd", str(image / "initrd"),
        "-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check "
                   f'guest={number} driver={shape.driver} run="{shared}"',
        "-virtfs", f"{root},mount_tag=cached", "-virtfs", f"{root},mount_tag=fresh",
        "-virtfs", f"local,path={shared},security_model=none,mount_tag=shared",
        "-virtfs", f"local,path={shared},security_model=none,mount_tag=spare",  # for tests to mount
        "-chardev", f"socket,id=agent,fd={guest_port.fileno()}",
        "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent",
        *_network_options(shape, number, cables),
    ]
    with open(console, "wb") as log:
        # The kernel shares the CPU among sessions, and each host of another test is one.
        qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                pass_fds=[end.fileno() for end in inherited],
                                start_new_session=True)
    for end in inherited:
        end.close()
    return Guest(f"guest{number}", shape.address(number), f"{NETWORKS[0]}.{number}", qemu, port,
                 console)
