"""Counts the instructions that run inside libshunt.so, with callgrind."""

import shutil
from collections import Counter

from harness import BUILD, LIBRARY, require

from ..metrics import Figures
from ..trial import BenchError, Trial
from .own import finish_traffic, start_traffic

ROUND_TRIPS = 200
CALLERS = {"counted_send": "send_instructions", "counted_receive": "receive_instructions",
           "counted_wait": "wait_instructions"}


def library_instructions(profile: str, library: str) -> Counter[str]:
    """Sums the library's own cost by the caller above it, from a profile with plain names."""
    totals: Counter[str] = Counter()
    in_library = inclusive = False
    metric = "other_instructions"
    for line in profile.splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            in_library = value.rpartition("/")[2].startswith(library)
        elif key == "fn":
            chain = value.split("'")
            metric = next((CALLERS[f] for f in chain if f in CALLERS), "other_instructions")
        elif line[:1].isdigit() and in_library and not inclusive:
            totals[metric] += int(line.split()[1])
        inclusive = key == "calls"  # the next line has the callee's cost, which is counted there
    return totals


def instructions(trial: Trial, **options: object) -> Figures:
    require("valgrind")
    profile = trial.folder / "callgrind"
    callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile}",
                 "--zero-before=counting_begins", "--dump-before=counting_ends",
                 "--separate-callers=32", "--compress-strings=no", "--compress-pos=no",
                 "--fair-sched=yes", "--vgdb=no"]
    trial.settings["SHUNT_AFTER"] = "0"
    pause = 0.02 if trial.bed.emulated else 0.001
    printed = finish_traffic(trial, *start_traffic(trial, "lockstep", callgrind, count=ROUND_TRIPS,
                                                   settle=pause, **options))
    trial.note_bytes(printed)

    kept = shutil.copy(f"{profile}.1", BUILD / f"callgrind.{trial.variant.path}")
    with open(kept) as file:
        totals = library_instructions(file.read(), LIBRARY.name)
    if not totals["send_instructions"] or not totals["receive_instructions"]:
        raise BenchError(f"{kept} has no instructions of {LIBRARY.name} under send or recv")
    return {metric: totals[metric] / ROUND_TRIPS
            for metric in (*CALLERS.values(), "other_instructions")}
