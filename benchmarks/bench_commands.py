"""Wall time of importing poolwatch and of each one-shot command, beside an interpreter that does nothing."""

import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.measuring import interleave, report
from tests.servers.mysql import mysql_server
from tests.staging.mysql import staged

POOL = "from concurrent.futures import ThreadPoolExecutor; import poolwatch; "


def seconds(arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def time_each(commands):
    commands = {"": ["-c", ""], **commands}
    times = interleave({name: lambda one=one: seconds(one) for name, one in commands.items()}, 11)
    for name in list(commands)[1:]:
        added = median(ours - bare for ours, bare in zip(times[name], times[""], strict=True))
        report(f"{name}, beyond Python's own start", added * 1000, "ms")


def main():
    with mysql_server() as server, tempfile.TemporaryDirectory() as folder:
        database = {name: ["-m", "poolwatch", name, "--db", server.monitor_url] for name in ("check", "blockers")}
        time_each(
            {
                "import poolwatch": ["-c", "import poolwatch"],
                "import prometheus_client": ["-c", "import prometheus_client"],
                "the first watch()": ["-c", POOL + "poolwatch.watch(ThreadPoolExecutor(), name='main')"],
                "poolwatch.serve()": ["-c", POOL + "poolwatch.serve('127.0.0.1:0')"],
                "poolwatch --version": ["-m", "poolwatch", "--version"],
                "poolwatch assets": ["-m", "poolwatch", "assets", folder],
                **{f"poolwatch {name}, idle": command for name, command in database.items()},
            }
        )
        with staged(server) as stage:
            stage.pile_up(999)
            time_each({f"poolwatch {name}, 1,000 waiters": command for name, command in database.items()})


if __name__ == "__main__":
    main()
