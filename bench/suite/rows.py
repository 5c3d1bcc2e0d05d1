"""Every row of the suite, with its targets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from .metrics import HDFS_WORK, Figures
from .model import Case, Hosts, Row, Target, Workload
from .trial import Trial
from .variants import (BUSY_TCP, EMPTY, ONE_CORE_SHUNT, ONE_CORE_TCP, PERFTEST, RING, RSOCKET,
                       SHUNT, SHUNT_CLIENT, SHUNT_ON_ANY, SHUNT_ON_TCP, SHUNT_RSOCKET,
                       SHUNT_SERVER, SHUNT_VERBS, SHUNT_WITHOUT_SOCKETS, TCP, TWO_CORE_SHUNT,
                       TWO_CORE_TCP, Variant)
from .workloads import applications, jvm, own
from .workloads.hdfs import hdfs
from .workloads.instructions import instructions
from .workloads.rdma_tools import Test, perftest, rstream

KIB = 1024
MIB = KIB * KIB
SIZES = (64, KIB, 16 * KIB, 128 * KIB, MIB)
CONNECTION_SIZES = (16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB, 64 * MIB)
SOME_SIZES = (16 * KIB, MIB, 16 * MIB)
CONNECTIONS = (1, 10, 100, 1000, 10000)
FLAT = 1.2  # how much a cost per connection may grow with ten times the connections
HARMLESS = 1.05  # times TCP's CPU

USUAL = (TCP, ONE_CORE_TCP, SHUNT)
PER_MESSAGE = ("work_requests", "doorbells", "completions", "sleeps", "syscalls")
INSTRUCTIONS = ("send_instructions", "receive_instructions", "other_instructions")
IDLE = ("accelerated", "descriptors", "idle_buffer", "idle_memory", "idle_cpu")
GROWTH = ("memory_growth", "pool_growth", "descriptor_growth", "link_growth")


def cases(workload: Workload, *variants: Variant, x: int | None = None) -> tuple[Case, ...]:
    return tuple(Case(variant, workload, x) for variant in variants)


def traffic(pattern: str, **options: object) -> Workload:
    return partial(own.traffic, pattern=pattern, **options)


def ring(pattern: str, size: int = 64, x: int | None = None) -> tuple[Case, ...]:
    return cases(partial(own.ring, pattern=pattern, size=size), RING, x=x)


def sweep(xs: Sequence[int], cases_at: Callable[[int], tuple[Case, ...]]) -> tuple[Case, ...]:
    return tuple(case for x in xs for case in cases_at(x))


def versus(name: str, group: str, title: str, metric: str, workload: Workload,
           variants: Sequence[Variant], times: float) -> Row:
    """A row whose one target is to be so many times better than its first variant."""
    return Row(name, group, title, metric, cases(workload, *variants),
               (Target(metric, "≥", times, variants[0].name),))


def series_by_size(sizes: Sequence[int], *variants: Variant, **options: object) -> tuple[Case, ...]:
    return sweep(sizes, lambda x: cases(partial(own.series, size=x, **options), *variants, x=x))


def cpu_at_most(times: float, *xs: int, variant: Variant = SHUNT) -> tuple[Target, ...]:
    return tuple(Target("cpu_us", "≤", times, f"tcp@{x}", f"{variant.name}@{x}") for x in xs)


def hdfs_row(name: str, group: str, hosts: Hosts, tcp: Variant, shunt: Variant) -> Row:
    """The model's times are not an adapter's, so there only CPU counts."""
    endings = ("_cpu_us",) if hosts == "modelled" else ("_us", "_cpu_us")
    share = (Target("tcp_share", "<", 0.05),) if shunt.path == "any" else ()
    return Row(name, group, "HDFS, three DataNodes", "read_cpu_us", cases(hdfs, tcp, shunt),
               (*(Target(work + ending, "≤", 1, "tcp") for ending in endings for work in HDFS_WORK),
                *share), hosts=hosts)


def untouched(name: str, title: str, what: str) -> Row:
    return Row(name, "harm", title, "latency_us",
               cases(partial(own.calls, what=what), EMPTY, SHUNT_WITHOUT_SOCKETS),
               (Target("latency_us", "≤", 1.1, "empty"),), length=0.5)


def jvm_instructions(name: str, group: str, hosts: Hosts, variant: Variant) -> Row:
    return Row(name, group, f"Instructions on {variant.path}, 128 B by writev and epoll",
               "send_instructions",
               cases(partial(instructions, size=128, vectors=True, wait="epoll"), variant),
               (Target("send_instructions", "≤", 300), Target("wait_instructions", "≤", 450)),
               counts=(*INSTRUCTIONS, "wait_instructions"), hosts=hosts, once=True)


def rdma_tools(test: Test) -> tuple[Case, ...]:
    return (cases(partial(rstream, test=test), TCP, RSOCKET, SHUNT_VERBS, SHUNT_RSOCKET)
            + (() if test == "stream" else cases(partial(perftest, test=test), PERFTEST)))


def between_hosts(name: str, title: str, metric: str, workload: Workload,
                  length: float = 5) -> Row:
    def once_upgraded(trial: Trial) -> Figures:
        """An emulated guest spends a good part of a short run on its first upgrade."""
        trial.settings["SHUNT_WAIT_MS"] = "20000"
        return workload(trial)

    return Row(name, "apps", title, metric, cases(once_upgraded, TCP, SHUNT_VERBS), hosts="two",
               length=length)


def idle_targets(case: str, connections: int) -> tuple[Target, ...]:
    return (Target("accelerated", "≥", connections, case=case),
            Target("descriptors", "<", 64, case=case),
            Target("idle_buffer", "≤", 24 * KIB, case=case),
            Target("idle_cpu", "<", 0.005, case=case))


def no_growth(metrics: Sequence[str]) -> tuple[Target, ...]:
    """malloc keeps some of what is freed, so memory alone has an allowance."""
    return tuple(Target(metric, "≤", MIB if metric == "memory_growth" else 0) for metric in metrics)


SPEED = (
    Row("sockperf-latency", "speed", "sockperf ping-pong, 64 B", "latency_us",
        cases(applications.sockperf_latency, TCP, BUSY_TCP, ONE_CORE_TCP, SHUNT),
        (Target("latency_us", "≥", 12, "tcp-busy"),)),
    Row("pingpong", "speed", "Ping-pong, 64 B, blocking calls", "latency_us",
        cases(traffic("pingpong"), TCP, BUSY_TCP, ONE_CORE_TCP, SHUNT) + ring("pingpong"),
        (Target("latency_us", "≤", 2, "ring"),), length=0.5),
    Row("pingpong-epoll", "speed", "Ping-pong, 64 B, epoll", "latency_us",
        cases(traffic("pingpong", wait="epoll"), *USUAL) + ring("pingpong"),
        (Target("latency_us", "≤", 3, "ring"),), length=0.5),
    Row("sockperf-stream", "speed", "sockperf stream, 64 B", "rate",
        cases(applications.sockperf_stream, *USUAL) + ring("stream"),
        (Target("rate", "≥", 15, "tcp"),)),
    Row("iperf3", "speed", "iperf3", "gbit",
        cases(applications.iperf3, *USUAL) + ring("stream", 128 * KIB),
        (Target("gbit", "≥", 7, "tcp"),)),
    Row("stream", "speed", "Stream, 128 KiB", "gbit",
        cases(traffic("stream", size=128 * KIB), *USUAL) + ring("stream", 128 * KIB),
        (Target("gbit", "≥", 0.85, "ring"),), length=0.5),
    versus("redis-1", "speed", "Redis GET, 1 client", "rate",
           partial(applications.redis, clients=1), USUAL, 12),
    versus("redis-50", "speed", "Redis GET, 50 clients", "rate",
           partial(applications.redis, clients=50), USUAL, 7),
    versus("nginx-4k", "speed", "nginx, 4 KiB file", "rate",
           partial(applications.nginx, size=4 * KIB), USUAL, 2),
    versus("nginx-1m", "speed", "nginx, 1 MiB file", "gbit",
           partial(applications.nginx, size=MIB), USUAL, 2),
    versus("netty-rpc", "speed", "Netty RPCs, 64 B", "rate",
           partial(jvm.netty, mode="rpc"), (TCP, SHUNT), 3),
    versus("netty-blocks", "speed", "Netty blocks, 512 KiB by sendfile", "gbit",
           partial(jvm.netty, mode="blocks"), (TCP, SHUNT), 2),
)


def shape(name: str, title: str, workload: Workload, on_shm: float, on_verbs: float,
          path: str | None = None) -> tuple[Row, ...]:
    """A row on shared memory and one on the model, with the most CPU that each may take."""
    def row(prefix: str, hosts: Hosts, variant: Variant, bound: float) -> Row:
        sleeps = () if path else (Target("switches", "≤", 0.5, "tcp", is_excess=True),)
        return Row(prefix + name, prefix + "threads", title, "cpu_us",
                   cases(workload, TWO_CORE_TCP, replace(variant, path=path or variant.path)),
                   (Target("cpu_us", "≤", bound, "tcp"), *sleeps), hosts=hosts)

    return (row("", "one", TWO_CORE_SHUNT, on_shm),
            row("model-", "modelled", SHUNT_VERBS, on_verbs))


def calls(wait: str, threads: int, rate: int) -> Workload:
    return traffic("pingpong", size=128, vectors=True, wait=wait, threads=threads, rate=rate)


def packets(streams: int) -> Workload:
    return traffic("packets", size=64 * KIB, wait="selector", threads=streams)


THREADS = (
    *(row for name, wait in (("epoll", "selector"), ("recv", "block")) for row in (
        *shape(f"call-{name}", f"A call each ms, by {name}", calls(wait, 1, 1000), 1, 1),
        *shape(f"turns-{name}", f"The same from 64 threads in turn, by {name}",
               calls(wait, 64, 16), 1, 1),
        *shape(f"calls-{name}", f"64 threads that each call each ms, by {name}",
               calls(wait, 64, 1000), 1, 1))),
    *shape("block", "An HDFS block", packets(1), 0.5, 0.8),
    *shape("blocks", "32 HDFS blocks at once", packets(32), 0.6, 0.9),
    *shape("forks", "A server that forks for each connection of 1 MB",
           partial(own.series, size=1_000_000, forks=True), 1.1, 1.1, "any"),
    Row("burst", "threads", "2,000 JVM connections at once, 40 echoes of 16 KiB", "cpu_us",
        cases(partial(jvm.burst, connections=2000), TWO_CORE_TCP,
              replace(TWO_CORE_SHUNT, path="any")),
        (Target("cpu_us", "≤", 1.05, "tcp"), Target("worst_us", "≤", 1.25, "tcp"))),
)

HADOOP = (
    hdfs_row("hdfs", "hadoop", "one", TWO_CORE_TCP, TWO_CORE_SHUNT),
    Row("spark-fetch", "hadoop", "A Spark stage that only fetches", "job_us",
        cases(partial(jvm.spark, job="fetch"), TWO_CORE_TCP, TWO_CORE_SHUNT),
        (Target("job_us", "≤", 1, "tcp"), Target("cpu_us", "≤", 1, "tcp")), length=2),
    Row("spark-shuffle", "hadoop", "Spark TeraSort, two executors", "job_us",
        cases(partial(jvm.spark, job="sort"), TWO_CORE_TCP, TWO_CORE_SHUNT),
        (Target("job_us", "≤", 1, "tcp"), Target("cpu_us", "≤", 1, "tcp")), length=2),
    # On the model, 32 streams that start at once send their first megabytes on TCP.
    hdfs_row("model-hdfs", "model-threads", "modelled", TCP, replace(SHUNT_VERBS, path="any")),
    hdfs_row("verbs-hdfs", "cluster", "two", TCP, SHUNT_VERBS),
)

SERIES = (
    Row("cost-by-size", "series", "CPU for a connection, by its size", "cpu_us",
        series_by_size(CONNECTION_SIZES, TCP, SHUNT_ON_ANY),
        (*cpu_at_most(HARMLESS, 16 * KIB), *cpu_at_most(1.03, 256 * KIB), *cpu_at_most(0.8, MIB),
         Target("tcp_share", "<", 0.1, case=f"shunt@{MIB}"), *cpu_at_most(0.6, 4 * MIB)),
        axis="connection size", charted=True, relative=True, length=0.5),
    Row("few-requests", "series", "Connections of a few 64 B requests", "cpu_us",
        sweep((5, 20, 40),
              lambda x: cases(partial(own.series, requests=x), TCP, SHUNT_ON_ANY, x=x)),
        cpu_at_most(HARMLESS, 5, 20, 40), axis="requests", length=0.5),
    Row("new-process", "series", "Each connection from a new process", "cpu_us",
        series_by_size(SOME_SIZES, TCP, SHUNT_ON_ANY, new_process=True),
        cpu_at_most(HARMLESS, *SOME_SIZES), axis="connection size", length=0.5),
    Row("plain-series", "series", "Connections with a peer without Shunt", "cpu_us",
        series_by_size(SOME_SIZES, TCP, SHUNT_CLIENT, SHUNT_SERVER),
        (*cpu_at_most(HARMLESS, *SOME_SIZES, variant=SHUNT_CLIENT),
         *cpu_at_most(HARMLESS, *SOME_SIZES, variant=SHUNT_SERVER)),
        axis="connection size", length=0.5),
    Row("sendfile", "series", "1 GiB by sendfile", "cpu_us",
        cases(partial(own.series, size=KIB * MIB, from_file=True), TCP, SHUNT),
        (Target("cpu_us", "≤", 0.5, "tcp"),)),
)

HARM = (
    Row("one-core-pingpong", "harm", "Both ends on one core, ping-pong", "rate",
        cases(traffic("pingpong"), ONE_CORE_TCP, ONE_CORE_SHUNT),
        (Target("rate", "≥", 1, "tcp-one-core"),), length=0.5),
    Row("one-core-stream", "harm", "Both ends on one core, 128 KiB stream", "gbit",
        cases(traffic("stream", size=128 * KIB), ONE_CORE_TCP, ONE_CORE_SHUNT),
        (Target("gbit", "≥", 1, "tcp-one-core"),), length=0.5),
    versus("threads", "harm", "16 busy threads on two cores", "rate",
           traffic("pingpong", threads=8), (TWO_CORE_TCP, TWO_CORE_SHUNT), 1),
    Row("paced", "harm", "1,000 requests a second", "cpu_us",
        cases(traffic("pingpong", rate=1000), TCP, SHUNT), (Target("cpu_us", "≤", 1.2, "tcp"),)),
    versus("one-request", "harm", "One-request connections", "rate",
           traffic("requests", wait="epoll"), (TCP, SHUNT_ON_TCP), 0.95),
    Row("connect", "harm", "Connect latency", "latency_us",
        cases(traffic("connects", wait="epoll"), TCP, SHUNT_ON_TCP),
        (Target("latency_us", "≤", 1 / 0.95, "tcp"),), length=0.5),
    Row("plain-peer", "harm", "A peer without Shunt, ping-pong", "rate",
        cases(traffic("pingpong"), TCP, SHUNT_CLIENT, SHUNT_SERVER),
        tuple(Target("rate", "≥", 0.95, "tcp", case) for case in ("shunt-client", "shunt-server"))),
    untouched("file", "Seek and read on a file", "file"),
    untouched("pipe", "Write and read on a pipe", "pipe"),
    untouched("start-up", "Process start-up", "start"),
)

SWEEPS = (
    Row("latency-by-size", "sweep", "One-way latency by message size", "latency_us",
        sweep(SIZES, lambda x: cases(traffic("pingpong", size=x), TCP, BUSY_TCP, ONE_CORE_TCP,
                                     SHUNT, x=x) + ring("pingpong", x, x)),
        axis="message size", charted=True, length=0.15),
    Row("throughput-by-size", "sweep", "Throughput by message size", "gbit",
        sweep(SIZES, lambda x: cases(traffic("stream", size=x), *USUAL, x=x)
              + ring("stream", x, x)),
        axis="message size", charted=True, length=0.15),
    Row("connections", "sweep", "Requests of 64 B by connections", "rate",
        sweep(CONNECTIONS, lambda x: cases(traffic("pingpong", wait="epoll", connections=x),
                                           TCP, SHUNT, x=x)),
        (Target("each_us", "≤", FLAT, "shunt@1000", "shunt@10000"),),
        axis="connections", charted=True, length=0.3),
)

SCALE = (
    Row("idle", "scale", "Idle connections", "each_us",
        sweep((1000, 10000), lambda x: cases(partial(own.idle, connections=x), SHUNT, x=x)),
        (*idle_targets("shunt@10000", 10000),
         Target("idle_memory", "≤", FLAT, "shunt@1000", "shunt@10000")),
        counts=IDLE, axis="connections", once=True, length=0.3),
    Row("instructions", "scale", "Instructions on shm, 64 B", "send_instructions",
        cases(instructions, SHUNT), counts=INSTRUCTIONS, once=True),
    jvm_instructions("jvm-instructions", "scale", "one", SHUNT),
)

MODEL = (
    Row("verbs-instructions", "model", "Instructions on verbs, 64 B", "send_instructions",
        cases(instructions, SHUNT_VERBS),
        (Target("send_instructions", "≤", 200), Target("receive_instructions", "≤", 250)),
        counts=INSTRUCTIONS, hosts="modelled", once=True),
    jvm_instructions("verbs-jvm-instructions", "model", "modelled", SHUNT_VERBS),
    Row("verbs-packets", "model", "HDFS's packets on verbs, credits included", "requests_per_mib",
        cases(partial(own.packet_counts, size=64 * KIB), SHUNT_VERBS),
        (Target("requests_per_mib", "≤", 36),), counts=("requests_per_mib",), hosts="modelled",
        once=True),
)

VERBS = (
    Row("verbs-latency", "verbs", "rstream ping-pong, 64 B", "mean_us", rdma_tools("latency"),
        (Target("mean_us", "≤", 1, "rsocket"), Target("mean_us", "≤", 1.15, "perftest")),
        hosts="two"),
    Row("verbs-bulk", "verbs", "rstream bulk, 64 KiB", "gbit", rdma_tools("bulk"),
        (Target("gbit", "≥", 1, "rsocket"), Target("gbit", "≥", 0.9, "perftest")), hosts="two"),
    Row("verbs-stream", "verbs", "rstream stream, 64 B", "rate", rdma_tools("stream"),
        (Target("rate", "≥", 20, "rsocket"),), hosts="two"),
    Row("verbs-further", "verbs", "Further connections to a known peer", "latency_us",
        cases(own.further_connections, SHUNT_VERBS),
        (Target("new_links", "≤", 0), Target("new_registrations", "≤", 0)),
        counts=("first_upgrade_us", "latency_us", "new_links", "new_registrations"),
        hosts="two", once=True),
    Row("verbs-counts-pingpong", "verbs", "Counts on verbs, 64 B ping-pong", "work_requests",
        cases(partial(own.counts, pattern="pingpong"), SHUNT_VERBS),
        (Target("work_requests", "≤", 1),), counts=PER_MESSAGE, hosts="two", once=True),
    Row("verbs-counts-stream", "verbs", "Counts on verbs, 64 B stream", "work_requests",
        cases(partial(own.counts, pattern="stream"), SHUNT_VERBS),
        (Target("work_requests", "≤", 0.1),), counts=PER_MESSAGE, hosts="two", once=True),
    Row("verbs-idle", "verbs", "1,000 idle connections on verbs", "each_us",
        cases(partial(own.idle, connections=1000), SHUNT_VERBS), idle_targets("shunt", 1000),
        counts=IDLE, hosts="two", once=True),
)

APPS = (
    between_hosts("verbs-sockperf", "sockperf ping-pong, 64 B", "latency_us",
                  applications.sockperf_latency),
    between_hosts("verbs-iperf3", "iperf3", "gbit", applications.iperf3),
    between_hosts("verbs-redis", "Redis GET, 1 client", "rate",
                  partial(applications.redis, clients=1), length=25),
)

CHURN = (
    Row("shm-churn", "churn", "Churn on shm", "rate", cases(own.churn, SHUNT), no_growth(GROWTH),
        counts=("connections", *GROWTH), once=True),
    Row("verbs-churn", "churn", "Churn on verbs", "rate", cases(own.churn, SHUNT_VERBS),
        no_growth((*GROWTH, "queue_pair_growth")),
        counts=("connections", *GROWTH, "queue_pair_growth"), hosts="two", once=True),
)

ROWS = SPEED + THREADS + HADOOP + SERIES + HARM + SWEEPS + SCALE + MODEL + VERBS + APPS + CHURN
