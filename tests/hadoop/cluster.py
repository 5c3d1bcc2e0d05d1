"""HDFS and YARN, with each daemon in a JVM of its own, on one host or spread over two."""

import contextlib
import itertools
import shutil
import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from xml.sax.saxutils import escape

from harness import Host, Process, Result
from spark.installation import QUICK_JVM, Spark

from .installation import hadoop_home

Variables = Mapping[str, object]

NAME_NODE_PORT = 8020
SPARK_SHUFFLE_PORT = 7337

LOGGING = """
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d %p %c{1}: %m%n
"""

# Spark's shuffle service needs these of Spark's jars. A distribution has them shaded into one.
SHUFFLE_JARS = ("spark-network-*", "spark-common-utils*", "spark-unsafe*", "scala-library*",
                "netty-*", "guava-*", "jackson-*", "metrics-core*", "leveldbjni*", "rocksdbjni*",
                "RoaringBitmap*", "shims-*", "commons-crypto*", "commons-lang3*")


class Hdfs(contextlib.ExitStack):
    """A NameNode on the first host, and DataNodes on the last, so that no read can be a local one.

    `env_of` gives a daemon's variables from its name, such as "datanode-2".
    """

    def __init__(self, hosts: Iterable[Host], env_of: Callable[[str], Variables],
                 conf: Variables | None = None, data_nodes: int = 3,
                 jvm: Sequence[str] = QUICK_JVM, timeout: float = 120) -> None:
        super().__init__()
        self.hosts = list(dict.fromkeys(hosts))
        self.host = self.hosts[0]
        self.timeout = timeout
        self.daemons: dict[str, Process] = {}
        self.jars = hadoop_home() / "jars"
        self.folder = self.host.scratch()
        self._env_of = env_of
        self._data_nodes = data_nodes
        self._names = {host: f"node{number}" for number, host in enumerate(self.hosts)}
        hosts_file = self.folder / "hosts"
        hosts_file.write_text("".join(f"{host.address} {name} {host.name}\n" for host, name
                                      in self._names.items())
                              + f"127.0.0.1 localhost {socket.gethostname()}\n")
        self.jvm = " ".join([*jvm, f"-Djdk.net.hosts.file={hosts_file}",
                             "--add-opens=java.base/java.lang=ALL-UNNAMED"])
        self.conf = {"hadoop.tmp.dir": self.folder / "tmp",
                     "fs.defaultFS": f"hdfs://node0:{NAME_NODE_PORT}",
                     "dfs.replication": data_nodes,
                     "dfs.heartbeat.interval": 1,
                     # There is no DataNode to spare.
                     "dfs.client.block.write.replace-datanode-on-failure.policy": "NEVER",
                     "dfs.namenode.http-address": "node0:9870",
                     "dfs.namenode.redundancy.considerLoad": "false",
                     **self.more_conf(), **(conf or {})}
        self.client_conf = self._write_conf("client", {})

    def more_conf(self) -> Variables:
        return {}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            for daemon, ready in self.start_daemons():
                daemon.wait_for_output(ready, self.timeout)
            on_failure.pop_all()
        return self

    def __exit__(self, *failure: Any) -> bool:
        if failure[0]:
            self.print_logs()
        return super().__exit__(*failure)

    def print_logs(self) -> None:
        for name, daemon in self.daemons.items():
            print(f"--- {name}\n{daemon.output()[-3000:]}")

    def start_daemons(self) -> list[tuple[Process, str]]:
        """Returns each with what it prints once it is ready."""
        name_node = "org.apache.hadoop.hdfs.server.namenode.NameNode"
        self.run(name_node, "-format", "-nonInteractive")
        self.start_daemon("namenode", self.host, name_node)
        return [(self._start_data_node(number), "Successfully sent block report")
                for number in range(self._data_nodes)]

    def _start_data_node(self, number: int) -> Process:
        host = self.hosts[-1]
        name = self._names[host]
        return self.start_daemon(
            f"datanode-{number}", host, "org.apache.hadoop.hdfs.server.datanode.DataNode",
            {"dfs.datanode.hostname": name, "dfs.datanode.data.dir": self.folder / f"data-{number}",
             "dfs.datanode.address": f"{name}:{9866 + 10 * number}",
             "dfs.datanode.ipc.address": f"{name}:{9867 + 10 * number}",
             "dfs.datanode.http.address": f"{name}:0"})

    def start_daemon(self, name: str, host: Host, main_class: str, conf: Variables | None = None,
                     launcher: Sequence[str] = ()) -> Process:
        folder = self._write_conf(name, conf or {})
        self.daemons[name] = self.enter_context(host.start(
            [*launcher, "java", "-Xmx512m", "-cp", f"{folder}:{self.jars}/*", main_class],
            self.environment(self._env_of(name)), cwd=self.folder))
        return self.daemons[name]

    def environment(self, env: Variables) -> Variables:
        return {"JAVA_TOOL_OPTIONS": self.jvm, "HADOOP_HOME": self.folder,
                "HADOOP_CONF_DIR": self.client_conf, **env}

    def start(self, main_class: str, *arguments: object, env: Variables | None = None,
              jar: Path | None = None) -> Process:
        """A client, on the first host."""
        path = ":".join(map(str, [self.client_conf, *([jar] if jar else []), f"{self.jars}/*"]))
        return self.host.start(["java", "-cp", path, main_class, *arguments],
                               self.environment(env or {}), cwd=self.folder)

    def run(self, main_class: str, *arguments: object, env: Variables | None = None) -> Result:
        return self.start(main_class, *arguments, env=env).wait(5 * self.timeout, True)

    def _write_conf(self, name: str, conf: Variables) -> Path:
        folder = self.folder / f"conf-{name}"
        # Maven's jars lack HDFS's web pages, without which its daemons do not start.
        for pages in ("hdfs", "datanode", "static"):
            (folder / "webapps" / pages).mkdir(parents=True, exist_ok=True)
        properties = "".join(f"<property><name>{key}</name><value>{escape(str(value))}</value>"
                             "</property>\n" for key, value in {**self.conf, **conf}.items())
        for part in ("core", "hdfs", "yarn", "mapred"):
            (folder / f"{part}-site.xml").write_text(f"<configuration>{properties}</configuration>")
        (folder / "log4j.properties").write_text(LOGGING)
        return folder


class Yarn(Hdfs):
    """The same with a ResourceManager, and two NodeManagers that run both shuffle services."""

    def __init__(self, hosts: Iterable[Host], env_of: Callable[[str], Variables],
                 spark: Spark) -> None:
        self.spark = spark
        super().__init__(hosts, env_of)

    def more_conf(self) -> Variables:
        shuffle_jars = itertools.chain([self.jars.with_name("spark-shuffle.jar")], *(
            self.spark.home.glob(f"jars/{pattern}") for pattern in SHUFFLE_JARS))
        library_path = f"LD_LIBRARY_PATH={self.host.env.get('LD_LIBRARY_PATH', self.folder)}"
        service = "yarn.nodemanager.aux-services"
        return {
            "yarn.resourcemanager.hostname": "node0",
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
            "yarn.resourcemanager.am.max-attempts": 1,
            "yarn.scheduler.capacity.root.queues": "default",
            "yarn.scheduler.capacity.root.default.capacity": 100,
            "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
            "yarn.scheduler.capacity.node-locality-delay": 0,
            "yarn.application.classpath": f"{self.jars}/*",
            # A node holds a driver and an executor, but never both executors of spark_job.py.
            "yarn.nodemanager.resource.memory-mb": 1024 + 1152,
            "yarn.scheduler.minimum-allocation-mb": 128,
            "yarn.nodemanager.vmem-check-enabled": "false",
            "yarn.nodemanager.pmem-check-enabled": "false",
            "yarn.nodemanager.disk-health-checker.enable": "false",
            # Containers find the device model by the last of these.
            "yarn.nodemanager.env-whitelist": "JAVA_HOME,JAVA_TOOL_OPTIONS,PATH,LD_LIBRARY_PATH",
            "mapreduce.admin.user.env": library_path,
            "yarn.app.mapreduce.am.admin.user.env": library_path,
            service: "mapreduce_shuffle,spark_shuffle",
            f"{service}.spark_shuffle.class": "org.apache.spark.network.yarn.YarnShuffleService",
            f"{service}.spark_shuffle.classpath": ":".join(map(str, shuffle_jars)),
            "mapreduce.framework.name": "yarn",
            "mapreduce.application.classpath": f"{self.jars}/*",
            "mapreduce.shuffle.port": 0,
            "mapreduce.client.progressmonitor.pollinterval": 200,
            "yarn.app.mapreduce.am.resource.mb": 1024,
            "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 200,
            "mapreduce.map.speculative": "false",
            "mapreduce.reduce.speculative": "false",
        }

    def environment(self, env: Variables) -> Variables:
        java_home = Path(shutil.which("java") or "java").resolve().parents[1]
        return {"JAVA_HOME": java_home, **super().environment(env)}

    def start_daemons(self) -> list[tuple[Process, str]]:
        started = super().start_daemons()
        manager = self.start_daemon("resourcemanager", self.host,
                                    "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager")
        return [*started, (manager, "Transitioned to active state"),
                *((self._start_node_manager(number), "Registered with ResourceManager")
                  for number in range(2))]

    def print_logs(self) -> None:
        super().print_logs()
        for log in sorted(self.folder.glob("logs-*/application_*/container_*/*")):
            print(f"--- {log}\n{log.read_text(errors='replace')[-2000:]}")

    def _start_node_manager(self, number: int) -> Process:
        host = self.hosts[number % len(self.hosts)]
        name = self._names[host]
        return self.start_daemon(
            f"nodemanager-{number}", host, "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
            {"yarn.nodemanager.hostname": name,
             "yarn.nodemanager.localizer.address": f"{name}:0",
             "yarn.nodemanager.webapp.address": f"{name}:0",
             "yarn.nodemanager.local-dirs": self.folder / f"local-{number}",
             "yarn.nodemanager.log-dirs": self.folder / f"logs-{number}",
             "yarn.resourcemanager.connect.retry-interval.ms": 500,
             # Executors expect one port on every host, so a host's first service serves them all.
             "spark.shuffle.service.port": SPARK_SHUFFLE_PORT + number // len(self.hosts)},
            # Containers tell each other their host's name, so each host needs one of its own.
            ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', name])
