"""The report's tables, as plain text or Markdown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import metrics
from .metrics import METRICS
from .model import Case, Row, Target
from .results import CaseResult, RowResult, judge

Measured = Sequence[tuple[Row, RowResult]]


class Table(NamedTuple):
    header: list[str]
    lines: list[list[str]]

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.lines)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip()
                         for line in (self.header, ["-" * width for width in widths], *self.lines))

    def markdown(self) -> str:
        return "\n".join(f"| {' | '.join(line)} |"
                         for line in (self.header, ["---"] * len(self.header), *self.lines))


def write_x(row: Row, x: int) -> str:
    return metrics.size(x) if str(row.axis).endswith("size") else f"{x:,}"


def _label(row: Row, case: Case) -> str:
    return case.variant.label + ("" if case.x is None else f" at {write_x(row, case.x)}")


def _figure(result: CaseResult, metric: str) -> str:
    median = result.median(metric)
    return "" if median is None else METRICS[metric].write(median)


def _with_spread(result: CaseResult, metric: str) -> str:
    spread = result.spread(metric)
    if result.fault:
        return "failed"
    return _figure(result, metric) + ("" if spread is None else f" ±{spread:.0%}")


def _capital(text: str) -> str:
    return text if text == "p99" else text[0].upper() + text[1:]


def _target_line(row: Row, result: RowResult, target: Target) -> list[str]:
    cases = {case.name: case for case in row.cases}
    verdict = judge(target, result)
    measure = METRICS[target.metric].label
    if target.case != "shunt":
        measure += f" ({_label(row, cases[target.case])})"
    against = ratio = ""
    if target.baseline and verdict.value is not None:
        against = (f"{_figure(result.case(target.baseline), target.metric)} "
                   f"({_label(row, cases[target.baseline])})")
        ratio = target.write(verdict.value)
        if verdict.interval:
            ends = (target.write(end).partition("×")[0] for end in verdict.interval)
            ratio += f" ({' to '.join(ends)})"
    outcome = verdict.outcome if verdict.outcome == "met" else verdict.outcome.upper()
    return [measure, _figure(result.case(target.case), target.metric), against, ratio,
            f"{target.relation} {target.write(target.bound)}",
            outcome + (", within noise" if verdict.close else "")]


def targets_table(measured: Measured) -> Table:
    return Table(["Row", "Measure", "Shunt", "Against", "Ratio", "Target", "Verdict"],
                 [["" if number else row.title, *_target_line(row, result, target)]
                  for row, result in measured for number, target in enumerate(row.targets)])


def _path(case: Case, result: CaseResult) -> str:
    """The path that was checked, with the kernel's evidence for it."""
    if case.variant.path in ("none", "tcp") or result.fault:
        return "tcp" if case.variant.path == "tcp" and not result.fault else ""
    worst = max(each.tcp_share for each in result.evidence)
    return f"{case.variant.path} ({worst:.1%} on TCP)"


def _figure_lines(row: Row, result: RowResult) -> Iterator[list[str]]:
    title = row.title
    for case in row.cases:
        if found := result.cases.get(case.name):
            yield [title, _label(row, case), _with_spread(found, row.metric),
                   *(_figure(found, metric) for metric in ("latency_us", "p99_us", "cpu_us")),
                   _path(case, found)]
            title = ""


def figures_table(measured: Measured) -> Table:
    return Table(["Row", "Variant", "Result", "Median latency", "p99", "CPU per operation", "Path"],
                 [line for row, result in measured for line in _figure_lines(row, result)])


def counts_table(row: Row, result: RowResult, counts: Sequence[str]) -> Table:
    return Table([row.title, *(_label(row, case) for case in row.cases)],
                 [[_capital(METRICS[metric].label),
                   *(_figure(result.case(case.name), metric) or "not measured"
                     for case in row.cases)]
                  for metric in counts])


def sweep_table(row: Row, result: RowResult) -> Table:
    variants = dict.fromkeys(case.variant for case in row.cases)
    xs = sorted({case.x for case in row.cases if case.x is not None})
    return Table([row.title, *(variant.label for variant in variants)],
                 [[write_x(row, x), *(_with_spread(result.case(f"{variant.name}@{x}"), row.metric)
                                      for variant in variants)]
                  for x in xs])


def faults_table(measured: Measured) -> Table:
    return Table(["Row", "Case", "Fault"],
                 [[row.title, name, case.fault.partition("\n")[0].replace("|", "/")[-120:]]
                  for row, result in measured for name, case in result.cases.items() if case.fault])
