"""Each meson test of the suite `unit`, as built and again under ASan and UBSan."""

import json

import pytest

from harness import BUILD

# The sanitizer's own signal stack does not survive pthread_cancel.
SANITIZER_OPTIONS = {"ASAN_OPTIONS": "use_sigaltstack=0",
                     "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"}


def unit_tests():
    tests = json.loads((BUILD / "meson-info/intro-tests.json").read_text())
    return [test["name"] for test in tests if "shunt:unit" in test["suite"]]


@pytest.mark.parametrize("name", unit_tests())
@pytest.mark.parametrize("build_fixture", ["build", "asan_build"], ids=["plain", "sanitized"])
def test_unit(request, local, build_fixture, name):
    folder = request.getfixturevalue(build_fixture)
    result = local.run(["meson", "test", "-C", folder, "--no-rebuild", "--print-errorlogs",
                        "--suite", "unit", name], env=SANITIZER_OPTIONS, timeout=900)
    assert " OK " in result.stdout, "meson counts a skipped test as a success"
