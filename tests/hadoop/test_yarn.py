"""MapReduce and Spark on YARN, under Shunt with its default settings."""

import json
import re

import pytest

from harness import BUILD, wait_until
from spark.installation import default_spark
from spark.records import Records
from spark.traffic import Traffic

from .client import assert_healthy
from .cluster import Yarn
from .kernel_cpu import KernelCpu
from .recipes import recipe
from .sites import assert_accelerated, metered_hosts
from .spark_job import SHELL, sort_with_spark

REPLICAS = 3


@pytest.fixture(scope="module", params=[pytest.param("shm", marks=pytest.mark.slow), "verbs"])
def yarn(request):
    with metered_hosts(request.param) as (hosts, meter):
        with Yarn(hosts, lambda name: meter.env | {"SHUNT_REPORT": "on"},
                  default_spark()) as cluster:
            yield cluster, meter


def run_example(cluster, meter, name, *arguments):
    """Returns the job's counters."""
    variables = [f"{option}{key}={value}" for key, value in meter.env.items()
                 for option in re.findall(r"(-D\S+)LD_PRELOAD=", recipe("MapReduce"))]
    log = cluster.run(f"org.apache.hadoop.examples.terasort.{name}", *variables,
                      "-Dmapreduce.job.maps=2", "-Dmapreduce.job.reduces=2", *arguments,
                      env=meter.env).stderr
    assert "completed successfully" in log and not re.search(r"Failed \w+ tasks|FAILED", log), log
    return {key: int(value) for key, value in re.findall(r"^\t\t(.*)=(-?\d+)$", log, re.MULTILINE)}


@pytest.mark.slow
@pytest.mark.alone
def test_terasort_on_mapreduce(yarn, report):
    cluster, meter = yarn
    rows = 5_000_000
    with Traffic(meter) as traffic:
        made = run_example(cluster, meter, "TeraGen", rows, "/unsorted")
        sort = run_example(cluster, meter, "TeraSort", "/unsorted", "/sorted")
        run_example(cluster, meter, "TeraValidate", "/sorted", "/verdict")
    assert cluster.run(SHELL, "-cat", "/verdict/part-*").stdout.split() == [
        "checksum", f"{made['CHECKSUM']:x}"]
    assert sort["Failed Shuffles"] == 0
    # Each reducer is new to both NodeManagers, and fetches one map's output at a time from each.
    traffic.allow_first_fetches(2 * sort["Launched reduce tasks"],
                                sort["Reduce shuffle bytes"] / sort["Shuffled Maps "], report)
    # It is written three times, read, written once as sorted, and read again.
    assert_accelerated(traffic, meter, 100 * rows * (REPLICAS + 3) + sort["Reduce shuffle bytes"],
                       report)
    assert_healthy(cluster)


@pytest.fixture(scope="module")
def records():
    return Records(768_000)


@pytest.fixture(scope="module")
def spark_input(yarn, records):
    cluster, meter = yarn
    cluster.run(SHELL, "-put", records.write(cluster.host.scratch()), "/records", env=meter.env)
    return "/records"


def assert_cpu_is_reported(cluster, meter, kernel, report):
    application = max(log.name for log in cluster.folder.glob("logs-*/application_*"))
    logs = list(cluster.folder.glob(f"logs-*/{application}"))

    def summary_if_whole():
        """A daemon's report on the end of the job may be yet to come."""
        found = json.loads(cluster.host.run([BUILD / "shunt", "report", "--json", "-", *logs],
                                            stdin=meter.log()).stdout)
        return found["cpu_seconds"] > 0.96 * (kernel.containers + kernel.daemons) and found

    summary = wait_until(summary_if_whole, "the daemons' reports")
    [job] = summary["applications"]
    report(
        f"{summary['cpu_seconds']:.1f} s of CPU, and {kernel.containers + kernel.daemons:.1f} by "
        f"the kernel; the containers' {job['cpu_seconds']:.1f} and {kernel.containers:.1f}")
    assert job["cpu_seconds"] == pytest.approx(kernel.containers, rel=0.05)
    assert summary["cpu_seconds"] == pytest.approx(kernel.containers + kernel.daemons, rel=0.05)


@pytest.mark.parametrize("victim, losses", ids=["whole", "executor killed"],
                         argvalues=[(-1, 0), pytest.param(3, 1, marks=pytest.mark.slow)])
def test_spark_in_cluster_mode_sorts_from_hdfs(yarn, spark_input, records, victim, losses, report):
    cluster, meter = yarn
    with Traffic(meter) as traffic, KernelCpu(cluster) as kernel:
        totals, partitions = sort_with_spark(cluster, meter.env, spark_input, victim)
    records.assert_sorted(partitions)
    assert (totals["failed"], totals["lost"]) == (losses, losses)
    if meter.path == "verbs":
        # Each executor is new to the other host's shuffle service.
        assert totals["fetched"] > records.size / 4
        traffic.allow_first_fetches(2 + losses, totals["largest_fetch"], report)
    assert_accelerated(traffic, meter, records.size + totals["fetched"], report)
    from_logs = json.loads(cluster.host.run(
        [BUILD / "shunt", "report", "--json", *cluster.folder.glob("logs-*")]).stdout)
    assert {"driver", "executor"} <= {role["name"] for role in from_logs["roles"]}
    assert from_logs["applications"][0]["name"].startswith("application_")
    assert from_logs["received"][meter.path] > records.size / 10
    assert_healthy(cluster)
    if not losses:
        assert_cpu_is_reported(cluster, meter, kernel, report)
