"""`poolwatch serve` on a real MySQL, scraped by a real Prometheus that runs the shipped rules."""

from tests.rules.shipped import FILES
from tests.servers.exporter import exporter
from tests.servers.processes import wait_until
from tests.servers.prometheus import prometheus_server
from tests.staging.mysql import staged


def test_the_alert_counts_two_roots_then_names_the_one_that_is_left_without_starting_again(mysql):
    with staged(mysql, "shop") as stage, exporter("--db", f"main={mysql.monitor_url}") as served:
        scene = stage.pile_up(readers=200, holders=2)
        job = {"job_name": "poolwatch", "static_configs": [{"targets": [served.url.removeprefix("http://")]}]}
        config = {"global": {"scrape_interval": "2s"}, "rule_files": list(map(str, FILES)), "scrape_configs": [job]}
        with prometheus_server(config) as prometheus:

            def saying(words):
                firing = (one for one in prometheus.firing() if one["labels"]["alertname"] == "MetadataLockPileUp")
                return next((one for one in firing if words in one["annotations"]["description"]), None)

            two = wait_until(lambda: saying("There are 2 root blockers."), timeout=120, interval=0.5)
            stage.run(scene.holders[0], "COMMIT")
            one = wait_until(lambda: saying("There is 1 root blocker:"), timeout=60, interval=0.5)

    assert one["activeAt"] == two["activeAt"]
    assert one["annotations"]["summary"] == "201 sessions of main wait for a metadata lock on shop.orders."
    assert one["annotations"]["description"].splitlines()[1:] == [
        f"- session {scene.holders[1]} (user app, program pymysql, idle in transaction, rows changed: 0), "
        "with a metadata lock on shop.orders",
        "Choose one for orders, the cheapest first:",
        f"- `KILL QUERY {scene.ddl};` Cancels the waiting ALTER that others queue behind. No data is lost, and any "
        "earlier steps of a migration stay applied, so its rerun may fail on them. The idle root must end before it is "
        "retried, or the queue will return.",
        f"- `KILL {scene.holders[1]};` Ends the root session, which rolls back its open transaction and releases its "
        "locks.",
    ]
