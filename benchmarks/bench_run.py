"""What `poolwatch run` costs a program: throughput and start-up. And a scrape of 16 workers, beside its peer."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measuring import interleave, median_ratio, report
from tests.run.services import ROOT, aiohttp, gunicorn, script, service, under_run, uvicorn, write_script
from tests.servers.http import get, scrape
from tests.servers.processes import free_port, running, wait_until

SERVERS = {
    "Flask, gunicorn sync": gunicorn("on_flask:app"),
    "Flask, gunicorn gthread": gunicorn("on_flask:app", "--threads=4"),
    "Django, gunicorn sync": gunicorn("on_django:app"),
    "FastAPI, uvicorn": uvicorn("on_fastapi:app"),
    "Django, uvicorn": uvicorn("on_django:asgi_app"),
    "aiohttp": aiohttp,
}
WORKERS = """
    import os, time, poolwatch
    from concurrent.futures import ThreadPoolExecutor
    for _ in range(16):
        if not os.fork():
            pools = [ThreadPoolExecutor(4, f"pool{number}") for number in range(3)]
            for pool in pools:
                pool.submit(int).result()
            for number in range(30):
                with poolwatch.operation(f"GET /route/{number}"): pass
            break
    time.sleep(600)
"""
# Each of its 16 workers writes every series of the exposition in the file "ours".
PEER = """
    import os, sys, time
    from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, multiprocess, start_http_server
    from prometheus_client.parser import text_string_to_metric_families
    from poolwatch.model.histogram import EDGES
    kinds = {"counter": (Counter, {}, "inc"), "gauge": (Gauge, {"multiprocess_mode": "livesum"}, "set"),
             "histogram": (Histogram, {"buckets": EDGES}, "observe")}
    for _ in range(16):
        if not os.fork():
            for family in text_string_to_metric_families(open("ours").read()):
                kind, options, update = kinds[family.type]
                series = [one.labels for one in family.samples if "le" not in one.labels]
                metric = kind(family.name, family.documentation, list(series[0]), **options)
                for labels in series:
                    getattr(metric.labels(**labels) if labels else metric, update)(1)
            os._exit(0)
        os.wait()
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    start_http_server(int(sys.argv[1]), "127.0.0.1", registry)
    time.sleep(600)
"""


def timed(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def requests_per_second(port, seconds=0.06):
    """A bare socket, and a new connection each time, so that the client costs as little as it can."""
    started, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        with socket.socket() as client:
            client.connect(("127.0.0.1", port))
            client.sendall(b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
            assert client.recv(4096).startswith(b"HTTP/1.1 200")
            while client.recv(4096):
                pass
        count += 1
    return count / elapsed


def throughput(folder):
    for name, server in SERVERS.items():
        with ExitStack() as stack:
            shops = {run: stack.enter_context(service(server, folder(), run=run)) for run in (False, True)}
            shops[True].scrape_until(lambda seen: seen.samples)
            rates = interleave({run: partial(requests_per_second, shop.port) for run, shop in shops.items()}, 51)
        report(f"throughput kept: {name}", median_ratio(rates[True], rates[False]), "x", at_least=0.95)


def start_up(folder):
    def seconds_to_start(prefix, source):
        started = time.perf_counter()
        command = [*prefix, sys.executable, "-c", f"{source}; print(flush=True)"]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            elapsed = time.perf_counter() - started
            assert process.communicate() == (b"", b"")
        return elapsed

    programs = {
        "an empty program": "pass",
        "a program with only a pool": "import concurrent.futures as f; f.ThreadPoolExecutor()",
        "a Flask application with a pool": "import tests.run.shop.on_flask",
    }
    for name, source in programs.items():
        prefixes = {False: [], True: under_run()}
        times = interleave({run: partial(seconds_to_start, prefix, source) for run, prefix in prefixes.items()}, 11)
        report(f"start-up added: {name}", (median(times[True]) - median(times[False])) * 1e3, "ms", at_most=100)


def sixteen_workers(folder):
    def seconds_to_scrape(url):
        time.sleep(0.25)  # So that nothing read for one scrape is of use to the next.
        return timed(get, url)

    here, port = folder(), free_port()
    peer_url = f"http://127.0.0.1:{port}/metrics"
    with script(folder(), WORKERS) as ours:
        seen = ours.scrape_until(
            lambda seen: seen.value("operation_duration_seconds_count", operation="GET /route/29") == 16
        )
        (here / "ours").write_text(seen.text)
        environment = {**os.environ, "PROMETHEUS_MULTIPROC_DIR": str(folder())}
        with running([sys.executable, write_script(here, PEER), port], here / "log", cwd=here, env=environment):
            assert len(wait_until(lambda: scrape(peer_url), ignoring=(OSError,)).samples) == len(seen.samples)
            urls = {"ours": f"{ours.endpoint}/metrics", "peer": peer_url}
            times = interleave({name: partial(seconds_to_scrape, url) for name, url in urls.items()}, 15)
    report(f"scrape of 16 workers, {len(seen.samples)} series", median(times["ours"]) * 1e3, "ms")
    report(
        "its speed, against prometheus-client's multiprocess mode",
        median_ratio(times["peer"], times["ours"]),
        "x",
        at_least=2,
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        # An installed package has its bytecode, so here too it is written, whatever the environment says.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = scratch
        for measure in (start_up, sixteen_workers, throughput):
            measure(lambda: Path(tempfile.mkdtemp(dir=scratch)))


if __name__ == "__main__":
    main()
