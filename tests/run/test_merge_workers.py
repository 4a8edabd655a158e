"""An application that calls `watch` itself and serves its own /metrics, under a pre-fork server."""

import sys

import pytest

from tests.run.services import NOT_UP_YET, finished, gunicorn, service, state_directories, uvicorn
from tests.servers.http import Scrape, scrape
from tests.servers.processes import wait_until

SERVERS = {
    "gunicorn": gunicorn("on_flask:app", "--workers=2"),
    "gunicorn-preload": gunicorn("on_flask:app", "--workers=2", "--preload"),
    "uvicorn": uvicorn("on_fastapi:app", "--workers=2"),
}


def own_metrics(shop):
    return Scrape(wait_until(lambda: shop.request("/metrics"), ignoring=NOT_UP_YET)[1])


def order_from_both_workers(shop):
    workers = []
    wait_until(lambda: workers.append(shop.request("/orders/1")[1]) or len(set(workers)) == 2, timeout=90)
    return workers


@pytest.mark.parametrize("server", SERVERS)
def test_after_the_one_step_every_worker_answers_for_all(server, tmp_path):
    with service(SERVERS[server], tmp_path, run=False, uses="watch merge") as shop:
        tasks = len(order_from_both_workers(shop)) + 3
        shop.request("/wedge")

        def is_whole(seen):
            return (
                seen.value("executor_tasks_submitted_total", pool="chosen") == tasks
                and seen.value("executor_utilization_ratio", pool="chosen") == 1
                and seen.value("executor_workers_max", pool="chosen") == 4
            )

        seen = shop.scrape_until(is_whole, lambda: own_metrics(shop))
        assert all(is_whole(own_metrics(shop)) for _ in range(10))
        assert not any("pid" in one.labels for one in seen.samples)
    assert "poolwatch" not in shop.log_without_incidents

    # Without --preload no process of ours outlives the workers, so the next start clears up.
    assert bool(state_directories(tmp_path)) == ("preload" not in server)
    finished([sys.executable, "-c", "import poolwatch; poolwatch.merge_workers()"], tmp_path, check=True)
    wait_until(lambda: not state_directories(tmp_path))


@pytest.mark.parametrize("server", SERVERS)
def test_without_the_step_each_workers_series_are_its_own_and_say_so(server, tmp_path):
    with service(SERVERS[server], tmp_path, run=False, uses="watch") as shop:
        workers = order_from_both_workers(shop)
        seen = own_metrics(shop)

    (submitted,) = seen.series("executor_tasks_submitted_total")
    assert submitted.value == workers.count(submitted.labels["pid"])
    assert seen.value("process_unshared") == 1
    assert "poolwatch.merge_workers()" in shop.log


def test_a_server_with_one_worker_needs_no_step(tmp_path):
    with service(gunicorn("on_flask:app"), tmp_path, run=False, uses="watch") as shop:
        seen = own_metrics(shop)

    assert [one.labels for one in seen.series("executor_workers_max")] == [{"pool": "chosen"}]
    assert not seen.value("process_unshared")
    assert "poolwatch" not in shop.log_without_incidents


def test_an_endpoint_in_gunicorns_master_does_not_pass_for_the_workers(tmp_path):
    with service(SERVERS["gunicorn-preload"], tmp_path, run=False, uses="watch port") as shop:
        seen = scrape(f"http://127.0.0.1:{shop.own_metrics_port}/metrics")

    assert seen.value("process_unshared", pid=str(shop.process.pid)) == 1


def test_under_run_the_step_shows_the_same_figures_and_an_explicit_name_wins(tmp_path):
    with service(SERVERS["gunicorn"], tmp_path, uses="watch merge") as shop:
        orders = len(order_from_both_workers(shop))

        def is_whole(seen):
            submitted = {one.labels["pool"]: one.value for one in seen.series("executor_tasks_submitted_total")}
            return submitted.keys() == {"chosen", "gunicorn"} and submitted["chosen"] == orders

        outside, inside = shop.scrape_until(is_whole), shop.scrape_until(is_whole, lambda: own_metrics(shop))

    # Only the endpoint reads the backlog.
    assert [one.value("executor_queue_size", pool="gunicorn") for one in (outside, inside)] == [0, None]


@pytest.mark.parametrize("merged", [False, True])
def test_prometheus_clients_multiprocess_mode_gets_the_series_or_a_warning(merged, tmp_path):
    source = f"""
import poolwatch
from prometheus_client import CollectorRegistry, generate_latest, multiprocess
if {merged}: poolwatch.merge_workers()
with poolwatch.operation("export"): pass
registry = CollectorRegistry()
multiprocess.MultiProcessCollector(registry)
if {merged}: poolwatch.merge_workers(registry)
print(generate_latest(registry).decode())
"""
    done = finished([sys.executable, "-c", source], tmp_path, variables={"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)})

    assert Scrape(done.stdout).value("operation_duration_seconds_count") == (1 if merged else None)
    assert ("multiprocess mode" in done.stderr) != merged
