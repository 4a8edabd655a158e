"""The library's tests again, each time in a new environment on another interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers.programs import require

ROOT = Path(__file__).parents[1]


def run(*command, **variables):
    result = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-3000:]
    return result.stdout


@pytest.mark.timeout(800)
@pytest.mark.parametrize("name", ["python-newest", pytest.param("python-free-threaded", marks=pytest.mark.slow)])
def test_the_librarys_tests_pass(name, tmp_path):
    for server in ("mysql-8.4", "postgresql"):
        require(server)  # The new environment has no means to fetch them.
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "venv/bin/python"
    run(*uv, "venv", "--python", require(name).program("python"), tmp_path / "venv")
    packages = ("--editable", ".", "psycopg", "--group", "library")
    run(*uv, "pip", "install", "--python", python, "--constraint", "requirements.lock", *packages)
    # Otherwise importing one extension that is not marked thread-safe would switch the GIL back on.
    options = ("-X", "gil=0") if "free-threaded" in name else ()
    tests = ("-m", "pytest", "-q", f"--basetemp={tmp_path}/tests", "tests/library")
    # psycopg's binary wheel lags behind new interpreters, so it uses the libpq beside this one.
    print(run(python, *options, *tests, LD_LIBRARY_PATH=str(require(name).root / "lib")))
