"""Fetches Hadoop's own jars from Maven Central."""

import hashlib
import subprocess
from pathlib import Path

from harness import CACHE, cached, require

POM = Path(__file__).with_name("pom.xml")
PROGRAMS = Path(__file__).with_name("programs")


def hadoop_home() -> Path:
    """A folder with `jars` for every class path, and the jar of Spark's shuffle service."""
    def fetch(folder: Path) -> None:
        require("mvn")
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", POM,
                        f"-Dmaven.repo.local={CACHE}/maven",
                        "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
                        "-DincludeScope=runtime", f"-DoutputDirectory={folder}/jars"], check=True)
        next(folder.glob("jars/spark-network-yarn*")).rename(folder / "spark-shuffle.jar")

    return cached(f"hadoop-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}", fetch)
