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


def test_sockets_that_join_a_ring_after_their_upgrade_stay_right(local):
    program, trial = compiled(local, "echo", RING_ECHO, "-luring"), Trial(local)
    local.run([program, "later"], trial.env)
    assert 0.4 < trial.share_off_tcp(RING_ECHO_BYTES) < 0.6


RING_LIKE_LIBUVS = """
import ctypes, os, select
def has_resource_tags(entries):
    parameters = (ctypes.c_uint32 * 30)()
    assert ctypes.CDLL(None).syscall(425, entries, parameters) >= 0
    return bool(parameters[5] & 1 << 10)
loop = select.epoll()
print(has_resource_tags(256), has_resource_tags(128))
loop.register(os.pipe()[0])
print(has_resource_tags(256))
"""


def test_only_a_ring_like_libuvs_lacks_the_feature_that_libuv_needs(local):
    assert local.run([PYTHON, "-c", RING_LIKE_LIBUVS], shunt_env()).stdout == "False True\nTrue\n"


RING_OUTLIVES_SHUNT = """
import ctypes, os
ring = ctypes.CDLL(None).syscall(425, 8, ctypes.create_string_buffer(120))
assert "io_uring" in open("/proc/self/maps").read()
assert ctypes.CDLL(None).unshare(0x400) == 0
os.close(ring)
assert "io_uring" not in open("/proc/self/maps").read()
"""


def test_a_dormant_process_keeps_no_ring_alive(local):
    local.run([PYTHON, "-c", RING_OUTLIVES_SHUNT], shunt_env())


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


@pytest.mark.parametrize("copies", [1, 2])
def test_a_function_that_is_taken_from_libc_by_name(local, copies):
    trial, libraries = Trial(local), [LIBRARY, shutil.copy(LIBRARY, local.scratch())][:copies]
    local.run([*preloading(*libraries).launcher, PYTHON, "-c", BY_NAME], trial.env)
    trial.assert_accelerated("shm", 3000 * 2001)


DLSYM_HOOK = """
#include <string.h>
static int answer(void) { return 42; }
void *dlvsym(void *library, const char *name, const char *version);
void *dlsym(void *library, const char *name)
{
    void *(*real)(void *, const char *) = dlvsym((void *)-1, "dlsym", "GLIBC_2.34");
    return strcmp(name, "answer") ? real(library, name) : (void *)answer;
}
"""


def test_a_later_library_that_replaces_dlsym_is_asked(local):
    hook = compiled(local, "hook.so", "-shared", "-fPIC", source=DLSYM_HOOK)
    asking = "import ctypes; print(ctypes.CDLL('libc.so.6').answer())"
    assert local.run([*preloading(LIBRARY, hook).launcher, PYTHON, "-c", asking]).stdout == "42\n"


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
