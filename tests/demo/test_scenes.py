import threading
from contextlib import ExitStack

import pytest
from prometheus_client import CollectorRegistry

from poolwatch.config.targets import parse_db
from poolwatch.demo.scenes import SCENES, staged
from tests.databases.readers import Reader
from tests.drills.plan import DRILLS
from tests.servers.processes import wait_until


def test_every_scene_has_a_drill():
    assert {drill.scene for drill in DRILLS if not drill.program} == set(SCENES)


def test_every_thread_ends_with_its_stage_even_in_a_deadlock():
    before = set(threading.enumerate())
    with ExitStack() as stack:
        stages = {
            name: stack.enter_context(staged(name, registry=CollectorRegistry()))
            for name, scene in SCENES.items()
            if not scene.needs_db
        }
        for stage in stages.values():
            stage.begin()
        for name in ("nested-deadlock", "nested-deadlock/latch"):
            value = stages[name].registry.get_sample_value
            series = ("poolwatch_executor_workers_with_queued_children", {"pool": "billing"})
            wait_until(lambda value=value, series=series: value(*series) == 25, timeout=90, interval=0.5)
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("fixture", "databases"), [("mysql", "SHOW DATABASES"), ("postgresql", "SELECT datname FROM pg_database")]
)
def test_a_running_alter_is_cancelled_and_its_database_dropped_when_the_stage_ends(request, fixture, databases):
    server = request.getfixturevalue(fixture)
    before = server.execute(databases)
    with staged("metadata-lock/running-alter", registry=CollectorRegistry(), db=parse_db(server.app_url)) as stage:
        stage.begin()
        reader = Reader(parse_db(server.monitor_url))
        stage.callback(reader.close)
        wait_until(lambda: [root.session_id for root in reader.snapshot().locks.roots] == [stage.root_session])
    assert server.execute(databases) == before
