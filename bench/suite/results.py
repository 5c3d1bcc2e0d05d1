"""The samples of each row, their statistics and verdicts, and the JSON file that keeps them."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from .metrics import Figures
from .model import Row, Target
from .paths import Evidence
from .trial import BenchError

FORMAT = 1


@dataclass
class CaseResult:
    samples: list[Figures] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    fault: str | None = None  # a failure or a wrong path; either voids the figures

    def values(self, metric: str) -> list[float]:
        return [] if self.fault else [sample[metric] for sample in self.samples if metric in sample]

    def median(self, metric: str) -> float | None:
        return statistics.median(values) if (values := self.values(metric)) else None

    def spread(self, metric: str) -> float | None:
        """Half the range of the repeats, as a share of their median."""
        values, median = self.values(metric), self.median(metric)
        return (max(values) - min(values)) / 2 / median if median and len(values) > 1 else None


@dataclass
class RowResult:
    machine: str
    emulated: bool
    date: str
    commit: str
    repeats: int
    seconds: float
    settings: dict[str, str] = field(default_factory=dict)
    cases: dict[str, CaseResult] = field(default_factory=dict)

    def case(self, name: str) -> CaseResult:
        return self.cases.get(name, CaseResult())


Results = dict[str, RowResult]


class Verdict(NamedTuple):
    outcome: Literal["met", "missed", "failed", "not measured"]
    value: float | None = None  # what the target bounds: the median of the repeats
    interval: tuple[float, float] | None = None  # of that median, with 95% confidence
    close: bool = False  # the bound lies within that, or without it, among the repeats


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """By the sign test, which assumes nothing about the noise, but needs six values."""
    count, ranked = len(values), sorted(values)
    outside = sum(1 for rank in range(count)
                  if sum(math.comb(count, below) for below in range(rank + 1)) / 2**count <= 0.025)
    return (ranked[outside - 1], ranked[-outside]) if outside else None


def judge(target: Target, result: RowResult) -> Verdict:
    """Ratios are taken within each round, since the machine's speed drifts."""
    cases = [result.case(name) for name in (target.case, target.baseline) if name]
    if any(case.fault for case in cases):
        return Verdict("failed")
    series = [case.values(target.metric) for case in cases]
    if not all(series):
        return Verdict("not measured")
    repeats = list(map(target.ratio, *series)) if target.baseline else series[0]
    value, interval = statistics.median(repeats), median_interval(repeats)
    return Verdict("met" if target.holds(value) else "missed", value, interval,
                   len(set(map(target.holds, interval or repeats))) > 1)


def _with_summary(row: Row, result: RowResult) -> dict[str, Any]:
    """Medians and verdicts are for other readers: loading ignores them and works them out anew."""
    medians = {name: {metric: case.median(metric) for metric in case.samples[0]}
               for name, case in result.cases.items() if case.samples}
    targets = [asdict(target) | judge(target, result)._asdict() for target in row.targets]
    return {"title": row.title, "medians": medians, "targets": targets, "run": asdict(result)}


def save(path: Path, rows: tuple[Row, ...], results: Results) -> None:
    document = {row.name: _with_summary(row, results[row.name])
                for row in rows if row.name in results}
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps({"format": FORMAT, "rows": document}, indent=1) + "\n")
    draft.replace(path)


def _row_result(run: dict[str, Any]) -> RowResult:
    cases = {name: CaseResult(case["samples"], [Evidence(**each) for each in case["evidence"]],
                              case["fault"])
             for name, case in run["cases"].items()}
    return replace(RowResult(**run), cases=cases)


def load(path: Path) -> Results:
    try:
        document = json.loads(path.read_text())
        if document["format"] != FORMAT:
            raise ValueError(f"its format is {document['format']}, not {FORMAT}")
        return {name: _row_result(row["run"]) for name, row in document["rows"].items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BenchError(f"cannot read results from {path}: {error}") from error
