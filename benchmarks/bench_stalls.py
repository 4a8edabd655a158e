"""What it costs a program with 5,000 stuck threads to be asked, again and again, what they wait for."""

import json
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.measuring import report
from tests.run.services import script
from tests.servers.http import get

SECONDS = 30
PROGRAM = """
    import os, socket, threading, time
    from concurrent.futures import ThreadPoolExecutor
    threading.stack_size(256 * 1024)
    quiet, other_end = socket.socketpair()
    def descend(depth):
        return descend(depth - 1) if depth else quiet.recv(1)
    pool = ThreadPoolExecutor(5000, "stuck")
    for _ in range(5000):
        pool.submit(descend, 30)
    while not os.path.exists("queue"): time.sleep(0.1)
    while True:
        pool.submit(int)
        time.sleep(1)
"""


def main():
    with tempfile.TemporaryDirectory() as folder, script(Path(folder), PROGRAM) as program:
        try:
            program.scrape_until(lambda seen: seen.value("executor_workers_busy") == 5000)
            process = psutil.Process(program.process.pid)
            memory = process.memory_info().rss
            program.release("queue")
            while "5,000 busy workers wait" not in get(f"{program.endpoint}/api/status", timeout=60):
                time.sleep(1)
            cpu = sum(process.cpu_times()[:2])
            time.sleep(SECONDS)
            report("CPU, with the usual reports", (sum(process.cpu_times()[:2]) - cpu) / SECONDS, "cores", at_most=0.02)
            report("memory added", (process.memory_info().rss - memory) / 1e6, "MB", at_most=20)
            assert json.loads(get(f"{program.endpoint}/api/status"))["verdict"] != "ok"
            get(f"{program.endpoint}/debug/threads", timeout=60)
            report("memory added, after a thread dump too", (process.memory_info().rss - memory) / 1e6, "MB")
        finally:
            program.process.kill()


if __name__ == "__main__":
    main()
