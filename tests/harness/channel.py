"""The harness's end of the conversation with an agent. Any thread may call."""

import contextlib
import itertools
import json
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

AGENT = Path(__file__).with_name("agent.py")


class HostError(RuntimeError):
    """A host refused a request, stopped answering or is gone."""


class Channel:
    def __init__(self, name: str, port: socket.socket, log: Callable[[], str] = str) -> None:
        self._name = name
        self._port = port
        self._log = log
        self._numbers = itertools.count()
        self._replies: dict[int, tuple[str | None, Any]] = {}
        self._changed = threading.Condition()
        self._sending = threading.Lock()
        self.open = True
        threading.Thread(target=self._receive, daemon=True).start()

    def call(self, function: str, *arguments: object, timeout: float = 60) -> Any:
        number = next(self._numbers)
        with self._sending, contextlib.suppress(OSError):  # reported below, with the log
            self._port.sendall(json.dumps([number, function, arguments]).encode() + b"\n")
        with self._changed:
            self._changed.wait_for(lambda: number in self._replies or not self.open, timeout)
            if number not in self._replies:
                state = f"was silent for {timeout} s" if self.open else "is gone"
                raise HostError(f"{self._name} {state}\n{self._log()[-4000:]}")
            error, value = self._replies.pop(number)
        if error:
            raise HostError(f"{self._name}: {function}{arguments[:1]}: {error}")
        return value

    def close(self) -> None:
        self.open = False
        with contextlib.suppress(OSError):
            self._port.shutdown(socket.SHUT_RDWR)

    def _receive(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._port, self._port.makefile() as lines:
            for number, error, value in map(json.loads, lines):
                with self._changed:
                    self._replies[number] = (error, value)
                    self._changed.notify_all()
        with self._changed:
            self.open = False
            self._changed.notify_all()
