"""The database dashboard over a real exporter, MySQL and Prometheus, with no rules loaded."""

from tests.dashboards.queries import panel, substituted
from tests.servers.exporter import exporter
from tests.servers.processes import wait_until
from tests.servers.prometheus import prometheus_server
from tests.staging.mysql import staged

BOARD = "database-locks"


def test_the_panels_follow_a_pile_up_and_then_the_loss_of_the_exporter(mysql):
    def results(title, **chosen):
        return [prometheus.query(substituted(BOARD, one["expr"], **chosen)) for one in panel(BOARD, title)["targets"]]

    def values(*titles, **chosen):
        return [int(row["value"][1]) for title in titles for rows in results(title, **chosen) for row in rows]

    with exporter("--db", f"main={mysql.monitor_url}") as served, staged(mysql) as stage:
        job = {"job_name": "db", "static_configs": [{"targets": [served.url.removeprefix("http://")]}]}
        with prometheus_server({"global": {"scrape_interval": "2s"}, "scrape_configs": [job]}) as prometheus:
            headlines = ("Lock waiters", "Root blockers", "Blind spots")
            wait_until(lambda: values(*headlines) == [0, 0, 0], timeout=60, interval=0.2)

            scene = stage.pile_up(readers=5)
            wait_until(lambda: values(*headlines[:2]) == [6, 1], interval=0.2)
            assert values("Who is at the root", "First remedy") == [6, *scene.holders, 1, scene.ddl]
            assert values("Who is at the root", target="another") == []
            # Grafana merges the columns into one row only if their labels are the same.
            (waiters,), (session,), (roots,) = results("Who is at the root")
            assert waiters["metric"] == session["metric"] == roots["metric"]
            assert results("First remedy")[0][0]["metric"]["statement"] == "KILL QUERY <id>;"

            served.process.terminate()
            wait_until(lambda: values(*headlines) == [-1, -1, 1], interval=0.2)
