"""The manual's own commands, so that the tests run what a reader would."""

from harness import ROOT


def recipe(heading: str) -> str:
    """The first block of code under that heading."""
    page = (ROOT / "docs/spark-hadoop.md").read_text()
    return page.split(f"\n## {heading}\n")[1].split("```")[1].partition("\n")[2]
