"""Other projects' own tests give the same results bare and under `poolwatch run`. They are fetched each time."""

import json
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
import sqlalchemy

from tests.run.services import under_run
from tests.servers.programs import require

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

UNITTEST = """
import json, sys, unittest
def tests(suite):
    return [suite] if isinstance(suite, unittest.TestCase) else [test for each in suite for test in tests(each)]
def passes(name):
    return unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromName(name)).wasSuccessful()
if __name__ == "__main__":
    names = [test.id() for test in tests(unittest.defaultTestLoader.loadTestsFromNames(sys.argv[2:]))]
    # Some race against a sleep, so on a busy machine each gets three tries.
    results = {name: any(passes(name) for _ in range(3)) for name in names}
    json.dump({"results": results, "watched": "poolwatch.tracking.registry" in sys.modules}, open(sys.argv[1], "w"))
"""
LOOP_MODULES = ("base_events", "events", "runners", "selector_events", "tasks", "threads", "unix_events")


def bare_and_under_run(run):
    with ThreadPoolExecutor(2) as both:
        return both.map(run, ("bare", "run"), ([], under_run()))


def differences(bare, watched):
    assert sum(bare.values()) > 0.9 * len(bare) > 50
    return {name: (bare.get(name), watched.get(name)) for name, _ in bare.items() ^ watched.items()}


@pytest.mark.parametrize(
    "modules",
    [["test.test_concurrent_futures"], [f"test.test_asyncio.test_{name}" for name in LOOP_MODULES]],
    ids=["executors", "event loops"],
)
def test_cpython(modules, tmp_path):
    python = require("cpython-tests")
    (driver := tmp_path / "driver.py").write_text(UNITTEST)

    def run(name, prefix):
        command = [*prefix, python.program("python3.11"), "-B", driver, tmp_path / name, *modules]
        with open(tmp_path / f"{name}.log", "w") as log:
            subprocess.run(command, env=python.environment, cwd=tmp_path, stdout=log, stderr=log, check=True)
        return json.loads((tmp_path / name).read_text())

    bare, watched = bare_and_under_run(run)

    assert (bare["watched"], watched["watched"]) == (False, True)
    assert differences(bare["results"], watched["results"]) == {}
    print(f"{len(bare['results'])} tests")


def test_sqlalchemy(tmp_path):
    wanted = f"sqlalchemy=={sqlalchemy.__version__}"
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary=sqlalchemy", f"--dest={tmp_path}"]
    subprocess.run([*download, wanted], check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path, filter="data")
    (source,) = tmp_path.glob("sqlalchemy-*/")

    def run(name, prefix):
        tests = ("-m", "pytest", "-p", "no:cloudcoil", f"--junitxml={tmp_path / name}", "test/engine/test_pool.py")
        subprocess.run([*prefix, sys.executable, *tests], cwd=source, capture_output=True, check=False)
        cases = ElementTree.parse(tmp_path / name).iter("testcase")
        return {
            (one.get("classname"), one.get("name")): not one.findall("failure") + one.findall("error") for one in cases
        }

    bare, watched = bare_and_under_run(run)

    assert differences(bare, watched) == {}
    print(f"{len(bare)} tests")
