"""Unmodified Spark on a standalone cluster, with Shunt's default settings."""

import contextlib
import json
import shlex

import pytest

from harness import BUILD, Lab, Model, local_host

from .cluster import Cluster, Worker
from .installation import fetched_spark, default_spark
from .records import Records
from .traffic import Meter, Traffic

SHUFFLE_SERVICE = {"spark.shuffle.service.enabled": "true"}


@pytest.fixture(scope="module")
def records():
    """Enough that the first few megabytes of each connection, which TCP takes, matter little."""
    return Records(768_000)


@contextlib.contextmanager
def one_host_cluster(spark, records, everywhere=True):
    """Three executors on two workers. Unless `everywhere`, only the first worker is preloaded."""
    with local_host() as host:
        meter = Meter([host])
        others = meter.env if everywhere else {}
        workers = [Worker(host, 2, meter.env), Worker(host, 1, others)]
        with Cluster(spark, records, workers, master_env=others) as cluster:
            yield cluster, meter


def run_undisturbed(application, meter, job):
    with Traffic(meter) as traffic:
        outcome = application.run(job)
    assert (outcome.failures, outcome.lost_executors, traffic.warnings) == ([], 0, "")
    assert outcome.fetchers > 1
    return outcome, traffic


def check_sorted_off_tcp(outcome, traffic, records, report, new_peers):
    """Each executor that fetches from another host's for the first time is one of `new_peers`."""
    records.assert_sorted(outcome.answer)
    if new_peers:
        # Otherwise a job that stayed on TCP could keep within the bound.
        assert outcome.fetched_bytes > (new_peers + 1) * outcome.largest_fetch
        traffic.allow_first_fetches(new_peers, outcome.largest_fetch, report)
    traffic.assert_accelerated(outcome.fetched_bytes, report)


def check_terasort(application, meter, records, report, new_peers=0):
    outcome, traffic = run_undisturbed(application, meter, "terasort")
    check_sorted_off_tcp(outcome, traffic, records, report, new_peers)


def check_killed_executor(application, meter, records, report, new_peers=0):
    with Traffic(meter) as traffic:
        outcome = application.run("terasort", kill=True)
    assert outcome.lost_executors == 1
    check_sorted_off_tcp(outcome, traffic, records, report, new_peers)


@pytest.fixture(scope="module", params=["default", pytest.param("4", marks=pytest.mark.slow)],
                ids="spark-{}".format)
def preloaded(request, records):
    spark = default_spark() if request.param == "default" else fetched_spark(request.param)
    with one_host_cluster(spark, records) as cluster_and_meter:
        yield cluster_and_meter


class TestExecutorsServeTheShuffle:
    @pytest.fixture(scope="class", params=["NIO", "EPOLL"])
    def application(self, request, preloaded):
        cluster, meter = preloaded
        conf = {f"spark.{module}.io.mode": request.param for module in ("rpc", "shuffle")}
        with cluster.application(conf, meter.env) as application:
            yield application

    @pytest.fixture
    def meter(self, preloaded):
        return preloaded[1]

    def test_terasort_leaves_tcp(self, application, meter, records, report):
        check_terasort(application, meter, records, report)

    def test_pyspark_job_leaves_tcp(self, application, meter, records, report):
        outcome, traffic = run_undisturbed(application, meter, "group_in_python")
        records.assert_grouped(outcome.answer)
        # Each record goes to a Python worker, comes back keyed, and goes to another to be grouped.
        traffic.assert_accelerated(3 * records.size + outcome.fetched_bytes, report)

    def test_job_outlives_an_executor_killed_in_mid_shuffle(self, application, meter, records,
                                                            report):
        check_killed_executor(application, meter, records, report)


def test_external_shuffle_service_leaves_tcp(preloaded, records, report):
    cluster, meter = preloaded
    with cluster.application(SHUFFLE_SERVICE, meter.env) as application:
        check_terasort(application, meter, records, report)
    for pid in cluster.worker_pids:
        assert meter.counters(pid).sent["shm"] > records.size / 20, "a worker served no blocks"


@pytest.mark.slow
class TestPartlyPreloadedCluster:
    @pytest.fixture(scope="class")
    def mixed(self, records):
        with one_host_cluster(default_spark(), records, everywhere=False) as cluster_and_meter:
            yield cluster_and_meter

    def test_plain_and_preloaded_processes_shuffle_together(self, mixed, records):
        cluster, meter = mixed
        with cluster.application(SHUFFLE_SERVICE, env={}) as application:
            outcome, traffic = run_undisturbed(application, meter, "terasort")
        records.assert_sorted(outcome.answer)
        # Preloaded executors fetched from a preloaded service and from a plain one.
        assert min(traffic.received["shm"], traffic.received["tcp"]) > outcome.fetched_bytes / 20
        assert traffic.reasons["no-peer"] > 0

    def test_spark_conf_preloads_the_executors_of_a_plain_worker(self, mixed, records, report):
        cluster, meter = mixed
        options = shlex.split(cluster.host.run([BUILD / "shunt", "spark-conf"]).stdout)
        with cluster.application({}, env={}, options=options) as application:
            outcome, traffic = run_undisturbed(application, meter, "terasort")
        records.assert_sorted(outcome.answer)
        traffic.assert_off_tcp(outcome.fetched_bytes, report)

    def test_compare_switches_executors_that_workers_preload_or_do_not(self, mixed):
        result = mixed[0].submit_under("compare --json --runs 2 --warm-ups 0 --require 80%", "")
        assert result.returncode == 0, result
        comparison = json.loads(result.stdout)
        assert comparison["without"]["accelerated_share"] == 0
        assert comparison["without"]["sent"]["tcp"] > 0.8 * comparison["sent"]["shm"], comparison

    def test_require_fails_if_the_executors_library_is_missing(self, mixed):
        result = mixed[0].submit_under("run --require", "--library /wrong/libshunt.so")
        summary = result.stderr[-1500:]
        assert result.returncode == 3 and "No executor was counted" in summary, summary


@pytest.mark.parametrize("profile", [
    "mlx5", "irdma", *(pytest.param(name, marks=pytest.mark.slow) for name in ("bnxt_re", "hns"))],
    scope="class")
class TestTwoHostsWithModelledAdapters:
    """Each host has one executor, so all that is fetched crosses between them."""

    @pytest.fixture(scope="class")
    def running(self, profile, records):
        mode = "EPOLL" if profile == "irdma" else "NIO"
        conf = {f"spark.{module}.io.mode": mode for module in ("rpc", "shuffle")}
        with Model(profile) as model:
            meter = Meter(list(model))
            workers = [Worker(host, 1, meter.env) for host in model]
            with Cluster(default_spark(), records, workers, meter.env) as cluster:
                with cluster.application(conf, meter.env) as application:
                    yield application, meter

    def test_terasort_runs_on_verbs(self, running, records, report):
        check_terasort(*running, records, report, new_peers=2)

    @pytest.mark.slow
    def test_job_outlives_an_executor_killed_in_mid_shuffle(self, running, records, report):
        check_killed_executor(*running, records, report, new_peers=2)


@pytest.mark.lab
@pytest.mark.slow
def test_terasort_between_two_hosts_runs_on_verbs(report):
    spark, records = default_spark(), Records(256_000)
    with Lab(memory_mb=4096, lifetime=3600, folders=[spark.home]) as lab:
        meter = Meter(list(lab))
        workers = [Worker(host, 1, meter.env) for host in lab]
        with Cluster(spark, records, workers, meter.env, lab.emulated) as cluster:
            with cluster.application({}, meter.env) as application:
                check_terasort(application, meter, records, report, new_peers=2)
