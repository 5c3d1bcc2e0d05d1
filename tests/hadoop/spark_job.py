"""Submits SortOnYarn.java in cluster mode."""

import os
import re
import tarfile
from pathlib import Path

from harness import BUILD, LIBRARY
from spark import installation
from spark.records import RECORD_SIZE

from .cluster import Variables, Yarn
from .installation import PROGRAMS
from .recipes import recipe

SHELL = "org.apache.hadoop.fs.FsShell"
NOBODY = -1
PLAIN_SCRIPT = 'spark-submit --master yarn --deploy-mode cluster "$@"'

CONF: Variables = {
    "spark.ui.enabled": "false", "spark.shuffle.service.enabled": "true",
    "spark.executor.memory": "600m", "spark.driver.memory": "600m",
    "spark.executor.memoryOverhead": "552m",
    "spark.executor.instances": 2, "spark.scheduler.minRegisteredResourcesRatio": 1,
    # Otherwise one executor may get every task, and then nothing is fetched from another host.
    "spark.locality.wait": 0,
    # As in spark/cluster.py: blocks must cross sockets, and a broken fetch must show.
    "spark.shuffle.readHostLocalDisk": "false", "spark.shuffle.io.maxRetries": 0}


def _script_with_shunt(folder: Path, secret: object) -> str:
    with tarfile.open(folder / "shunt-under-test.tar.gz", "w:gz") as archive:
        archive.add(LIBRARY, "lib/libshunt.so")
    if secret:
        (folder / "own-secret").touch(0o600)
        (folder / "own-secret").write_text(str(secret))
    return ("SECRET=own-secret\n" if secret else "") + recipe("Spark on YARN")


def sort_with_spark(cluster: Yarn, env: Variables, source: str,
                    victim: int = NOBODY) -> tuple[dict[str, int], list[list[int]]]:
    """Returns Spark's account, and each partition's count and CRC. No `env` means no Shunt."""
    folder = cluster.host.scratch()
    shared = installation.PROGRAMS / "spark"
    jar = installation.compile_jar("on-yarn", cluster.spark.jars, PROGRAMS / "spark",
                                   shared / "TeraSort.java", shared / "Tally.java")
    conf = dict(CONF) | {"spark.yarn.jars": f"local:{cluster.spark.jars}"}
    if "KRB5KEYTAB" in env:
        conf |= {
            "spark.kerberos.principal": env["KRB5PRINCIPAL"],
            "spark.kerberos.keytab": env["KRB5KEYTAB"]
        }
    settings = {name: value for name, value in env.items()
                if name.startswith(("SHUNT_", "KRB5"))
                and name not in ("SHUNT_SECRET", "SHUNT_LOG_FILE")}
    path = f"{BUILD}:{cluster.spark.home}/bin:{os.environ['PATH']}"
    cluster.host.run([
        "sh", "-ec",
        _script_with_shunt(folder, env.get("SHUNT_SECRET")) if env else PLAIN_SCRIPT, "submit",
        *(f"--conf={key}={value}" for key, value in conf.items()), "--class", "SortOnYarn", jar,
        source, RECORD_SIZE, victim, f"/{folder.name}"
    ], cluster.environment({"SPARK_HOME": cluster.spark.home, "PATH": path, **settings}),
                     5 * cluster.timeout, cwd=folder)
    account = cluster.run(SHELL, "-cat", f"/{folder.name}", env={
        name: value for name, value in env.items() if name.startswith("KRB5")}).stdout
    totals = {key: int(value) for key, value in re.findall(r"^(\w+) (\d+)$", account, re.MULTILINE)}
    return totals, [list(map(int, pair)) for pair in re.findall(r"partition (\d+) (\d+)", account)]
