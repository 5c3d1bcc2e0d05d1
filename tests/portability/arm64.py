"""An emulated arm64 machine with 16 KiB pages, which runs one script and stops."""

import re
import shutil
import subprocess

from harness import cached, require

KERNEL = "linux-image-6.12-arm64-16k"
LIBC = "/usr/aarch64-linux-gnu/lib"
SHELLS = {"busybox-static": "bin", "busybox": "usr/bin"}
INIT = """#!/bin/busybox sh
/usr/bin/busybox --install -s /bin
ln -s /bin/env /usr/bin
mkdir -p /proc /dev /tmp
mount -t proc none /proc
mount -t devtmpfs none /dev
insmod /inet_diag.ko.xz
insmod /tcp_diag.ko.xz
ip link set lo up
sh /script
echo "The script's status is $?"
poweroff -f
"""


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def fetch(folder):
    """apt gets lists of its own, so that this machine need not know of arm64.

    Some cases need a shell that runs Shunt, and others a static one that cannot.
    """
    apt = folder / "apt"
    (apt / "partial").mkdir(parents=True)
    options = [f"-o{option}" for option in (
        "APT::Architecture=arm64", "APT::Architectures=arm64", f"Dir::State::Lists={apt}",
        f"Dir::Cache={apt}", "Dir::State::status=/dev/null", "APT::Sandbox::User=root")]
    run("apt-get", *options, "-qq", "update")
    kernel = re.search(r"Depends: (\S+)", run("apt-cache", *options, "depends", KERNEL))[1]
    run("apt-get", *options, "-qq", "download", kernel, *SHELLS, cwd=apt)
    run("dpkg-deb", "--extract", next(apt.glob(f"{kernel}_*.deb")), apt)
    for package, place in SHELLS.items():
        run("dpkg-deb", "--extract", next(apt.glob(f"{package}_*.deb")), apt)
        (folder / "root" / place).mkdir(parents=True)
        shutil.copy(apt / "bin/busybox", folder / "root" / place)
    shutil.copy(next(apt.glob("boot/vmlinuz-*")), folder / "vmlinuz")
    for module in ("inet_diag", "tcp_diag"):
        shutil.copy(next(apt.rglob(f"{module}.ko.xz")), folder / "root")
    shutil.rmtree(apt)


def run_on_arm64(root, script, timeout):
    """Adds a system to the files in `root`. Returns what the script has printed."""
    require("qemu-system-aarch64", "cpio")
    system = cached(f"{KERNEL}-shells", fetch)
    shutil.copytree(system / "root", root, dirs_exist_ok=True)
    shutil.copytree(LIBC, root / "lib", dirs_exist_ok=True, ignore=shutil.ignore_patterns(
        "*.a", "*.o", "*.so", "*san.so*", "libstdc++*"))
    (root / "script").write_text(script)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0 >../initrd", cwd=root)
    output = run("qemu-system-aarch64", "-machine", "virt", "-cpu", "neoverse-n1", "-smp", "2",
                 "-m", "1536", "-nographic", "-nic", "none", "-no-reboot",
                 "-kernel", system / "vmlinuz", "-initrd", root.parent / "initrd",
                 "-append", "quiet panic=-1", stdin=subprocess.DEVNULL, timeout=timeout)
    assert "The script's status is 0" in output, re.sub(r"(?m)^ok .*\n", "", output)[-20_000:]
    return output
