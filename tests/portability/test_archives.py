"""The archives and RPMs work on the oldest glibc, on this one, and on arm64."""

import configparser
import re
import shutil
import subprocess
from ast import literal_eval

import pytest

from arm64 import run, run_on_arm64
from differential.outcome import matching_runs
from harness import BUILD, ROOT, cached, require

DIFFERENTIAL = sorted((ROOT / "tests/differential").glob("*/*.c"))
OLDEST_KERNEL = ["/usr/bin/python3", ROOT / "tests/programs/confine.py", "linux-4.18"]
NEWER_CALLS = ["*close_range*", "*closefrom*", "*pwait2*", "*execveat*", "*_Fork*"]


@pytest.fixture(scope="module")
def packaged(tmp_path_factory):
    """Gives the unpacked archive of an architecture. Its RPM lies beside it."""
    require("micromamba")
    output = tmp_path_factory.mktemp("package")

    def unpack(architecture):
        folder = output / architecture
        if not folder.exists():
            archive = run(ROOT / "scripts/package", "--only", architecture, output).split()[1]
            assert re.search(rf"/shunt-[\d.]+-linux-{architecture}\.tar\.gz$", archive)
            shutil.unpack_archive(archive, folder)
        return folder

    return unpack


def compile_differential(compiler, program, *options):
    subprocess.run([compiler, "-D_GNU_SOURCE", "-pthread", "-o", program, *DIFFERENTIAL, *options,
                    "-ldl", "-lrt",
                    *(f"-I{ROOT}/{folder}" for folder in ("src", "include", "tests/differential"))],
                   check=True)


def old_libgcc():
    """pthread_cancel loads it, and Debian's needs a newer glibc."""
    def fetch(folder):
        run("micromamba", "create", "--quiet", "--yes", "--prefix", folder / "prefix",
            "--override-channels", "--channel", "conda-forge", "libgcc")
    return cached("libgcc", fetch) / "prefix/lib"


def test_on_the_oldest_glibc_and_kernel(packaged, local, tmp_path, slow, report):
    shunt, cross = packaged("x86_64"), configparser.ConfigParser()
    cross.read_string(run(ROOT / "scripts/cross-file", "x86_64"))
    libraries = literal_eval(cross["properties"]["sysroot"]) + "/lib64"
    loader = f"{libraries}/ld-2.28.so"
    compile_differential(
        "cc", tmp_path / "differential", "-include", ROOT / "tests/portability/old_glibc.h",
        *(word for words in cross["built-in options"].values() for word in literal_eval(words)),
        f"-Wl,--dynamic-linker={loader},--disable-new-dtags,-rpath={libraries}:{old_libgcc()}")
    result = local.run([*OLDEST_KERNEL, tmp_path / "differential", "run", "--library",
                        shunt / "lib/libshunt.so", "--jobs", 4, "--part", "1/1" if slow else "1/7"],
                       check=False, timeout=900)
    report(f"{matching_runs(result.stdout, may_skip='io_uring')} runs")
    assert local.run([*OLDEST_KERNEL, tmp_path / "differential", "run", "*pwait2*",
                      "--library", shunt / "lib/libshunt.so"]).stdout.startswith("ok ")
    assert re.fullmatch(r"shunt [\d.]+ \(commit \S+, protocol \d+\)\n",
                        run(loader, "--library-path", libraries, shunt / "bin/shunt", "--version"))


def test_on_this_glibc_it_covers_the_newer_calls(packaged, local, report):
    shunt = packaged("x86_64")
    result = local.run([BUILD / "tests/differential/differential", "run", *NEWER_CALLS,
                        "--library", shunt / "lib/libshunt.so"], check=False)
    report(f"{matching_runs(result.stdout)} runs")

    def exports(library):
        return run("nm", "--dynamic", "--defined-only", "--just-symbols", library)

    assert exports(shunt / "lib/libshunt.so") == exports(BUILD / "libshunt.so")


def test_the_rpm_installs_and_is_removed_cleanly(packaged, local):
    [package], root = packaged("x86_64").parent.glob("*.x86_64.rpm"), local.scratch()
    rpm = ["rpm", "--root", root, "--dbpath", "/database", "--nodeps"]
    local.run([*rpm, "--install", package])
    before = local.tcp_bytes()
    local.run([root / "usr/bin/shunt", "run", "--require", BUILD / "tests/scenarios/duplex",
               "127.0.0.1", 32 << 20], {"SHUNT_WAIT_MS": 5000})
    assert local.tcp_bytes() - before < 1 << 20
    local.run([*rpm, "--erase", "shunt"])
    assert [path for path in (root / "usr").rglob("*") if path.is_file()] == []


@pytest.mark.slow
def test_on_arm64(packaged, tmp_path, report):
    root = shutil.copytree(packaged("aarch64"), tmp_path / "root/opt").parent
    compile_differential("aarch64-linux-gnu-gcc", root / "differential", "-O1")
    output = run_on_arm64(root, """set -e
        grep -m 1 KernelPageSize /proc/self/smaps
        SHUNT_TRANSPORTS=shm /opt/bin/shunt doctor
        run="/differential run --library /opt/lib/libshunt.so --slowness 4 --jobs 2"
        # glibc's own unwinder crashes if a signal has interrupted the loader as it binds a symbol.
        LD_BIND_NOW=1 $run
        # In about one run of thirty, the signal comes in the vDSO, which cannot be unwound.
        LD_BIND_NOW=1 $run --repeat 60 '*upgrades_after_abandoned*in_the_handler*'
        # Shunt's own unwinding must not crash in the loader, as it could in one run of three.
        $run --repeat 10 '*upgrades_after_abandoned*two_handlers*'""", timeout=3600)
    assert re.search("KernelPageSize: +16 kB", output)
    report(f"{matching_runs(output)} runs")
