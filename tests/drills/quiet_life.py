"""Scenes of ordinary life, which must page nobody; and an outage so quiet that it looks like one."""

import json
import sys
import threading
from contextlib import ExitStack
from urllib.parse import urlsplit

from tests.drills.programs import Staged, new_folder, repeatedly
from tests.run.services import ROOT, environment, gunicorn, service, under_run
from tests.servers.processes import free_port, running


def everyday(name, *, ends=False):
    """One of the programs in everyday.py. One that ends has no page to read."""

    def stage(stack, _):
        folder, port = new_folder(stack), free_port()
        command = [*under_run(port), sys.executable, "-m", "tests.drills.everyday", name]
        stack.enter_context(running(command, folder / "log", cwd=ROOT, env=environment(folder)))
        return Staged([f"http://127.0.0.1:{port}"], (folder / "begin").touch, has_page=not ends)

    return stage


def _pod(stack):
    return stack.enter_context(service(gunicorn("on_flask:app"), new_folder(stack)))


def deploy_and_scale_down(stack, _):
    """Under traffic, each of two pods is replaced, and then one goes. Discovery hears of each end 20 s late."""
    discovery, changing = new_folder(stack) / "targets.json", threading.Lock()
    lives, serving, listed = stack.enter_context(ExitStack()), [], []

    def publish():
        draft = discovery.with_suffix(".draft")
        draft.write_text(json.dumps([{"targets": [urlsplit(url).netloc for url in listed]}]))
        draft.replace(discovery)

    def start():
        pod = _pod(life := lives.enter_context(ExitStack()))
        serving.append((pod, life))
        listed.append(pod.endpoint)
        publish()

    def stop():
        with changing:
            _, life = serving.pop(0)
        life.close()

    def forget():
        listed.pop(0)
        publish()

    def visit():
        with changing:
            for pod, _ in serving:
                pod.request("/")

    def begin():
        steps = [start, stop, forget, start, stop, forget, stop, forget]
        repeatedly(stack, 0.5, visit)
        repeatedly(stack, 20, lambda: steps and steps.pop(0)())

    start()
    start()
    return Staged(listed, begin, discovery=discovery)


def quiet_route_fails(stack, _):
    """Every request fails, 112 in 15 minutes, over two pods."""
    pods = [_pod(stack) for _ in range(2)]

    def begin():
        repeatedly(stack, 15 * 60 / 56, lambda: [pod.request("/crash") for pod in pods])

    # The page sees one pod and one minute, which is too few runs for it to be sure.
    return Staged([pod.endpoint for pod in pods], begin, has_page=False)
