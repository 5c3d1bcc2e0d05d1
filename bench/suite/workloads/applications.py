"""Workloads made of programs that others wrote: sockperf, iperf3, Redis, and nginx with wrk."""

import csv
import json
import os
import signal

from harness import require

from ..metrics import Figures
from ..trial import BenchError, Trial, find_number, read_figures

# sockperf keeps a record for each round trip, and aborts if it makes more than it allowed for.
SOCKPERF_MOST_PER_SECOND = 4_000_000
IPERF_BLOCK = 128 * 1024
REDIS_GET_BYTES = 45  # the request and its reply

NGINX_CONFIGURATION = """
daemon off;
user root;
worker_processes 1;
pid nginx.pid;
events {{ }}
http {{
    access_log off;
    sendfile on;
    keepalive_requests 1000000000;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen {address}:{port}; root .; }}
}}
"""

WRK_REPORT = """
function done(summary, latency)
    local e = summary.errors
    print("errors " .. e.connect + e.read + e.write + e.status + e.timeout)
    print("operations " .. summary.requests)
    print("seconds " .. summary.duration / 1e6)
    print("payload_bytes " .. summary.bytes)
    print("latency_us " .. latency:percentile(50))
    print("p99_us " .. latency:percentile(99))
end
"""


def _sockperf(trial: Trial, *arguments: object) -> str:
    require("sockperf")
    common = ["--tcp", "-i", trial.address, "-p", trial.port]
    if trial.variant.busy:
        common += ["--nonblocked"]
    server = trial.serve(["sockperf", "server", *common])
    output = trial.run(["sockperf", *arguments, *common, "-m", 64, "-t", trial.whole_seconds])
    trial.stop(server, signal.SIGINT)
    return output


def sockperf_latency(trial: Trial) -> Figures:
    pace = [] if trial.bed.emulated else ["--mps", SOCKPERF_MOST_PER_SECOND]
    output = _sockperf(trial, "ping-pong", *pace)
    round_trips = find_number(r"Total Run.*ReceivedMessages=(\d+)", output)
    trial.evidence.payload_bytes = 2 * 64 * round_trips
    figures = trial.figures(round_trips, find_number(r"Total Run.*RunTime=([\d.]+)", output))
    if trial.variant.busy:  # the server spins through the client's two idle seconds as well
        del figures["cpu_us"]
    return figures | {"latency_us": find_number(r"percentile 50.000 = *([\d.]+)", output),
                      "p99_us": find_number(r"percentile 99.000 = *([\d.]+)", output)}


def sockperf_stream(trial: Trial) -> Figures:
    output = _sockperf(trial, "throughput")
    messages = find_number(r"Total of (\d+) messages", output)
    trial.evidence.payload_bytes = 64 * messages
    return trial.figures(messages, find_number(r"messages sent in ([\d.]+)", output), 64)


def iperf3(trial: Trial) -> Figures:
    require("iperf3")
    server = trial.serve(["iperf3", "--server", "--one-off", "-B", trial.address, "-p", trial.port])
    output = trial.run(["iperf3", "--client", trial.address, "-p", trial.port, "--json",
                        "--time", trial.whole_seconds, "--length", IPERF_BLOCK])
    trial.finish(server)
    received = json.loads(output)["end"]["sum_received"]
    trial.evidence.payload_bytes = received["bytes"]
    return trial.figures(received["bytes"] / IPERF_BLOCK, received["seconds"], IPERF_BLOCK)


def redis(trial: Trial, clients: int) -> Figures:
    require("redis-server", "redis-benchmark")
    server = trial.serve(["redis-server", "--bind", trial.address, "--port", trial.port,
                          "--save", "", "--dir", trial.folder, "--protected-mode", "no"])
    benchmark = ["redis-benchmark", "-h", trial.address, "-p", trial.port, "--csv"]
    trial.run([*benchmark, "-t", "set", "-c", 1, "-n", 1])

    # It takes a number of requests and no duration, so each run sizes the next.
    requests, total = 200 if trial.bed.emulated else 2000, 0
    while True:
        output = trial.run([*benchmark, "-t", "get", "-c", clients, "-n", requests])
        result = next(csv.DictReader(output.splitlines()))
        rate = min(float(result["rps"]), requests * 1000)  # its clock ticks in milliseconds
        total += requests
        if requests / rate >= 0.6 * trial.seconds:
            break
        requests = round(min(rate * trial.seconds, 30 * requests))
    trial.stop(server)
    trial.evidence.payload_bytes = total * REDIS_GET_BYTES
    return trial.figures(total, total / rate) | {
        "latency_us": float(result["p50_latency_ms"]) * 1000,
        "p99_us": float(result["p99_latency_ms"]) * 1000,
    }


def nginx(trial: Trial, size: int) -> Figures:
    require("nginx", "wrk")
    (trial.folder / "file").write_bytes(os.urandom(size))
    (trial.folder / "report.lua").write_text(WRK_REPORT)
    (trial.folder / "nginx.conf").write_text(
        NGINX_CONFIGURATION.format(address=trial.address, port=trial.port))
    server = trial.serve(["nginx", "-p", trial.folder, "-c", "nginx.conf", "-e", "error.log"])
    output = trial.run(["wrk", "--threads", 1, "--connections", 16, "--duration",
                        trial.whole_seconds, "--script", trial.folder / "report.lua",
                        f"http://{trial.address}:{trial.port}/file"])
    trial.stop(server)
    printed = read_figures(output)
    if printed["errors"]:
        raise BenchError(f"wrk met errors:\n{output}")
    return trial.own_figures(printed | {"cpu_seconds": trial.cpu_seconds}, size)
