from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import generate_latest
from sqlalchemy import create_engine

import poolwatch
from poolwatch.model.application import ExecutorSnapshot
from poolwatch.model.histogram import EDGES
from poolwatch.model.merging import merge, retire
from poolwatch.tracking.counters import Timings
from tests.library.watcher import Watcher
from tests.servers.prometheus import promtool

COUNTS = st.integers(0, 1000)
EXECUTORS = st.builds(
    ExecutorSnapshot,
    st.just("main"),
    members=st.just(1),
    submitted=COUNTS,
    finished=st.dictionaries(st.sampled_from(["ok", "error"]), COUNTS),
    queued=COUNTS,
    capacity=st.none() | COUNTS,
    utilization=st.none() | st.floats(0, 1),
    stalled_since=st.none() | st.floats(0, 1000),
    deadlocked=st.booleans(),
)


def test_the_exposition_passes_promtool(tmp_path):
    watcher = Watcher()
    engine = watcher.watch(create_engine(f"sqlite:///{tmp_path}/shop.db"))
    with watcher.watch(ThreadPoolExecutor(1)) as pool, poolwatch.operation("export", registry=watcher.registry):
        pool.submit(lambda: engine.connect().close()).result()
        text = generate_latest(watcher.registry).decode()
    assert promtool("check", "metrics", stdin=text) == ""
    assert text.count("# TYPE poolwatch_") > 40


@given(st.lists(st.floats(0, 1000) | st.sampled_from(EDGES), max_size=40), st.integers(1, 20))
def test_a_duration_falls_in_the_first_bucket_whose_edge_is_not_below_it(durations, copies):
    timings = Timings()
    for seconds in durations * copies:
        timings.add(seconds)
    counts = timings.read()[0].counts
    for position, edge in enumerate((*EDGES, 1000), start=1):
        assert sum(counts[:position]) == copies * sum(seconds <= edge for seconds in durations)


@given(EXECUTORS, EXECUTORS, EXECUTORS)
def test_merging_gives_the_same_in_any_order_or_grouping(first, second, third):
    assert merge([first, second, third]) == merge([merge([third, first]), second])


@given(EXECUTORS, EXECUTORS)
def test_a_member_that_has_gone_adds_its_totals_and_nothing_else(live, gone):
    both = merge([live, gone])
    assert merge([live, retire(gone)]) == replace(live, submitted=both.submitted, finished=both.finished)
