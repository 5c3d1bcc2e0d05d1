"""scripts/demo prints both results, and the path that the bytes took."""

import os
import re
import subprocess

import pytest

from harness import BUILD, ROOT


def demo(*options):
    env = {**os.environ, "SHUNT_BUILD": BUILD}
    return subprocess.run([ROOT / "scripts/demo", *options], env=env,
                          stdout=subprocess.PIPE, text=True, check=True, timeout=600).stdout


def paths(output):
    return re.findall(r"(with(?:out)?) Shunt +[\d,.]+ \S+/s +(\w+)", output)


def test_shows_shm_beside_tcp():
    assert paths(demo()) == [("without", "tcp"), ("with", "shm")] * 2


@pytest.mark.slow
def test_shows_hdfs_and_spark_on_shm_beside_tcp():
    assert re.findall(r"(with(?:out)?) Shunt +[\d.]+ s +(\w+)", demo("--hadoop")) == (
        [("without", "tcp")] * 3 + [("with", "shm")] * 3)


@pytest.mark.lab
@pytest.mark.slow
def test_shows_verbs_beside_tcp_and_says_that_it_is_emulated():
    output = demo("--rdma")
    assert paths(output) == [("without", "tcp"), ("with", "verbs")] * 2
    assert ("emulation's" in output) == ("LAB_HOSTS" not in os.environ)
