"""What the programs share. Callers and upstreams run in this file under `python -I`, outside the watched program."""

import http.client
import http.server
import json
import os
import socket
import subprocess
import sys
import threading
import time

HOLD_SECONDS = 45
_outside = []


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def onset(seconds=HOLD_SECONDS, then=lambda: None):
    """Announces the trouble, and ends the program when it has lasted long enough."""

    def end():
        time.sleep(seconds)
        then()
        os._exit(0)

    print("ONSET", flush=True)
    background(end)


def onset_once_serving(port, trouble=lambda: None, seconds=HOLD_SECONDS, then=lambda: None):
    """Lets the server have three good seconds, and then calls `trouble` in a thread of its own."""

    def begin():
        _wait_for(port)
        time.sleep(3)
        onset(seconds, then)
        trouble()

    background(begin)


def callers(port, path, count=1, pause=0.5, delay=0, timeout=20, times=5000):
    """Users who ask for `path` again and again, from `delay` seconds after the port opens. They print failures."""
    _start("call", port, path, count, pause, delay, timeout, times)


def upstream():
    """The URL of a service that answers /N after N seconds."""
    port = free_port()
    _start("answer", port)
    _wait_for(port)
    return f"http://127.0.0.1:{port}"


def deaf_listener():
    """The port of a service that accepts connections and never reads from them."""
    port = free_port()
    _start("listen", port)
    _wait_for(port)
    return port


def deaf_websocket(port, path):
    """A client that opens a WebSocket and never reads from it."""
    _start("subscribe", port, path)


def gunicorn(app, port, **settings):
    from gunicorn.app.base import BaseApplication

    class Server(BaseApplication):
        def load_config(self):
            fixed = {"bind": f"127.0.0.1:{port}", "graceful_timeout": 1, "control_socket_disable": True}
            for name, value in (fixed | settings).items():
                self.cfg.set(name, value)

        def load(self):
            return app

    Server().run()


def _start(*job):
    _outside.append(subprocess.Popen([sys.executable, "-I", "-S", __file__, json.dumps(job)], stdin=subprocess.PIPE))


def _wait_for(port):
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port)).close()
        except OSError:
            time.sleep(0.2)


def _call(port, path, count, pause, delay, timeout, times):
    def user():
        for _ in range(times):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                while response.read(4096):
                    pass
                outcome = response.status
            except (OSError, http.client.HTTPException) as error:
                outcome = type(error).__name__
            connection.close()
            if outcome != 200:
                print("caller", path, outcome, flush=True)
            time.sleep(pause)

    _wait_for(port)
    time.sleep(delay)
    for _ in range(count):
        background(user)


def _answer(port):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(float(self.path[1:]))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


def _listen(port):
    server, accepted = socket.create_server(("127.0.0.1", port)), []
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    while True:
        accepted.append(server.accept())


def _subscribe(port, path):
    _wait_for(port)
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(
            f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
        )
        time.sleep(120)


if __name__ == "__main__":
    role, *details = json.loads(sys.argv[1])
    background({"call": _call, "answer": _answer, "listen": _listen, "subscribe": _subscribe}[role], *details)
    sys.stdin.read()  # Until the program is gone.
