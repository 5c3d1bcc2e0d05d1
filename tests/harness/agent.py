"""Runs commands for the harness inside a namespace, a guest or a remote host.

Requests and replies are lines of JSON on standard input and output. When the input ends, so does
every process that the agent started. This file stands alone and imports little, because under
emulation each import costs a noticeable part of the boot.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time

PR_SET_CHILD_SUBREAPER = 36

lock = threading.Condition()  # guards the tables and the working directory
statuses: dict[int, int | None] = {}
outputs: dict[int, list[int]] = {}
reply_lock = threading.Lock()


def _unnamed_file(text: str = "") -> int:
    """Output goes to files, not pipes, so that nobody has to keep reading it."""
    fd = os.open("/tmp", os.O_TMPFILE | os.O_RDWR | os.O_APPEND, 0o666)
    os.write(fd, text.encode())
    os.lseek(fd, 0, os.SEEK_SET)
    return fd


def start(argv: list[str], env: dict[str, str], cwd: str, stdin: str) -> int:
    streams = [_unnamed_file(stdin), _unnamed_file(), _unnamed_file()]
    with lock:
        os.chdir(cwd)
        pid = os.posix_spawnp(
            argv[0], argv, env, setsid=True, setsigmask=(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT),
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, n) for n, fd in enumerate(streams)])
        statuses[pid] = None
        outputs[pid] = streams[1:]
    os.close(streams[0])
    return pid


def wait(pid: int, seconds: float) -> int | None:
    with lock:
        lock.wait_for(lambda: statuses[pid] is not None, seconds)
        return statuses[pid]


def output(pid: int) -> list[str]:
    return [os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace") for fd in outputs[pid]]


def send_signal(pid: int, number: int) -> None:
    with lock:
        if statuses[pid] is None:
            os.kill(pid, number)


def _kill(pid: int) -> None:
    try:
        os.kill(pid, signal.SIGKILL)
    except ProcessLookupError:
        pass


def _children(pid: int) -> list[int]:
    try:
        return [int(child) for task in os.listdir(f"/proc/{pid}/task")
                for child in read(f"/proc/{pid}/task/{task}/children").split()]
    except OSError:
        return []


def _descendants(pid: int) -> list[int]:
    return [found for child in _children(pid) for found in (child, *_descendants(child))]


def kill_tree(pid: int) -> None:
    with lock:
        if statuses[pid] is None:
            for victim in (pid, *_descendants(pid)):
                _kill(victim)


def forget(pid: int) -> None:
    for fd in outputs.pop(pid):
        os.close(fd)


def read(path: str) -> str:
    with open(path, errors="replace") as file:
        return file.read()


def _reap() -> None:
    """Collects orphans too: daemons become the agent's children, so none can outlive it."""
    while True:
        signal.sigwait([signal.SIGCHLD])
        with lock:
            try:
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
            except ChildProcessError:
                pass
            lock.notify_all()


def _answer(line: bytes) -> None:
    number, name, arguments = json.loads(line)
    try:
        reply = [number, None, globals()[name](*arguments)]
    except Exception as error:
        reply = [number, repr(error), None]
    with reply_lock:
        print(json.dumps(reply), flush=True)


def main() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.environ["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    threading.Thread(target=_reap, daemon=True).start()
    for line in sys.stdin.buffer:
        threading.Thread(target=_answer, args=[line], daemon=True).start()
    deadline = time.monotonic() + 10
    while (left := _descendants(os.getpid())) and time.monotonic() < deadline:
        for pid in left:
            _kill(pid)
        time.sleep(0.01)
    os._exit(0)


if __name__ == "__main__":
    main()
