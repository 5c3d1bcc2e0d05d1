"""The tests' side of HdfsWork.java, and Hadoop's own account of its health."""

import re

from spark.installation import compile_jar

from .cluster import Hdfs, Variables
from .installation import PROGRAMS

BAD_BLOCK = re.compile(r".*(reportBadBlocks|Reporting bad|suspect block|ChecksumException).*")


class Client:
    def __init__(self, cluster: Hdfs, env: Variables) -> None:
        self._cluster = cluster
        self._commands = cluster.host.scratch() / "commands"
        self._commands.touch()
        self._given = 0
        self.process = cluster.enter_context(cluster.start(
            "HdfsWork", self._commands, env=env,
            jar=compile_jar("hdfs", f"{cluster.jars}/*", PROGRAMS / "hdfs")))

    def order(self, verb: str, path: str, count: int = 0, threads: int = 1) -> None:
        with self._commands.open("a") as commands:
            print(verb, path, count, threads, file=commands)
        self._given += 1

    def result(self) -> tuple[float, str]:
        """The seconds that the last order took, and the rest of its answer."""
        seconds, rest = self.process.wait_for_output(rf"^done {self._given - 1} (\S+) ?(.*)\n",
                                                     5 * self._cluster.timeout).groups()
        return float(seconds), rest

    def do(self, verb: str, path: str, count: int = 0, threads: int = 1) -> tuple[float, str]:
        self.order(verb, path, count, threads)
        return self.result()


def assert_healthy(cluster: Hdfs) -> None:
    """No daemon has so much as suspected a block, and the file system is whole."""
    assert "Status: HEALTHY" in cluster.run("org.apache.hadoop.hdfs.tools.DFSck", "/").stdout
    for name, daemon in cluster.daemons.items():
        assert not BAD_BLOCK.search(daemon.output()), name
