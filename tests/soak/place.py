"""Sets up the hosts and the build for a soak, and gives the command that runs it there."""

import contextlib
import os
import shlex
from pathlib import Path

from harness import BUILD, ROOT, SECRET, Model, local_host, sanitized_build
from harness.host import BASE_ENV

PROGRAM = "tests/soak/soak"
# A bare veth is many times as fast as the modelled adapter, and would carry most streams whole
# while a new process opens its device. A sanitizer slows Shunt and the model, but not the kernel.
WIRE = "tbf rate {}mbit burst 128k latency 2ms"
MBITS, SANITIZED_MBITS = 600, 300
SANITIZERS = {"address": "address,undefined", "thread": "thread"}
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=0:die_after_fork=0:"
                    f"suppressions={ROOT}/tests/differential/tsan.supp",
}


class Place(contextlib.ExitStack):
    """`on` is "shm" for one host, or the profile of the adapters between two modelled ones."""

    def __init__(self, on="shm", sanitizer=None, library=None):
        super().__init__()
        build = BUILD
        if sanitizer:
            build = sanitized_build(SANITIZERS[sanitizer], "libshunt.so", PROGRAM)
        repeat = [os.path.relpath(Path(__file__).with_name("run")), "--on", on,
                  *(["--sanitizer", sanitizer] if sanitizer else []),
                  *(["--library", str(library)] if library else [])]
        self.on = on
        self.wire = WIRE.format(SANITIZED_MBITS if sanitizer else MBITS).split()
        self.model = None
        self.env = {}
        self.argv = [build / PROGRAM, "--library", library or build / "libshunt.so",
                     "--command", BUILD / "shunt", "--repeat-with", shlex.join(repeat)]

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            if self.on != "shm":
                self.model = cleanup.enter_context(Model(self.on))
            hosts = list(self.model or [cleanup.enter_context(local_host())])
            for host in hosts:
                if self.model:
                    host.run(["tc", "qdisc", "add", "dev", "eth0", "root", *self.wire])
                resident = cleanup.enter_context(host.start(["sleep", "infinity"]))
                self.argv += ["--host", f"{resident.pid}:{host.address}"]
            # An empty home has no file of settings, so all but the secret are at their defaults.
            self.env = {name: str(value) for name, value in {
                **BASE_ENV, **SANITIZER_OPTIONS, **hosts[0].env, "HOME": hosts[0].scratch(),
                "SHUNT_SECRET": SECRET}.items()}
            self.push(cleanup.pop_all())
        return self
