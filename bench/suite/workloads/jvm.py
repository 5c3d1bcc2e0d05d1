"""Workloads in Java: plain sockets, Netty as Spark has it, and a whole shuffle job."""

import os
from pathlib import Path

from harness import ROOT
from spark.installation import compile_jar, default_spark

from ..metrics import Figures
from ..trial import Trial, read_figures

BLOCK_BYTES = 512 * 1024
EXECUTORS = 2
SHUFFLE_MEGABYTES = 400  # for each of --seconds

SPARK_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    # Otherwise executors on one host read each other's files, and no block touches a socket.
    "spark.shuffle.readHostLocalDisk": "false",
}


def _spark_home() -> Path:
    return default_spark().home


def _jar(name: str, *sources: Path) -> Path:
    return compile_jar(f"bench-{name}", default_spark().jars, *sources)


def netty(trial: Trial, mode: str) -> Figures:
    jars = [_jar("netty", ROOT / "bench/java/NettyBench.java"),
            *sorted(_spark_home().glob("jars/netty-*.jar"))]
    java = ["java", "-cp", ":".join(map(str, jars)), "-Xms256m", "-Xmx256m", "-XX:+AlwaysPreTouch",
            "NettyBench"]
    block = trial.folder / "block"
    block.write_bytes(os.urandom(BLOCK_BYTES))
    server = trial.serve([*java, "server", trial.address, trial.port, block])
    warm_up = 8 * trial.seconds  # the JIT compiler shares the one core
    output = trial.run([*java, mode, trial.address, trial.port, BLOCK_BYTES, warm_up,
                        trial.seconds])
    trial.stop(server)
    return trial.own_figures(read_figures(output), BLOCK_BYTES if mode == "blocks" else 0)


def burst(trial: Trial, connections: int) -> Figures:
    java = ["prlimit", "--nofile=16384", "java", "-cp",
            compile_jar("bench-burst", "", ROOT / "bench/java/Burst.java"), "Burst"]
    server = trial.serve([*java, "server", trial.address, trial.port])
    printed = read_figures(trial.run([*java, "client", trial.address, trial.port, connections]))
    trial.stop(server)
    return trial.own_figures(printed) | {"worst_us": printed["worst_us"]}


def spark_command(job: str, megabytes: int, folder: Path) -> tuple[list[object], dict[str, object]]:
    """Executors of a local cluster inherit the environment, and Shunt with it."""
    shared = ROOT / "tests/spark/programs/spark"
    jar = _jar("shuffle", ROOT / "bench/java/ShuffleJob.java", shared / "TeraSort.java",
               shared / "Tally.java")
    scala = next(_spark_home().glob("jars/spark-core_*.jar")).name.split("_")[1].split("-")[0]
    # The workers write under SPARK_HOME, which must not litter the installation.
    home = folder / "spark"
    home.mkdir()
    for part in ("bin", "jars"):
        (home / part).symlink_to(_spark_home() / part)
    return ([home / "bin/spark-submit", "--master", f"local-cluster[{EXECUTORS},1,1024]",
             *(f"--conf={name}={value}" for name, value in SPARK_SETTINGS.items()),
             "--class", "ShuffleJob", jar, job, EXECUTORS, megabytes],
            {"SPARK_HOME": home, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": scala,
             "SPARK_LOCAL_DIRS": folder})


def spark(trial: Trial, job: str) -> Figures:
    megabytes = max(1, round(SHUFFLE_MEGABYTES * trial.seconds))
    printed = read_figures(trial.run(*spark_command(job, megabytes, trial.folder)))
    trial.note_bytes(printed)
    return {"job_us": printed["job_us"], "cpu_us": trial.cpu_seconds * 1e6}
