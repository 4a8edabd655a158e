"""The contract of every integration, again with no call of `watch`."""

import re
import sys

import pytest

from tests.run.services import ROOT, finished, under_run
from tests.servers.processes import free_port


@pytest.mark.timeout(400)
@pytest.mark.parametrize("kind", ["executor", "connection_pool"])
def test_the_contract_holds_under_run(kind, tmp_path):
    port = free_port()
    tests = ("-m", "pytest", "-q", f"--basetemp={tmp_path}/tests", f"tests/library/test_{kind}_contract.py")
    variables = {"RUN_ENDPOINT": f"http://127.0.0.1:{port}", "TMPDIR": "/tmp"}  # PostgreSQL's user must reach it.

    done = finished([*under_run(port), sys.executable, *tests], tmp_path, variables=variables, cwd=ROOT, timeout=380)

    assert done.returncode == 0, done.stdout[-6000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 10
    assert "poolwatch:" not in done.stderr
