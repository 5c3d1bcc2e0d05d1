"""The samples of each row, their statistics and verdicts, and the JSON file that keeps them."""

import json
import statistics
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
    value: float | None = None  # what the target bounds: a figure, or a ratio of medians
    close: bool = False  # single repeats fall on both sides of the bound


def judge(target: Target, result: RowResult) -> Verdict:
    cases = [result.case(name) for name in (target.case, target.baseline) if name]
    if any(case.fault for case in cases):
        return Verdict("failed")
    series = [case.values(target.metric) for case in cases]
    if not all(series):
        return Verdict("not measured")
    if target.baseline:
        value = target.ratio(*(statistics.median(values) for values in series))
        repeats = list(map(target.ratio, *series))
    else:
        value, repeats = statistics.median(series[0]), series[0]
    return Verdict("met" if target.holds(value) else "missed", value,
                   len(set(map(target.holds, repeats))) > 1)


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
