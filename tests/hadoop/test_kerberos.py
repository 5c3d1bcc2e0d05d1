"""Two users' jobs at once on a secure cluster, where neither can read the secret."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD, Model, require_other_users
from harness.vouch import Vouchers, as_user
from spark.installation import default_spark
from spark.records import Records
from spark.traffic import Meter, Traffic

from .client import assert_healthy
from .kerberos import USERS, SecureYarn
from .sites import assert_accelerated
from .spark_job import SHELL, sort_with_spark


@pytest.mark.slow
def test_two_users_sort_at_once_with_no_secret(report):
    require_other_users()
    records = Records(768_000)
    with Model() as model, Vouchers(model) as vouchers:
        meter = Meter(list(model), secret=None, run_dir=vouchers.run_dir)
        with SecureYarn(model, lambda name: meter.env, default_spark()) as cluster:
            cluster.run(SHELL, "-chmod", "1777", "/")
            cluster.run(SHELL, "-mkdir", "/user")
            cluster.run(SHELL, "-chmod", "1777", "/user")
            cluster.run(SHELL, "-put", records.write(cluster.host.scratch()), "/records",
                        env=meter.env)
            with Traffic(meter) as traffic, ThreadPoolExecutor() as pool:
                jobs = list(pool.map(lambda user: sort_with_spark(
                    cluster, meter.env | cluster.login(user), "/records"), USERS))
            for totals, partitions in jobs:
                records.assert_sorted(partitions)
                assert (totals["failed"], totals["lost"]) == (0, 0)
            assert_accelerated(traffic, meter,
                               sum(records.size + totals["fetched"] for totals, _ in jobs), report)
            assert_healthy(cluster)

            processes = json.loads(
                cluster.host.run(
                    [BUILD / "shunt", "stat", "--json", "--dir",
                     meter.env["SHUNT_STATS_DIR"]]).stdout)["processes"]
            assert {
                each["uid"]
                for each in processes if each["role"] == "executor" and each["received"]["verbs"]
            } == set(USERS.values())
            assert not list(cluster.folder.rglob("*secret"))
            for uid in USERS.values():
                assert "Permission denied" in cluster.host.run(
                    [*as_user(uid), "cat", vouchers.secret_file], check=False).stderr
