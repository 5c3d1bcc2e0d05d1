"""A standalone Spark cluster, and applications on it that run jobs on request."""

import contextlib
import itertools
import json
from typing import NamedTuple

from harness import BUILD, Host, wait_until

from .installation import PROGRAMS, QUICK_JVM, compiled
from .records import RECORD_SIZE

MASTER_PORT = 7077
FIRST_SHUFFLE_PORT = 7337

APPLICATION_CONF = {
    "spark.ui.enabled": "false",
    "spark.executor.cores": "1",
    "spark.shuffle.service.enabled": "false",  # or executors would inherit their worker's choice
    # Otherwise executors on one host read each other's files, and no block touches a socket.
    "spark.shuffle.readHostLocalDisk": "false",
    # A broken fetch must fail its task, where the tests see it, and not be quietly repeated.
    "spark.shuffle.io.maxRetries": "0",
}

# An emulated guest can take minutes over what Spark expects in seconds.
EMULATION_CONF = {
    "spark.network.timeout": "900s",
    "spark.executor.heartbeatInterval": "120s",
    "spark.worker.timeout": "900",
}

SMALL_JOB = """
import os, pyspark
blocks = pyspark.SparkContext().parallelize(range(200), 12).map(lambda _: os.urandom(1 << 20))
assert blocks.repartition(6).count() == 200
"""


class Worker(NamedTuple):
    host: Host
    executors: int
    env: dict  # which its executors inherit


class Outcome(NamedTuple):
    """A job's answer, and Spark's account of it (see Tally.java)."""

    answer: list
    fetched_bytes: int
    largest_fetch: int
    fetchers: int
    failures: list
    lost_executors: int


class Cluster(contextlib.ExitStack):
    """The master and drivers run on the first worker's host. Workers run the shuffle service."""

    def __init__(self, spark, records, workers, master_env, emulated=False):
        super().__init__()
        self.host = workers[0].host
        self.executors = sum(worker.executors for worker in workers)
        self.timeout = 1500 if emulated else 120
        self.input = records.write(self.host.scratch())
        self._spark = spark
        self._workers = workers
        self._master_env = master_env
        self._url = f"spark://{self.host.address}:{MASTER_PORT}"
        self._folder = self.host.scratch()
        self._daemons = []
        self.worker_pids = []
        conf = {"spark.master.rest.enabled": "false", **(EMULATION_CONF if emulated else {})}
        (self._folder / "spark-defaults.conf").write_text(
            "".join(f"{name} {value}\n" for name, value in conf.items()))

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self._start_daemon(self.host, "master.Master", ["--port", MASTER_PORT],
                               self._master_env).wait_for_port(MASTER_PORT, self.timeout)
            workers = [self._start_worker(*numbered) for numbered in enumerate(self._workers)]
            for worker in workers:
                worker.wait_for_output("Successfully registered with master", self.timeout)
                self.worker_pids.append(worker.pid)
            on_failure.pop_all()
        return self

    @contextlib.contextmanager
    def application(self, conf, env, options=()):
        """Submits driver.py with `env`, and checks at the end that it stops cleanly."""
        mailbox = self.host.scratch()
        argv = [self._spark.home / "bin/spark-submit", "--master", self._url,
                "--jars", compiled("spark", self._spark), *options,
                *(f"--conf={name}={value}" for name, value in {**APPLICATION_CONF, **conf}.items()),
                PROGRAMS / "spark/driver.py", mailbox, self.executors]
        with self.host.start(argv, self._environment(self.host, env), cwd=mailbox) as driver:
            application = Application(self, driver, mailbox)
            yield application
            application.stop()

    def submit_under(self, shunt_words, conf_words):
        """Runs a small shuffle as `shunt WORDS -- spark-submit $(shunt spark-conf WORDS)`."""
        job = self.host.scratch() / "job.py"
        job.write_text(SMALL_JOB)
        return self.host.run(
            ["sh", "-c", f'"$0" {shunt_words} -- "$@" $("$0" spark-conf {conf_words}) {job}',
             BUILD / "shunt", self._spark.home / "bin/spark-submit", "--master", self._url,
             *(f"--conf={name}={value}" for name, value in APPLICATION_CONF.items())],
            self._environment(self.host, {}), 5 * self.timeout, check=False)

    def print_logs(self):
        for daemon in self._daemons:
            print(f"--- {daemon}\n{daemon.output()[-2000:]}")
        for log in sorted(self._folder.glob("worker-*/app-*/*/stderr")):
            print(f"--- {log}\n{log.read_text(errors='replace')[-3000:]}")

    def _start_worker(self, number, worker):
        # Workers on one host need a port each. Their executors learn it from the same variable.
        service = ["-Dspark.shuffle.service.enabled=true",
                   f"-Dspark.shuffle.service.port={FIRST_SHUFFLE_PORT + number}"]
        arguments = ["--cores", worker.executors, "--memory", f"{worker.executors}g",
                     "--work-dir", self._folder / f"worker-{number}", self._url]
        return self._start_daemon(worker.host, "worker.Worker", arguments, worker.env, service)

    def _start_daemon(self, host, main_class, arguments, env, jvm_options=()):
        argv = [self._spark.home / "bin/spark-class", f"org.apache.spark.deploy.{main_class}",
                "--host", host.address, "--webui-port", 0, *arguments]
        daemon = self.enter_context(
            host.start(argv, self._environment(host, env, jvm_options), cwd=self._folder))
        self._daemons.append(daemon)
        return daemon

    def _environment(self, host, env, jvm_options=()):
        return {
            "SPARK_HOME": self._spark.home,
            "SPARK_CONF_DIR": self._folder,
            "SPARK_LOCAL_DIRS": host.scratch(),
            "SPARK_LOCAL_IP": host.address,
            "SPARK_LOCAL_HOSTNAME": host.address,
            "PYSPARK_PYTHON": self._spark.python,
            "JAVA_TOOL_OPTIONS": " ".join([*QUICK_JVM, *jvm_options]),
            **env,
        }


class Application:
    """The tests' side of driver.py."""

    def __init__(self, cluster, driver, mailbox):
        self._cluster = cluster
        self._driver = driver
        self._mailbox = mailbox
        self._numbers = itertools.count()

    def run(self, job, **arguments):
        reply = self._send({"job": job, "folder": str(self._cluster.input),
                            "record_size": RECORD_SIZE, **arguments})
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: reply.exists() or self._driver.poll() is not None, job,
                       self._cluster.timeout)
        if not reply.exists():
            self._cluster.print_logs()
            self._driver.kill()
            raise AssertionError(f"{job} did not finish\n{self._driver.output()[-8000:]}")
        return Outcome(**json.loads(reply.read_text()))

    def stop(self):
        self._send(None)
        self._driver.wait(self._cluster.timeout, check=True)

    def _send(self, request):
        """Returns the file that the reply will be in."""
        number = next(self._numbers)
        draft = self._mailbox / "request"
        draft.write_text(json.dumps(request))
        draft.rename(self._mailbox / f"request-{number}")
        return self._mailbox / f"reply-{number}"
