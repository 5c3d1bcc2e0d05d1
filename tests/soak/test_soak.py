"""Generated programs at default settings end as they do on kernel TCP."""
import re
import shlex
import subprocess

import pytest

from compatibility.releases import release
from harness import BUILD, PROFILES
from soak.place import PROGRAM, Place

JOBS = 6
# A long stop takes 12 s on TCP and again under Shunt, so those are left to the slow tests.
BRIEFLY = ["--without", "long-stops"]


def soak(place, *options):
    return subprocess.run([*place.argv, "--jobs", str(JOBS), *options], env=place.env,
                          capture_output=True, text=True, timeout=900)


def passes_off_tcp(place, *options):
    """Returns what the generator has printed."""
    result = soak(place, *options)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout[-30_000:]
    megabytes, percent = map(float, re.search(r"(\d+) MB, (\S+)% off TCP", result.stdout).groups())
    assert percent > 50, result.stdout
    if place.model:
        # Between two hosts that were taken for neighbours, the bytes would be on shm.
        sent = sum(port.bytes_sent() for devices in place.model.devices.values()
                   for device in devices for port in device.ports)
        assert sent > megabytes * 1e6 / 4
    return result.stdout.strip()


@pytest.mark.parametrize("on, seeds", [("shm", "1-60"), ("mlx5", "101-140")])
def test_programs_with_every_ingredient(on, seeds, report):
    with Place(on) as place:
        output = passes_off_tcp(place, "--seeds", seeds, *BRIEFLY)
    assert "in no program" not in output
    report(output)


@pytest.mark.parametrize("sanitizer, on, seeds", [
    ("thread", "shm", "201-210"), ("thread", "irdma", "211-218"),
    ("address", "shm", "221-232"), ("address", "bnxt_re", "241-250")])
def test_programs_under_a_sanitizer(sanitizer, on, seeds, report):
    with Place(on, sanitizer) as place:
        output = passes_off_tcp(place, "--seeds", seeds, *BRIEFLY)
    report(output.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize("on", ["shm", *PROFILES])
def test_more_programs_and_long_stops(on, report):
    with Place(on) as place:
        output = passes_off_tcp(place, "--seeds", "1001-1300")
    assert "in no program" not in output
    report(output)


def test_it_finds_the_wrong_bytes_of_release_0_2_0():
    """There, a large send after a one-shot event could put 256 KiB in the wrong place."""
    with Place(library=release("0.2.0").library) as place:
        result = soak(place, "--seeds", "1-200", "--only", "one-shot,series", "--patience", "3",
                      "--keep-going", "--seconds", "10")
    assert result.returncode == 1
    assert re.search(r"^FAILED seed \d+ under Shunt: wrong bytes: .* \+262144 bytes",
                     result.stdout, re.MULTILINE), result.stdout[-30_000:]
    assert "on kernel TCP" not in result.stdout


def test_a_hang_is_reported_with_a_command_that_repeats_it():
    with Place(library=BUILD / "tests/soak/liblose_wakeups.so") as place:
        result = soak(place, "--seeds", "1-20", "--only", "poll", "--patience", "1")
    assert result.returncode == 1
    failure, command = re.search(r"^(FAILED seed \d+ under Shunt: hang).*?^repeat: (.*?)$",
                                 result.stdout, re.MULTILINE | re.DOTALL).groups()
    assert re.search(r"thread \d+ last called poll", result.stdout)
    again = subprocess.run([*shlex.split(command), "--patience", "1"], capture_output=True,
                           text=True, env={"SHUNT_BUILD": str(BUILD), **place.env})
    assert again.returncode == 1 and again.stdout.startswith(failure), again


def test_leaving_an_ingredient_out_keeps_the_rest_of_the_plan():
    def plan(*options):
        text = subprocess.run([BUILD / PROGRAM, "--show", "--seeds", "1-20", *options],
                              capture_output=True, text=True, check=True).stdout
        return re.findall(r"^ +\d+  (.*)", text, re.MULTILINE)

    whole = plan()
    assert "dup" in whole
    assert plan("--without", "dup") == [step for step in whole if step != "dup"]
