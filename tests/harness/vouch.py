"""`shunt vouch` on some hosts, as a user who alone can read the secret."""

import contextlib
import os
from collections.abc import Iterable
from typing import Any, Self

from .build import BUILD
from .host import Host, Process

SERVICE_USER = 60001


def as_user(user: int) -> list[str]:
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]


class Vouchers(contextlib.ExitStack):
    """`settings` lead a program to them, and to the secret that it cannot read."""

    def __init__(self, hosts: Iterable[Host]) -> None:
        super().__init__()
        self.hosts = list(hosts)
        self.run_dir = self.hosts[0].scratch()
        self.run_dir.chmod(0o1777)
        os.chown(self.run_dir, SERVICE_USER, SERVICE_USER)
        self.secret_file = self.hosts[0].scratch() / "secret"
        self.settings: dict[str, Any] = {"secret": None, "secret_file": self.secret_file,
                                         "run_dir": self.run_dir}
        self.services: dict[Host, Process] = {}
        self.save("the first secret of this cluster")

    def __enter__(self) -> Self:
        for host in self.hosts:
            self.start(host)
        return self

    def save(self, secret: str, suffix: str = "") -> None:
        draft = self.secret_file.with_name("draft")
        draft.touch(0o600)
        draft.write_text(secret)
        os.chown(draft, SERVICE_USER, SERVICE_USER)
        draft.rename(f"{self.secret_file}{suffix}")

    def start(self, host: Host) -> None:
        self.services[host] = self.enter_context(host.start(
            [*as_user(SERVICE_USER), BUILD / "shunt", "vouch"],
            {"SHUNT_SECRET_FILE": self.secret_file, "SHUNT_RUN_DIR": self.run_dir}))
        self.address(host)

    def address(self, host: Host) -> str:
        return self.services[host].wait_for_output(r"listening at (\S+)\n")[1]
