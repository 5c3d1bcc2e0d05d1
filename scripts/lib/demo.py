"""The body of scripts/demo: real programs, each on kernel TCP and then under Shunt."""

import sys
from collections.abc import Mapping

from apps.workloads import End, Workload, iperf3, redis
from hadoop.client import Client
from hadoop.cluster import Yarn
from hadoop.spark_job import SHELL, sort_with_spark
from harness import LIBRARY, SECRET, Host, Lab, Unavailable, local_host, read_counters, shunt_env
from spark.installation import default_spark
from spark.records import Records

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


def run_hadoop(host: Host, records: Records, preloaded: bool) -> None:
    env = shunt_env(LIBRARY) if preloaded else {}
    mebibytes = 512
    counted = 0

    def show_step(name: str, seconds: float, payload: int) -> None:
        nonlocal counted
        on_tcp = host.tcp_bytes() - counted
        counted += on_tcp
        print(ROW.format(name, "with Shunt" if preloaded else "without Shunt", f"{seconds:.2f} s",
                         "shm" if on_tcp < payload / 2 else "tcp",
                         f"{on_tcp / 1e6:,.1f} MB for {payload / 1e6:,.0f} MB of data"), flush=True)

    with Yarn([host], lambda name: env, default_spark()) as cluster:
        cluster.run(SHELL, "-put", records.write(host.scratch()), "/records", env=env)
        client = Client(cluster, env)
        client.do("write", "/warm-up", mebibytes)
        counted = host.tcp_bytes()
        show_step("HDFS write, 3 copies", client.do("write", "/a", mebibytes)[0],
                  3 * mebibytes << 20)
        show_step("HDFS read", client.do("read", "/a", mebibytes)[0], mebibytes << 20)
        account, partitions = sort_with_spark(cluster, env, "/records")
        records.assert_sorted(partitions)
        show_step("Spark sort on YARN", account["milliseconds"] / 1e3,
                  records.size + account["fetched"])


def hadoop() -> None:
    print("Starting HDFS and YARN. The first time, this downloads them and Spark.\n")
    print(ROW.format("", "", "time", "path", "the kernel's TCP carried"), flush=True)
    records = Records(400_000)
    for preloaded in (False, True):
        with local_host() as host:
            run_hadoop(host, records, preloaded)
    print("\nEach ran once, on JVMs that have hardly warmed up. `bench/run hadoop` measures.")


DEMOS = {"": within_this_host, "--rdma": between_two_hosts, "--hadoop": hadoop}

if __name__ == "__main__":
    try:
        DEMOS["".join(sys.argv[1:])]()
    except Unavailable as reason:
        sys.exit(f"demo: {reason}")
