"""Each check of scripts/lint."""

import os
import subprocess

import pytest

from harness import BUILD, ROOT


@pytest.mark.parametrize("check", ["clang-format", "clang-tidy", "shellcheck", "flake8", "mypy",
                                   pytest.param("clang-tidy-deep", marks=pytest.mark.slow)])
def test_sources_are_clean(check):
    lint = subprocess.run(["nice", ROOT / "scripts/lint", check],
                          env={**os.environ, "SHUNT_BUILD": BUILD},
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if lint.returncode != 0:
        pytest.fail(lint.stdout, pytrace=False)
