"""Builds an earlier release from git history, once for each cache."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import CACHE, ROOT, Unavailable, require

COMMITS = {"0.1.0": "826457a", "0.2.0": "4535018"}


class Release(NamedTuple):
    library: Path
    command: Path
    include: Path
    version: str = ""


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-8000:]
    return done.stdout


def build_into(folder, commit):
    require("git", "meson", "ninja")
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", commit],
                      capture_output=True).returncode != 0:
        raise Unavailable(f"commit {commit} is not in this checkout's git history")
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        run("tar", "-x", input=run("git", "-C", ROOT, "archive", commit), cwd=work)
        run("meson", "setup", "build", "--prefix", f"{work}/installed", "--libdir=lib",
            "-Dtests=disabled", "-Dbench=false", "-Doptimization=0", "-Ddebug=false", cwd=work)
        run("meson", "install", "-C", "build", cwd=work)
        # Another run may have been quicker.
        if not folder.exists():
            Path(work, "installed").rename(folder)


def release(version):
    folder = CACHE / f"release-{COMMITS[version]}"
    if not folder.exists():
        build_into(folder, COMMITS[version])
    return Release(folder / "lib/libshunt.so", folder / "bin/shunt", folder / "include", version)
