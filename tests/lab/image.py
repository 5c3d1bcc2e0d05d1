"""Builds the guests' kernel and initial RAM disk from Debian's packages, once per recipe."""

import fcntl
import hashlib
import lzma
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

SERIES = "6.12"
KERNEL_PACKAGE = f"linux-image-{SERIES}-amd64"
BUSYBOX = Path("/bin/busybox")
INIT = Path(__file__).with_name("init")
TOOLS = ("apt-get", "dpkg-deb", "depmod", "modprobe", "cpio", "make", "xz", str(BUSYBOX))
MODULES = """
    virtio_pci virtio_net virtio_console 9pnet_virtio 9p
    crc32_generic crc32c_generic libcrc32c rdma_rxe rdma_ucm ib_uverbs overlay
    tcp_diag udp_diag unix_diag veth nf_tables nft_numgen sch_netem
""".split()


def cached_image(cache: Path) -> Path:
    """Returns a folder that holds `vmlinuz` and `initrd`."""
    recipe = hashlib.sha256(Path(__file__).read_bytes() + INIT.read_bytes()).hexdigest()
    image = cache / f"lab-{recipe[:16]}"
    if image.exists():
        return image
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "lab.lock", "w") as lock, tempfile.TemporaryDirectory(dir=cache) as work:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            _build(Path(work)).rename(image)
    return image


def _run(*argv: object, cwd: Path | None = None, stdin: str = "") -> str:
    words = [str(word) for word in argv]
    done = subprocess.run(words, cwd=cwd, input=stdin, text=True, capture_output=True, timeout=600)
    if done.returncode != 0:
        raise RuntimeError(f"building the lab's image: {' '.join(words)}: {done.stderr}")
    return done.stdout


def _dependencies(package: str) -> list[str]:
    return re.findall(r"Depends: (\S+)", _run("apt-cache", "depends", package))


def _unpack(root: Path, *packages: str) -> Path:
    """Downloads packages without installing them, and puts their files under `root`."""
    root.mkdir()
    _run("apt-get", "download", *packages, cwd=root)
    for archive in root.glob("*.deb"):
        _run("dpkg-deb", "--extract", archive, root)
    return root


def _build_siw(root: Path, version: str) -> Path:
    """Debian's kernels leave soft-iWARP out, but it builds against their headers."""
    package, source = f"linux-headers-{version}", f"linux-source-{SERIES}"
    parts = [name for name in _dependencies(package) if re.match("linux-(headers|kbuild)", name)]
    _unpack(root, source, package, *parts)
    _run("tar", "--extract", "--strip-components=4", "--file",
         root / f"usr/src/{source}.tar.xz", f"{source}/drivers/infiniband/sw/siw", cwd=root)

    headers = root / "usr/src" / package
    makefile = headers / "Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))
    (headers / "vmlinux").unlink(missing_ok=True)  # with it, the build would need pahole
    _run("make", f"--jobs={os.cpu_count()}", "-C", headers, f"M={root / 'siw'}",
         "CONFIG_RDMA_SIW=m", "modules")
    return root / "siw/siw.ko"


def _copy_modules(kernel: Path, version: str, target: Path) -> None:
    _run("depmod", "--basedir", kernel, version)
    plan = _run("modprobe", "--dirname", kernel, "--set-version", version, "--show-depends",
                "--all", *MODULES)
    order = []
    for file in map(Path, dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.MULTILINE))):
        name = file.name.removesuffix(".xz")
        code = file.read_bytes()
        (target / name).write_bytes(lzma.decompress(code) if file.suffix == ".xz" else code)
        order.append(f"{name}\n")
    (target / "order").write_text("".join(order))


def _build(work: Path) -> Path:
    kernel = _unpack(work / "kernel", _dependencies(KERNEL_PACKAGE)[0])
    version = next((kernel / "lib/modules").iterdir()).name
    root, image = work / "root", work / "image"
    for folder in ("bin", "modules", "host", "fresh", "shared"):
        (root / folder).mkdir(parents=True)
    _copy_modules(kernel, version, root / "modules")
    shutil.copy(_build_siw(work / "source", version), root / "modules")
    shutil.copy(BUSYBOX, root / "bin")
    shutil.copy(INIT, root / "init")
    (root / "init").chmod(0o755)

    image.mkdir()
    shutil.copy(kernel / f"boot/vmlinuz-{version}", image / "vmlinuz")
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    _run("cpio", "--create", "--format=newc", "--owner=0:0", "-O", image / "initrd",
         cwd=root, stdin=names)
    return image
