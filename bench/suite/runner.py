"""Runs a row's cases side by side, and shows progress."""

import datetime
import functools
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence

from harness import ROOT, HostError, Unavailable

from .metrics import METRICS
from .model import Case, Row
from .paths import path_fault
from .results import CaseResult, RowResult
from .testbed import Testbed
from .trial import BenchError, Options, Trial


def schedule(row: Row, repeats: int) -> Iterator[Case]:
    """Every other round runs backwards, so that a drift in the machine's speed favours no case."""
    for repeat in range(1 if row.once else repeats):
        yield from reversed(row.cases) if repeat % 2 else row.cases


class Progress:
    def __init__(self, rows: Sequence[Row], repeats: int) -> None:
        self._total = sum(len(list(schedule(row, repeats))) for row in rows)
        self._done = 0
        self._start = time.monotonic()

    def begin(self, row: Row, case: Case) -> None:
        self._done += 1
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        print(f"[{self._done:3}/{self._total} {minutes:2}:{seconds:02}] "
              f"{row.name:22} {case.name:22}", end=" ", file=sys.stderr, flush=True)

    def end(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)


@functools.cache
def _commit() -> str:
    try:
        return subprocess.run(["git", "-C", ROOT, "describe", "--always", "--dirty"], text=True,
                              capture_output=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _sample(bed: Testbed, row: Row, case: Case, options: Options, result: CaseResult) -> str:
    """Adds a sample or a fault to `result`, and returns what to show."""
    try:
        with Trial(bed, case.variant, options, row.length) as trial:
            figures = case.workload(trial)
            evidence = trial.complete_evidence()
    # The harness raises AssertionError for a program that fails to start.
    except (BenchError, Unavailable, HostError, TimeoutError, AssertionError) as error:
        result.fault = str(error)
        return f"FAILED: {error}"
    if case.variant.path == "any" and evidence.payload_bytes:
        figures["tcp_share"] = min(evidence.tcp_share, 1)
    result.samples.append(figures)
    result.evidence.append(evidence)
    result.fault = path_fault(case.variant, evidence)
    shown = METRICS[row.metric].write(figures[row.metric])
    if result.fault:
        shown += f"  WRONG PATH: {result.fault}"
    return "\n    Shunt logged: ".join([shown, *dict.fromkeys(trial.warnings)])


def run_row(bed: Testbed, row: Row, repeats: int, options: Options,
            progress: Progress) -> RowResult:
    seconds = options.churn_seconds if row.group == "churn" else options.seconds
    result = RowResult(bed.describe(), bed.emulated, datetime.date.today().isoformat(), _commit(),
                       repeats, seconds, dict(options.settings),
                       {case.name: CaseResult() for case in row.cases})
    for case in schedule(row, repeats):
        so_far = result.cases[case.name]
        progress.begin(row, case)
        progress.end("skipped" if so_far.fault else _sample(bed, row, case, options, so_far))
    return result
