"""Workloads made of the suite's own programs."""

from collections.abc import Sequence

from harness import Process

from ..metrics import Figures
from ..testbed import PROGRAMS
from ..trial import Trial, read_figures
from ..variants import Side

SIDES: tuple[Side, ...] = ("client", "server")
WINDOWS_SHRINK_SECONDS = 4
LINKS_CLOSE_SECONDS = 14


def start_traffic(trial: Trial, pattern: str, tool: Sequence[object] = (),
                  **options: object) -> tuple[Process, Process]:
    """Starts the server, then the client under `tool`. An option that is True is a flag."""
    chosen = {"seconds": trial.seconds, "wait": "spin" if trial.variant.busy else "block",
              "await_upgrade": trial.variant.path != "tcp", **options}
    words = [pattern, trial.address, trial.port,
             *(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
               for name, value in chosen.items() if value is not False)]
    server = trial.serve([PROGRAMS / "traffic", "server", *words])
    return server, trial.start("client", [*tool, PROGRAMS / "traffic", "client", *words])


def finish_traffic(trial: Trial, server: Process, client: Process) -> Figures:
    printed = read_figures(trial.finish(client))
    trial.finish(server)
    return printed


def _traffic(trial: Trial, pattern: str, **options: object) -> Figures:
    return finish_traffic(trial, *start_traffic(trial, pattern, (), **options))


def _growth(printed: Figures, name: str, since: str = "before", to: str = "after") -> list[float]:
    """At each end."""
    return [printed[f"{to}.{side}.{name}"] - printed[f"{since}.{side}.{name}"] for side in SIDES]


def traffic(trial: Trial, pattern: str, size: int = 64, **options: object) -> Figures:
    printed = _traffic(trial, pattern, size=size, **options)
    return trial.own_figures(printed, size) | {
        "switches": sum(_growth(printed, "switches")) / printed["operations"]}


def series(trial: Trial, **options: object) -> Figures:
    return trial.own_figures(_traffic(trial, "series", await_upgrade=False, **options))


def ring(trial: Trial, pattern: str, size: int = 64) -> Figures:
    output = trial.run([PROGRAMS / "ring", pattern, size, trial.seconds, *map(trial.cpus, SIDES)])
    return trial.own_figures(read_figures(output), size)


def calls(trial: Trial, what: str) -> Figures:
    return trial.own_figures(read_figures(trial.run([PROGRAMS / "calls", what, trial.seconds])))


def counts(trial: Trial, pattern: str, size: int = 64) -> Figures:
    """What both ends do for one message in one direction."""
    printed = _traffic(trial, pattern, size=size, count_syscalls=True)
    messages = printed["payload_bytes"] / size
    names = ["syscalls"] if all(printed[f"after.{side}.syscalls"] for side in SIDES) else []
    if trial.variant.library == "shunt":
        names += ["work_requests", "doorbells", "completions", "sleeps"]
    return trial.own_figures(printed, size) | {name: sum(_growth(printed, name)) / messages
                                               for name in names}


def packet_counts(trial: Trial, size: int) -> Figures:
    printed = _traffic(trial, "packets", size=size, wait="selector", threads=1)
    return trial.own_figures(printed, size) | {
        "requests_per_mib": sum(_growth(printed, "work_requests")) * (1 << 20)
        / printed["payload_bytes"]}


def further_connections(trial: Trial) -> Figures:
    trial.settings["SHUNT_AFTER"] = "0"
    printed = _traffic(trial, "further", wait="epoll", count=4)
    return trial.own_figures(printed) | {
        "first_upgrade_us": printed["first_upgrade_us"],
        "new_links": sum(_growth(printed, "links_made")),
        "new_registrations": sum(_growth(printed, "registrations")),
    }


def idle(trial: Trial, connections: int) -> Figures:
    """Each figure is that of the end where it is worse."""
    printed = _traffic(trial, "idle", wait="epoll", connections=connections,
                       settle=WINDOWS_SHRINK_SECONDS)
    opened = max(_growth(printed, "open_descriptors", "empty", "idle")) - connections
    cpu_seconds = max(_growth(printed, "cpu_ns", "settled", "idle")) / 1e9
    return trial.own_figures(printed) | {
        "accelerated": printed["accelerated"],
        "descriptors": max(opened, *(printed[f"idle.{side}.descriptors"] for side in SIDES)),
        "idle_buffer": max(printed[f"idle.{side}.pool_bytes"] for side in SIDES) / connections,
        "idle_memory": max(_growth(printed, "resident_bytes", "empty", "idle")) / connections,
        "idle_cpu": cpu_seconds / printed["idle_seconds"],
    }


def _queue_pairs_at(trial: Trial, client: Process, announcement: str) -> int:
    """By the kernel's count, which also has any that Shunt has lost track of."""
    client.wait_for_output(announcement, 2 * trial.options.churn_seconds + 300)
    if trial.variant.path == "shm":
        return 0
    return sum(host.run(["rdma", "resource", "show", "qp"]).stdout.count(" type RC ")
               for host in trial.bed.hosts)


def churn(trial: Trial) -> Figures:
    trial.settings["SHUNT_AFTER"] = "0"
    server, client = start_traffic(trial, "churn", wait="epoll", size=4096, connections=32,
                                   seconds=trial.options.churn_seconds, settle=LINKS_CLOSE_SECONDS)
    before = _queue_pairs_at(trial, client, "resting_before")
    after = _queue_pairs_at(trial, client, "resting_after")
    printed = finish_traffic(trial, server, client)
    return trial.own_figures(printed) | {
        "connections": printed["operations"],
        "memory_growth": max(_growth(printed, "resident_bytes")),
        "pool_growth": max(_growth(printed, "pool_bytes")),
        "descriptor_growth": max(_growth(printed, "open_descriptors")),
        "link_growth": max(_growth(printed, "links")),
    } | ({} if trial.variant.path == "shm" else {"queue_pair_growth": after - before})
