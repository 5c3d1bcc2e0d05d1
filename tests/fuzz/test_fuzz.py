"""A short, seeded run of each fuzzer. docs/testing.md says how to run one for longer."""

import re

import pytest

from harness import ROOT, fuzzer_build

# Inputs to try, and how many edges of code the run must at least have reached.
FUZZERS = {
    "counters": (100_000, 50),
    "doctor": (30_000, 25),
    "greeting": (30_000, 90),
    "neighbour": (2_000, 1600),
    "notes": (20_000, 380),
    "report_line": (50_000, 30),
    "secret_file": (50_000, 40),
    "settings": (50_000, 240),
    "vouch": (300_000, 25),
}


def test_every_fuzzer_is_run():
    assert set(FUZZERS) == {file.stem for file in (ROOT / "tests/fuzz").glob("*.c")}


@pytest.mark.parametrize("name", FUZZERS)
def test_fuzzer(local, name, report):
    runs, least_edges = FUZZERS[name]
    result = local.run([fuzzer_build() / name, "-seed=1", f"-runs={runs}", "-timeout=20",
                        "-len_control=0", "-max_len=2048", "-detect_leaks=0"],
                       {"ASAN_OPTIONS": "detect_leaks=0"}, timeout=300, cwd=local.scratch())
    edges = int(re.search(r"DONE +cov: (\d+)", result.stderr)[1])
    report(f"{runs:,} inputs, {edges} edges")
    assert edges >= least_edges


def test_no_byte_of_a_channel_frame_is_trusted(local):
    """Chance seldom finds these: each alters one byte, and then has each end wake the other."""
    folder = local.scratch()
    for place in range(48):
        (folder / str(place)).write_bytes(bytes([7, 0, place, 0xF0, 0, 0, 22, 30]))
    result = local.run([fuzzer_build() / "neighbour", "-detect_leaks=0", *folder.iterdir()],
                       {"ASAN_OPTIONS": "detect_leaks=0"}, cwd=folder)
    assert result.stderr.count("Executed") == 48
