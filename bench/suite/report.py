"""Puts the tables and charts together: for the terminal, a folder, or the manual."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from . import tables
from .charts import chart
from .model import GROUPS, Row
from .results import Results, judge
from .tables import Measured, Table
from .trial import BenchError

BEGIN = "<!-- results: written by bench/run --publish -->"
END = "<!-- end of results -->"

EMULATION = ("Times and rates from guests are emulation's. They compare users of one emulated "
             "link and say nothing of hardware.")


def measured_rows(rows: tuple[Row, ...], results: Results) -> Measured:
    return [(row, results[row.name]) for row in rows if row.name in results]


def _conditions(measured: Measured) -> str:
    commits: dict[tuple[str, str, str], list[str]] = {}
    for row, result in measured:
        settings = "".join(f", {name}={value}" for name, value in result.settings.items())
        runs = (f"{result.seconds:g} s of churn" if row.group == "churn"
                else f"--repeats {result.repeats} --seconds {result.seconds:g}")
        commits.setdefault((result.machine, result.date, runs + settings), []).append(result.commit)
    sentences = [f"Measured on {machine} ({date}, commit {', '.join(dict.fromkeys(names))}, {how})."
                 for (machine, date, how), names in commits.items()]
    if any(result.emulated for _, result in measured):
        sentences.append(EMULATION)
    return " ".join(sentences)


def _tally(measured: Measured) -> str:
    outcomes = [judge(target, result).outcome for row, result in measured for target in row.targets]
    counts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes).most_common())
    return f"Targets: {counts or 'none in these rows'}."


def _blocks(measured: Measured, chart_folder: str | None,
            brief: bool = False) -> Iterator[str | Table]:
    """The brief form has a row's targets or its chart, and no condition twice running."""
    conditions = None
    yield _tally(measured)
    yield tables.faults_table(measured)
    for group, title in GROUPS.items():
        members = [(row, result) for row, result in measured if row.group == group]
        if not members:
            continue
        yield f"### {title}"
        before, conditions = conditions, _conditions(members)
        if not brief or conditions != before:
            yield conditions
        yield tables.targets_table(members)
        yield tables.figures_table([(row, result) for row, result in members
                                    if not (row.counts or row.charted or brief and row.targets)])
        for row, result in members:
            is_drawn = row.charted and chart_folder is not None and chart(row, result)
            if is_drawn:
                yield f"![{row.title}]({chart_folder}{row.name}.svg)"
            if row.charted and not (brief and is_drawn):
                yield tables.sweep_table(row, result)
            if not (brief and row.targets):
                yield tables.counts_table(row, result, row.counts)


def as_text(measured: Measured) -> str:
    return "\n\n".join(block.removeprefix("### ") if isinstance(block, str) else block.text()
                       for block in _blocks(measured, None)
                       if isinstance(block, str) or block.lines) + "\n"


def as_markdown(measured: Measured, chart_folder: str = "", brief: bool = False) -> str:
    return "\n\n".join(block if isinstance(block, str) else block.markdown()
                       for block in _blocks(measured, chart_folder, brief)
                       if isinstance(block, str) or block.lines) + "\n"


def _write_charts(measured: Measured, folder: Path) -> None:
    for row, result in measured:
        if row.charted and (drawing := chart(row, result)):
            folder.mkdir(exist_ok=True)
            (folder / f"{row.name}.svg").write_text(drawing)


def write(measured: Measured, folder: Path) -> None:
    (folder / "results.txt").write_text(as_text(measured))
    (folder / "results.md").write_text(as_markdown(measured))
    _write_charts(measured, folder)


def publish(measured: Measured, page: Path) -> None:
    """Replaces what lies between the page's two markers."""
    before, _, rest = page.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise BenchError(f"{page} needs the lines {BEGIN} and {END}")
    text = as_markdown(measured, "charts/", brief=True)
    page.write_text(f"{before}{BEGIN}\n\n{text}\n{END}{after}")
    _write_charts(measured, page.parent / "charts")
