"""The body of scripts/demo: Redis and iperf3, each on kernel TCP and then under Shunt."""

import sys
from collections.abc import Mapping

from apps.workloads import End, Workload, iperf3, redis
from harness import LIBRARY, SECRET, Host, Lab, Unavailable, local_host, read_counters, shunt_env

ROW = "{:<22}{:<15}{:>20}   {:<9}{}"


def show(name: str, workload: Workload, megabytes: int, server: Host, client: Host,
         settings: Mapping[str, object]) -> None:
    for preloaded in (False, True):
        stats = server.scratch()
        env = shunt_env(LIBRARY, stats_dir=stats, **settings) if preloaded else {}
        before = server.tcp_bytes()
        outcome = workload(End(server, env), End(client, env), megabytes)
        on_tcp = server.tcp_bytes() - before
        counters = read_counters(stats)
        path = counters.bytes.most_common(1)[0][0] if preloaded else "tcp"
        print(ROW.format("" if preloaded else name, "with Shunt" if preloaded else "without Shunt",
                         outcome.speed, path,
                         f"{on_tcp / 1e6:,.1f} MB for {outcome.payload / 1e6:,.0f} MB of data"),
              flush=True)
        if preloaded and path == "tcp":
            sys.exit(f"Shunt stayed on TCP. Connections by reason: {dict(counters.reasons)}")


def compare(server: Host, client: Host, redis_megabytes: int, iperf3_megabytes: int,
            **settings: object) -> None:
    print("\n" + ROW.format("", "", "speed", "path", "the kernel's TCP carried"))
    show("Redis GET, 4 KiB", redis, redis_megabytes, server, client, settings)
    show("iperf3", iperf3(), iperf3_megabytes, server, client, settings)


def within_this_host() -> None:
    with local_host() as host:
        compare(host, host, redis_megabytes=800, iperf3_megabytes=8000)


def between_two_hosts() -> None:
    print("Starting the lab. The first time, this downloads Debian's kernel.", flush=True)
    with Lab() as lab:
        compare(lab[0], lab[1], redis_megabytes=32, iperf3_megabytes=100,
                secret=SECRET, after=0, wait_ms=20_000)
        if lab.emulated:
            print("\nThese speeds are emulation's: the CPUs and the RDMA device are software, and"
                  "\nSoft-RoCE is slower than TCP. They show that RDMA works, not how fast it is.")


if __name__ == "__main__":
    try:
        between_two_hosts() if "--rdma" in sys.argv else within_this_host()
    except Unavailable as reason:
        sys.exit(f"demo: {reason}")
