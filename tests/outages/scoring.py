"""Runs a program that stages an outage under `poolwatch run`, and judges the first finding.

The program prints ONSET when its trouble begins, and marks each line that a right answer may name with `# culprit`.
If its docstring mentions PostgreSQL, MySQL or Redis, it gets one in DATABASE_URL, and a database is watched too.
"""

import ast
import json
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.run.services import NOT_UP_YET, environment, under_run
from tests.servers.http import get
from tests.servers.mysql import mysql_server
from tests.servers.postgresql import postgresql_server
from tests.servers.processes import free_port, running, wait_until
from tests.servers.redis import redis_server

LIMIT_SECONDS = 30


@dataclass
class Result:
    seconds: float | None  # From the onset until it was named; None if it never was.
    status: dict

    @property
    def causes(self):
        return [one for one in self.status["findings"] if one["role"] == "cause"]

    def __str__(self):
        return "\n".join(
            f"  [{one['severity']} {one['role']} {one['kind']}] {one['headline']}. {one['story']}"
            + "".join(f"\n      > {step['text']}" for step in one["steps"] if one["role"] == "cause")
            for one in self.status["findings"]
        )


@contextmanager
def watched(program):
    """Yields a function that gives the status, and one that gives the program's output."""
    about = ast.get_docstring(ast.parse(program.read_text()))
    with ExitStack() as stack:
        folder, flags, variables = Path(stack.enter_context(tempfile.TemporaryDirectory())), [], {}
        if "Redis" in about:
            variables["DATABASE_URL"] = stack.enter_context(redis_server()).url
        elif "PostgreSQL" in about or "MySQL" in about:
            server = stack.enter_context(postgresql_server() if "PostgreSQL" in about else mysql_server("mysql-8.4"))
            variables["DATABASE_URL"], flags = server.app_url, [f"--db=main={server.monitor_url}"]
        port = free_port()
        command = [*under_run(port, *flags), sys.executable, "-B", program]
        stack.enter_context(running(command, folder / "log", cwd=folder, env=environment(folder, **variables), stop=9))

        def status():
            url = f"http://127.0.0.1:{port}/api/status"
            return json.loads(wait_until(lambda: get(url, timeout=60), ignoring=NOT_UP_YET))

        yield status, (folder / "log").read_text


def score(program):
    """It is named once the first finding is a cause that gives a culprit's line, and has been so twice running."""
    lines = enumerate(program.read_text().splitlines(), 1)
    culprits = [f"`{program.name}:{number}`" for number, line in lines if "# culprit" in line]
    with watched(program) as (status, output):
        wait_until(lambda: "ONSET" in output(), timeout=90)
        began, named_after = time.monotonic(), None
        while (elapsed := time.monotonic() - began) < LIMIT_SECONDS or named_after:
            result = Result(named_after, status())
            told = json.dumps(result.causes[:1])
            if not any(culprit in told for culprit in culprits):
                named_after = None
            elif named_after:
                return result
            else:
                named_after = elapsed or 0.001
            time.sleep(2)  # As the page does.
        return Result(None, result.status)
