"""CPython's own executor tests, run by the interpreter that they came with, against watched executors."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import prometheus_client
import pytest

import poolwatch
from tests.servers.programs import require

DRIVER = """
import sys, unittest
from concurrent import futures
sys.path += sys.argv[3:]
import poolwatch
from poolwatch.api.registries import trackers_for

kind, prefixes = sys.argv[1], tuple(sys.argv[2].split())

class Threads(futures.ThreadPoolExecutor):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        poolwatch.watch(self, name="tested")

class Processes(futures.ProcessPoolExecutor):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        poolwatch.watch(self, name="tested")

class Bounded(poolwatch.BoundedExecutor):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, name="tested", max_queue=1000, **kwargs)

futures.ThreadPoolExecutor = Bounded if kind == "bounded" else Threads
futures.ProcessPoolExecutor = Processes
# Three tests import the class by its name in a new interpreter, where it is not watched.
futures.ThreadPoolExecutor.__name__, Processes.__name__ = "ThreadPoolExecutor", "ProcessPoolExecutor"
from test import test_concurrent_futures as module

def passes(name):
    suite = unittest.defaultTestLoader.loadTestsFromName(name, module)
    return unittest.TextTestRunner().run(suite).wasSuccessful()

names = [
    f"{name}.{test}"
    for name, case in vars(module).items()
    if name.startswith(prefixes) and issubclass(case, unittest.TestCase)
    for test in unittest.defaultTestLoader.getTestCaseNames(case)
]
# Some of them race against a sleep, so on a busy machine each gets three tries.
failed = [name for name in names if not any(passes(name) for _ in range(3))]
assert not failed, failed
print(len(names), trackers_for().snapshot().executors[0].submitted)
"""

RUNS = (
    ("watched", "ThreadPool"),
    ("bounded", "ThreadPool"),
    ("watched", "ProcessPoolForkWait ProcessPoolForkAsCompleted ProcessPoolForkInit ProcessPoolForkFailing"),
    ("watched", "ProcessPoolForkProcessPool ProcessPoolForkExecutorDeadlock"),
)


@pytest.mark.timeout(400)
def test_cpythons_tests_pass_on_watched_pools_and_the_bounded_executor(tmp_path):
    python = require("cpython-tests")
    paths = [Path(module.__file__).parents[1] for module in (poolwatch, prometheus_client)]

    def run(arguments):
        command = [python.program("python3.11"), "-I", "-B", "-c", DRIVER, *arguments, *paths]
        return subprocess.run(command, env=python.environment, cwd=tmp_path, capture_output=True, text=True)

    with ThreadPoolExecutor(len(RUNS)) as runs:  # They mostly sleep.
        for result in runs.map(run, RUNS):
            assert result.returncode == 0, result.stderr[-5000:]
            tests, tasks = map(int, result.stdout.split()[-2:])
            assert tests > 10
            assert tasks > tests
