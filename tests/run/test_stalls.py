"""Stalls that no pool shows, in real programs under `run`."""

import json

import pytest

from tests.run.services import NOT_UP_YET, script
from tests.servers.http import get
from tests.servers.processes import wait_until

FULL_QUEUE = """
    import concurrent.futures, queue, threading
    jobs, unused = queue.Queue(1), concurrent.futures.ThreadPoolExecutor()
    def produce():
        while True:
            jobs.put(1)
    threading.Thread(target=produce, daemon=True).start()
    {main}
"""


def finding(program, condition):
    def found():
        return next(filter(condition, json.loads(get(f"{program.endpoint}/api/status"))["findings"]), None)

    return wait_until(found, ignoring=NOT_UP_YET, interval=0.5, timeout=60)


def test_a_call_that_does_not_yield_to_gevent_is_named(tmp_path):
    source = """
        from time import sleep as unpatched
        from gevent import monkey; monkey.patch_all()
        import gevent
        gevent.spawn(gevent.sleep, 600); gevent.sleep(0.1)
        unpatched(600)
    """
    with script(tmp_path, source) as program:
        found = finding(program, lambda one: "program.py:5" in one["story"])
    assert (found["kind"], found["subject"]) == ("event-loop-blocked", "gevent")


def test_a_hub_on_which_nothing_waits_is_not_blocked(tmp_path):
    source = """
        from time import sleep as unpatched
        from gevent import monkey; monkey.patch_all()
        import gevent
        gevent.sleep(0.1)
        unpatched(600)
    """
    with script(tmp_path, source) as program:
        program.scrape_until(lambda seen: 'loop="gevent"' in seen.text)
        first = json.loads(get(f"{program.endpoint}/api/status"))
        # It takes two samples of the stacks, well after the probe that would have gone unanswered.
        get(f"{program.endpoint}/debug/threads")
        get(f"{program.endpoint}/debug/threads")
        last = json.loads(get(f"{program.endpoint}/api/status"))
    assert {one["kind"] for one in first["findings"] + last["findings"]} == {"nothing-watched"}


@pytest.mark.parametrize(
    ("main", "kind"),
    [("threading.Event().wait()", "threads-stuck"), ("threading.Event().wait(600); jobs.get()", "nothing-watched")],
    ids=["no thread is left", "one may yet come"],
)
def test_a_full_queue_is_named_and_is_an_outage_only_if_no_thread_could_empty_it(tmp_path, main, kind):
    with script(tmp_path, FULL_QUEUE.format(main=main)) as program:
        found = finding(program, lambda one: "for room in a full queue, at `program.py:5`" in one["story"])
    assert found["kind"] == kind
