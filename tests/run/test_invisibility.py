"""A program under `run` cannot tell, and neither can whoever started it."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.run.services import environment, finished, in_namespaces, script, state_directories, under_run, write_script
from tests.servers.exporter import POOLWATCH
from tests.servers.http import get
from tests.servers.processes import free_port, running, wait_until
from tests.servers.proxy import dead_port

PYTHON = (sys.executable, "-c")
POOL = (
    "from concurrent.futures import ThreadPoolExecutor; pool = ThreadPoolExecutor(1, 'jobs'); pool.submit(int).result()"
)
COUNT_INTERRUPTS = """
    import signal, sys
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    print("ready", flush=True)
    signal.sigwait({signal.SIGINT})
    sys.exit(2 if signal.sigtimedwait({signal.SIGINT}, 0.5) else 41)
"""


@pytest.fixture
def as_process_one():
    return in_namespaces("--pid", "--fork", "--mount-proc")


def endpoint_pid(program):
    return int(wait_until(lambda: re.search(r"as process (\d+)\n", program.log))[1])


def test_arguments_streams_exit_code_path_threads_and_signals_are_as_without_it(tmp_path):
    source = f"""
        import os, signal, sys, threading
        {POOL}
        pool.shutdown()
        print(sys.argv, sys.path, sys.stdin.read(), "sitecustomize" in sys.modules)
        print([one.name for one in threading.enumerate()])
        print([signal.getsignal(number) for number in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, []))
        print(type(sys.modules["concurrent.futures.thread"].__loader__), file=sys.stderr)
        try:
            os.wait()
        except ChildProcessError:
            sys.exit(7)
    """
    command = [sys.executable, write_script(tmp_path, source), "--", "--version", "--db", "a b", "", "x://y"]

    bare, watched = (finished([*prefix, *command], tmp_path, input="typed") for prefix in ([], under_run()))

    assert (watched.returncode, watched.stdout, watched.stderr) == (7, bare.stdout, bare.stderr)
    assert not state_directories(tmp_path)


def test_a_program_that_is_not_python_gets_the_same_signals_and_descriptors(tmp_path):
    command = ["sh", "-c", "yes | head -1; ls /dev/fd; exit 3"]

    bare, watched = (finished([*prefix, *command], tmp_path) for prefix in ([], under_run()))

    assert (watched.returncode, watched.stdout, watched.stderr) == (3, bare.stdout, "")


def test_nothing_outside_the_standard_library_is_imported_and_no_watched_part_of_it(tmp_path):
    source = f"import json, sys, time; {POOL}; time.sleep(0.3); print(json.dumps(list(sys.modules)))"

    bare, watched = (
        set(json.loads(finished([*prefix, *PYTHON, source], tmp_path).stdout)) for prefix in ([], under_run())
    )

    added = {name.partition(".")[0] for name in watched - bare}
    assert added - sys.stdlib_module_names == {"poolwatch"}
    assert not added & {"asyncio", "concurrent", "multiprocessing", "socket", "ssl", "subprocess"}


def test_an_existing_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.RUNS = getattr(builtins, 'RUNS', 0) + 1")
    source = "print(RUNS); import sitecustomize; print(RUNS, sitecustomize.__file__)"

    done = finished([*under_run(), *PYTHON, source], tmp_path, variables={"PYTHONPATH": str(tmp_path)})

    assert (done.stdout, done.stderr) == (f"1\n1 {tmp_path}/sitecustomize.py\n", "")


def test_a_fault_in_poolwatch_is_told_once_and_the_program_goes_on(tmp_path):
    source = f"""
        from poolwatch.integrations.concurrent import thread_pool
        def fail(): raise ValueError("mysql://user:hunter2@host")
        thread_pool.install = fail
        for _ in range(3):
            {POOL}
        print("done")
    """
    done = finished([*under_run(), sys.executable, write_script(tmp_path, source)], tmp_path)

    assert (done.returncode, done.stdout) == (0, "done\n")
    assert done.stderr == "poolwatch: cannot watch a concurrent.futures.thread.ThreadPoolExecutor: ValueError\n"


def test_a_program_that_replaces_threads_and_sleep_as_gevent_does_still_reports(tmp_path):
    source = f"""
        import _thread, signal, threading, time
        _thread.start_new_thread = time.sleep = None
        {POOL}
        signal.pause()
    """
    with script(tmp_path, source) as program:
        program.scrape_until(lambda seen: seen.value("executor_tasks_submitted_total") == 1)


def test_a_file_that_takes_over_our_descriptors_number_is_never_written_to(tmp_path):
    source = f"""
        import os, time
        os.closerange(3, 100)
        mine = open("mine", "w")
        {POOL}
        time.sleep(600)
    """
    with script(tmp_path, source) as program:
        program.scrape_until(lambda seen: seen.value("executor_tasks_submitted_total") == 1)

    assert (tmp_path / "mine").read_bytes() == b""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_death_by_signal_is_reported_as_such_and_leaves_no_directory_or_listener(number, tmp_path):
    with script(tmp_path, f"import time; {POOL}; time.sleep(600)") as program:
        program.scrape_until(lambda seen: seen.samples)
        (state,) = state_directories(tmp_path)
        assert {path.stat().st_mode & 0o777 for path in (state, *state.glob("*.worker"))} == {0o700, 0o600}

        program.process.send_signal(number)

        assert program.process.wait(30) == -number
    assert finished([*under_run(program.endpoint_port), "true"], tmp_path).returncode == 0
    wait_until(lambda: not state_directories(tmp_path))


def test_the_next_run_removes_what_a_killed_endpoint_left(tmp_path):
    with script(tmp_path, "import time; time.sleep(600)", "--log.level=debug") as program:
        os.kill(endpoint_pid(program), signal.SIGKILL)
    (left,) = state_directories(tmp_path)

    with script(tmp_path, "import time; time.sleep(600)"):
        wait_until(lambda: not left.exists())


def test_the_endpoints_line_in_ps_has_no_password(tmp_path):
    with dead_port() as port:
        flags = ("--log.level=debug", f"--db=mysql://monitor:hunter2@127.0.0.1:{port}")
        with script(tmp_path, "import time; time.sleep(600)", *flags) as program:
            assert " ".join(psutil.Process(endpoint_pid(program)).cmdline()).strip() == "poolwatch run"


def test_the_endpoint_outlasts_a_stop_signal_and_reloads_its_targets_on_sighup(tmp_path):
    config = tmp_path / "targets.yml"
    with dead_port() as port:
        config.write_text(f"targets: [{{name: before, url: 'mysql://monitor@127.0.0.1:{port}'}}]")
        with script(
            tmp_path, "import time; time.sleep(600)", "--log.level=debug", f"--config.file={config}"
        ) as program:
            program.scrape_until(lambda seen: seen.value("db_up", target="before") == 0)
            config.write_text(config.read_text().replace("before", "after"))

            for number in (signal.SIGTERM, signal.SIGHUP):
                os.kill(endpoint_pid(program), number)

            program.scrape_until(lambda seen: seen.value("db_up", target="after") == 0)


@pytest.mark.parametrize("first", [False, True], ids=["ordinary", "process 1"])
def test_ctrl_c_arrives_once(first, request, tmp_path):
    prefix = request.getfixturevalue("as_process_one") if first else ()
    keyboard, terminal = pty.openpty()
    take_terminal = [*PYTHON, "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"]
    command = [*take_terminal, *prefix, *under_run(), sys.executable, write_script(tmp_path, COUNT_INTERRUPTS)]
    with (
        subprocess.Popen(command, stdin=terminal, env=environment(tmp_path)) as process,
        open(keyboard, "r+b", 0) as keys,
    ):
        os.close(terminal)
        assert b"ready" in keys.readline()
        keys.write(b"\x03")
        assert process.wait(60) == 41


def test_as_process_one_it_reaps_orphans_forwards_signals_and_reports_the_status(as_process_one, tmp_path):
    source = f"""
        import os, subprocess, time
        orphan = int(subprocess.check_output("sleep 0.1 >/dev/null & echo $!", shell=True))
        while os.path.exists(f"/proc/{{orphan}}"):
            time.sleep(0.02)
        {POOL}
        time.sleep(600)
    """
    port = free_port()
    command = [*as_process_one, *under_run(port), sys.executable, write_script(tmp_path, source)]
    with running(command, tmp_path / "log", env=environment(tmp_path), stop=signal.SIGKILL) as unshare:
        wait_until(lambda: 'pool="jobs"' in get(f"http://127.0.0.1:{port}/metrics"), ignoring=(OSError,))
        (first,) = psutil.Process(unshare.pid).children()

        first.terminate()

        assert unshare.wait(30) == 128 + signal.SIGTERM
    assert not state_directories(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 1, "name the program"),
        (["--", "no-such-program"], 127, "cannot run no-such-program"),
        (["--", __file__], 126, "put `python` before a script"),
        (["--db", "redis://user:hunter2@127.0.0.1", "--", "echo", "ran"], 1, "mysql://"),
        (["--web.config.file", "no-such.yml", "--", "echo", "ran"], 1, "no-such.yml"),
    ],
)
def test_a_mistake_gets_one_line_and_starts_nothing(arguments, status, message, tmp_path):
    done = finished([*POOLWATCH, "run", f"--web.listen-address=127.0.0.1:{free_port()}", *arguments], tmp_path)

    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert message in done.stderr
    assert "hunter2" not in done.stderr
    assert not state_directories(tmp_path)


def test_a_port_in_use_is_refused_before_the_program_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = finished([*under_run(taken.getsockname()[1]), "echo", "ran"], tmp_path)

    assert (done.returncode, done.stdout) == (1, "")
    assert "already in use" in done.stderr
