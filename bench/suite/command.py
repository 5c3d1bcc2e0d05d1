"""The command line of bench/run."""

import argparse
import dataclasses
import difflib
import math
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from harness import BUILD, LIBRARY, ROOT, HostError, Unavailable, require

from . import report, results
from .model import GROUPS, GROUPS_ON_REQUEST, Row
from .rows import ROWS
from .runner import Progress, run_row
from .testbed import modelled_hosts, same_host, two_hosts
from .trial import BenchError, Options

TESTBEDS = {"one": same_host, "modelled": modelled_hosts, "two": two_hosts}
PAGE = ROOT / "docs/results.md"
NOT_SETTINGS = ("SHUNT_BUILD", "SHUNT_SECRET", "SHUNT_STATS_DIR")

DESCRIPTION = """Runs Shunt side by side with TCP and other baselines, and writes tables, JSON and
charts. New rows replace their earlier results in the output folder; the others stay."""

EPILOG = """SHUNT_BUILD names the build folder, other SHUNT_* variables reach the preloaded
programs, and LAB_HOSTS=NAME=ADDRESS,NAME=ADDRESS puts two real hosts in place of the guests. The
exit status is 1 if a sample failed or took the wrong path, and 2 if the suite could not run. A
missed target is only reported."""


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")


def _whole(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench/run", description=DESCRIPTION, epilog=EPILOG)
    add = parser.add_argument
    add("names", nargs="*", metavar="ROW|GROUP",
        help="also `local`, for the same-host rows but Spark and churn, and `all` "
             f"(default: all but {' and '.join(GROUPS_ON_REQUEST)})")
    add("--list", action="store_true", help="list the groups, rows and variants")
    add("--repeats", type=_whole, default=3, metavar="N", help="samples of each case (default 3)")
    add("--seconds", type=_positive, default=1, metavar="S",
        help="length of a sample; some rows take a fixed share of it (default 1)")
    add("--churn-seconds", type=_positive, default=600, metavar="S", help="default 600")
    add("--only", type=lambda text: [name.strip() for name in text.split(",")], default=[],
        metavar="VARIANT,...", help="run only these variants or cases, such as shunt or tcp@1024")
    add("--wrap", default="", metavar="COMMAND",
        help="run each program under COMMAND, where {side} stands for client or server")
    add("--verbose", action="store_true", help="show each command and its output")
    add("--out", type=Path, default=BUILD / "bench-results", metavar="FOLDER",
        help="default: bench-results in the build folder")
    add("--merge", type=Path, action="append", default=[], metavar="JSON",
        help="take in the rows of another results.json")
    add("--report", action="store_true", help="show and rewrite the report of all kept rows")
    add("--publish", action="store_true", help=f"put its brief form into {PAGE.relative_to(ROOT)}")
    return parser


def select(names: Sequence[str], only: Sequence[str] = ()) -> list[Row]:
    usual = [row for row in ROWS if row.group not in GROUPS_ON_REQUEST]
    choices = ({row.name: [row] for row in ROWS}
               | {group: [row for row in ROWS if row.group == group] for group in GROUPS}
               | {"local": [row for row in usual if row.hosts == "one" and row.group != "hadoop"],
                  "all": [row for row in ROWS if row.group != "cluster"]})
    for name in names:
        if name not in choices:
            guesses = " or ".join(difflib.get_close_matches(name, choices, 2))
            raise BenchError(f"no row or group is called {name!r}. "
                             + (f"Did you mean {guesses}?" if guesses else "See --list."))
    rows = [row for row in ROWS if any(row in choices[name] for name in names)] if names else usual
    return _narrow(rows, only) if only else rows


def _narrow(rows: Sequence[Row], only: Sequence[str]) -> list[Row]:
    known = {name for row in rows for case in row.cases for name in (case.name, case.variant.name)}
    if unknown := set(only) - known:
        raise BenchError(f"these rows have no variant {', '.join(sorted(unknown))}. See --list.")
    narrowed = [dataclasses.replace(row, cases=tuple(
        case for case in row.cases if case.name in only or case.variant.name in only))
        for row in rows]
    return [row for row in narrowed if row.cases]


def _list_rows() -> None:
    for group, title in GROUPS.items():
        print(f"{group}: {title}")
        for row in select([group]):
            variants = ", ".join(dict.fromkeys(case.variant.name for case in row.cases))
            print(f"  {row.name:23}{row.title} ({variants})")


def _build(rows: Sequence[Row]) -> None:
    require("meson", "ninja")
    shunt = any(case.variant.library == "shunt" for row in rows for case in row.cases)
    steps = [] if (BUILD / "build.ninja").exists() else [["meson", "setup", str(BUILD), str(ROOT)]]
    steps += [["ninja", "-C", str(BUILD), "bench-programs", *([LIBRARY.name] if shunt else [])]]
    if any(row.hosts == "modelled" for row in rows):
        steps += [["ninja", "-C", str(BUILD), "tests/model/fabric", "tests/model/libibverbs.so.1"]]
    for step in steps:
        done = subprocess.run(step, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode != 0:
            raise BenchError(f"{' '.join(step)} failed:\n{done.stdout[-4000:]}")


def _keep(folder: Path, new: results.Results) -> results.Results:
    """Merges `new` into the folder's results, rewrites its report, and returns them all."""
    file = folder / "results.json"
    kept = (results.load(file) if file.exists() else {}) | new
    if kept:
        folder.mkdir(parents=True, exist_ok=True)
        results.save(file, ROWS, kept)
        report.write(report.measured_rows(ROWS, kept), folder)
    return kept


def _run(rows: Sequence[Row], arguments: argparse.Namespace) -> results.Results:
    settings = {name: value for name, value in os.environ.items()
                if name.startswith("SHUNT_") and name not in NOT_SETTINGS}
    options = Options(arguments.seconds, arguments.churn_seconds, settings, arguments.wrap,
                      arguments.verbose)
    progress = Progress(rows, arguments.repeats)
    fresh: results.Results = {}
    _build(rows)
    for hosts, open_testbed in TESTBEDS.items():
        if chosen := [row for row in rows if row.hosts == hosts]:
            with open_testbed() as bed:
                for row in chosen:
                    fresh[row.name] = run_row(bed, row, arguments.repeats, options, progress)
                    _keep(arguments.out, fresh)  # an interruption loses one row at most
    return fresh


def _obey(arguments: argparse.Namespace) -> int:
    reporting = arguments.report or arguments.publish or arguments.merge
    rows = select(arguments.names, arguments.only) if arguments.names or not reporting else []
    kept = _keep(arguments.out, {name: result for file in arguments.merge
                                 for name, result in results.load(file).items()})
    fresh = _run(rows, arguments) if rows else {}
    measured = report.measured_rows(ROWS, kept | fresh if reporting else fresh)
    if not measured:
        raise BenchError(f"{arguments.out} has no results yet")
    print(report.as_text(measured))
    print(f"Tables, JSON and charts are in {arguments.out}")
    if arguments.publish:
        report.publish(measured, PAGE)
        print(f"Updated {PAGE}")
    return int(any(case.fault for result in fresh.values() for case in result.cases.values()))


def main(argv: Sequence[str]) -> int:
    arguments = _parser().parse_intermixed_args(argv)
    if arguments.list:
        _list_rows()
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _obey(arguments)
    except (BenchError, Unavailable, HostError, OSError, ValueError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"\nbench/run: interrupted; finished rows are in {arguments.out}", file=sys.stderr)
        return 130
