"""Being loaded breaks no program, whatever else it loads and however it is limited."""

import json
import shutil
import subprocess

import pytest

from harness import BUILD, LIBRARY, PYTHON, ROOT, shunt_env

from .talking import Setup, assert_cured, assert_reasons
from .trial import Trial

RING_ECHO = ROOT / "tests/programs/ring_echo.c"
RING_ECHO_BYTES = 3000 * 4000


def compiled(host, name, *arguments, source=""):
    output = host.scratch() / name
    host.run(["cc", "-o", output, *(["-xc", "-", "-xnone"] if source else []), *arguments],
             stdin=source)
    return output


def test_every_exported_name_is_libcs(local):
    def names(library):
        listing = subprocess.check_output(["nm", "-Dgj", "--defined-only", library], text=True)
        return {name.partition("@")[0] for name in listing.split()}

    libc = subprocess.check_output(["cc", "-print-file-name=libc.so.6"], text=True).strip()
    assert names(LIBRARY) - names(libc) == {"__asan_default_options"}


@pytest.mark.parametrize("liburing", ["-luring", "-l:liburing.a"])
def test_a_plug_in_with_a_ring_that_touches_no_socket(local, liburing):
    plug_in = compiled(local, "plugin.so", "-shared", "-fPIC", RING_ECHO, liburing)
    trial = Trial(local)
    local.run([PYTHON, "-c", f"import ctypes; ctypes.CDLL('{plug_in}').talk(b'none')"], trial.env)
    trial.assert_accelerated("shm", RING_ECHO_BYTES)


def test_sockets_in_a_ring_are_reported_as_such(local):
    program = compiled(local, "echo", RING_ECHO, "-luring")
    summary = json.loads(local.run([BUILD / "shunt", "run", "--json", program, "sockets"]).stderr)
    assert summary["reasons"] == {"io-uring": 2}


RING_LIKE_LIBUVS = """
import ctypes, os, select
def set_up(entries):
    return ctypes.CDLL(None).syscall(425, entries, ctypes.create_string_buffer(120)) >= 0
loop = select.epoll()
print(set_up(256), set_up(128))
loop.register(os.pipe()[0])
print(set_up(256))
"""


def test_only_the_ring_in_which_libuv_would_hide_epoll_ctl_is_refused(local):
    assert local.run([PYTHON, "-c", RING_LIKE_LIBUVS], shunt_env()).stdout == "False True\nTrue\n"


HOOK = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>
ssize_t read(int fd, void *bytes, size_t size)
{
    return ((__typeof__(&read))dlsym(RTLD_NEXT, "read"))(fd, bytes, size);
}
"""


def preloading(*libraries):
    return Setup(launcher=["env", f"LD_PRELOAD={':'.join(map(str, libraries))}"])


def test_a_library_that_also_replaces_read(local):
    hook = compiled(local, "hook.so", "-shared", "-fPIC", source=HOOK)
    assert_reasons([local, local], preloading(LIBRARY, hook), "other-hooks")
    assert_cured([local, local], preloading(hook, LIBRARY))


def test_two_copies(local):
    assert_cured([local, local], preloading(LIBRARY, shutil.copy(LIBRARY, local.scratch())))


BY_NAME = """
import ctypes, socket, time
libc = ctypes.CDLL("libc.so.6")
listener = socket.create_server(("127.0.0.1", 0))
near, far = socket.create_connection(listener.getsockname()), listener.accept()[0]
for turn in range(3000):
    near.sendall(b"a" * 1000), libc.write(near.fileno(), b"b" * 1000, 1000), near.sendall(b"c")
    assert far.recv(2001, socket.MSG_WAITALL) == b"a" * 1000 + b"b" * 1000 + b"c"
    time.sleep(0.001 * (turn < 50))
"""


def test_a_function_that_is_taken_from_libc_by_name(local):
    trial = Trial(local)
    local.run([PYTHON, "-c", BY_NAME], trial.env)
    trial.assert_accelerated("shm", 3000 * 2001)


LOCKING = """
#include <sys/mman.h>
int main(void) { return mlockall(MCL_CURRENT | MCL_FUTURE) != 0; }
"""


def test_a_small_program_can_lock_its_memory(local):
    local.run(["setpriv", "--bounding-set", "-ipc_lock", "--inh-caps", "-ipc_lock", "prlimit",
               "--memlock=8388608", compiled(local, "locking", source=LOCKING)], shunt_env())


READER_OF_MANY = """
import os, socket
SENDERS, EACH, SIZE = 8, 8, 900_000
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
listener = socket.create_server(("127.0.0.1", 0))
for _ in range(SENDERS):
    if os.fork() == 0:
        ends = [socket.create_connection(listener.getsockname()) for _ in range(EACH)]
        for end in ends:
            end.sendall(b"x" * SIZE)
        for end in ends:
            end.recv(1)
        os._exit(0)
ends, buffer = [listener.accept()[0] for _ in range(SENDERS * EACH)], bytearray(SIZE)
before = peak = resident()
for end in ends:
    assert end.recv_into(buffer, SIZE, socket.MSG_WAITALL) == buffer.count(b"x") == SIZE
    peak = max(peak, resident())
print(peak - before)
"""


def test_the_cap_bounds_the_windows_that_a_reader_maps(local):
    trial = Trial(local, pool_max="16M", after=0, wait_ms=20_000)
    assert int(local.run([PYTHON, "-c", READER_OF_MANY], trial.env).stdout) < 16 << 20
    assert trial.share_off_tcp(64 * 900_000) > 0.95
