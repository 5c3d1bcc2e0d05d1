"""nginx with several workers, reuseport and sendfile, reloaded while wrk checks every body."""

import json
import signal

from harness import ROOT, require, wait_until

from .trial import ON_VERBS, Trial
from .workloads import End, finish, quiet, random_file

PORT, WORKERS, CONNECTIONS, FILE_SIZE = 8080, 3, 12, 200_000
CONFIGURATION = f"""
daemon off;
worker_processes {WORKERS};
pid nginx.pid;
error_log stderr warn;
events {{ }}
http {{
    access_log off;
    sendfile on;
    tcp_nopush on;
    keepalive_requests 1000000;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen {PORT} reuseport; root .; }}
}}
"""


def test_is_accelerated_across_a_reload(setup, report):
    require("wrk")
    host = setup.server
    trial = Trial(host, **ON_VERBS) if setup.path == "verbs" else Trial(host)
    folder = host.scratch()
    (folder / "nginx.conf").write_text(CONFIGURATION)
    random_file(folder / "file", FILE_SIZE)
    (folder / "file").chmod(0o644)
    nginx = End(host, trial.env).serve(PORT, "nginx", "-p", folder, "-c", "nginx.conf",
                                       "-e", "stderr")

    def workers():
        return set(host.read(f"/proc/{nginx.pid}/task/{nginx.pid}/children").split())

    def sent_off_tcp(pids):
        return sum(trial.counters(pid).sent[setup.path] for pid in pids)

    wrk = setup.client.start(["wrk", "-t", 2, "-c", CONNECTIONS, "-d", "10m", "--timeout", "10s",
                              "-s", ROOT / "tests/programs/check_bodies.lua",
                              f"http://{host.address}:{PORT}/file", "--", folder / "file"],
                             trial.env)
    wait_until(lambda: sent_off_tcp(workers()) > 1e9, "the first workers to leave TCP")
    old = workers()
    nginx.signal(signal.SIGHUP)
    wait_until(lambda: not old & workers(), "the first workers to leave")
    wait_until(lambda: sent_off_tcp(workers()) > 1e9, "the new workers to leave TCP")
    wrk.signal(signal.SIGINT)
    responses = json.loads(quiet(wrk.wait(check=True)).stdout.splitlines()[-1])

    assert finish(nginx, signal.SIGQUIT).stderr == ""
    assert (responses["wrong"], responses["refused"], responses["late"]) == (0, 0, 0)
    assert responses["cut"] <= CONNECTIONS  # a leaving worker closes its connections, as on TCP
    payload = responses["right"] * FILE_SIZE
    report(trial.summary(payload))
    trial.assert_accelerated(setup.path, payload)
