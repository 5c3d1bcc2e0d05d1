"""Where the checkout and its builds are, and how a program is given Shunt."""

import contextlib
import fcntl
import functools
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHUNT_BUILD") or ROOT / "build").resolve()
CACHE = Path(os.environ.get("TEST_CACHE") or "/var/tmp/shunt-cache").resolve()
LIBRARY = BUILD / "libshunt.so"
SECRET = "a secret for the tests alone"

# Debian leaves these out of an ordinary user's PATH, and they hold nft, ip and depmod.
os.environ["PATH"] += ":/usr/sbin:/sbin"


class Unavailable(Exception):
    """This machine lacks something that a test needs. The test skips, or in CI fails."""


def require(*programs: str | Path) -> None:
    missing = [str(program) for program in programs if not shutil.which(program)]
    if missing:
        raise Unavailable(f"not installed: {', '.join(missing)} (scripts/test installs them)")


def require_other_users() -> None:
    """A user namespace that an ordinary user has made holds only that one."""
    if os.geteuid() != 0 or int(Path("/proc/self/uid_map").read_text().split()[2]) < 65535:
        raise Unavailable("only root can run programs as other users")


def shunt_env(library: Path = LIBRARY, **settings: object) -> dict[str, str]:
    """shunt_env(after=0) preloads Shunt with SHUNT_AFTER=0. A setting of None is left out."""
    if not library.exists():  # the loader would only warn, and run the program on TCP
        raise FileNotFoundError(f"{library} is not built")
    variables = {f"SHUNT_{name.upper()}": str(value)
                 for name, value in settings.items() if value is not None}
    return {"LD_PRELOAD": str(library), **variables}


@contextlib.contextmanager
def _alone_with(folder: Path) -> Iterator[None]:
    """Two tests that run at once may need the same folder made."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder in the cache, which `fill` makes the first time. One cut short is not kept."""
    folder, draft = CACHE / name, CACHE / f"{name}.{os.getpid()}"
    with _alone_with(folder):
        if not folder.exists():
            draft.mkdir()
            try:
                fill(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def _build_step(*argv: str | Path, **env: str) -> None:
    done = subprocess.run(["nice", *argv], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, env={**os.environ, **env})
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, argv))} failed:\n{done.stdout[-8000:]}")


@functools.cache
def sanitized_build(sanitizers: str, *targets: str) -> Path:
    """Builds `targets`, or everything, with meson's b_sanitize option, once per run."""
    folder = BUILD / f"sanitize-{sanitizers.replace(',', '-')}"
    with _alone_with(folder):
        if not (folder / "build.ninja").exists():
            _build_step("meson", "setup", folder, ROOT, f"-Db_sanitize={sanitizers}",
                        "-Db_lundef=false", "-Doptimization=1", "-Dtests=enabled", "-Dbench=false")
        _build_step("ninja", "--quiet", "-C", folder, *targets)
    return folder


@functools.cache
def fuzzer_build() -> Path:
    """The folder of the fuzzers, built by clang with ASan and UBSan."""
    require("clang")
    folder = BUILD / "fuzzers"
    if not (folder / "build.ninja").exists():
        _build_step("meson", "setup", folder, ROOT, "-Db_sanitize=address,undefined",
                    "-Db_lundef=false", "-Doptimization=1", "-Dtests=enabled", "-Dfuzzers=true",
                    "-Dc_args=-DSHUNT_FUZZING -fsanitize=fuzzer-no-link -fno-sanitize-recover=all",
                    CC="clang")
    _build_step("ninja", "--quiet", "-C", folder, "fuzzers")
    return folder / "tests/fuzz"
