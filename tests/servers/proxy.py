"""A loopback proxy in front of a test's own server, which can go silent or cut a reply short."""

import socket
import threading
from contextlib import contextmanager, suppress


class Proxy:
    def __init__(self, upstream_port):
        self._upstream_port = upstream_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.silent = False  # Swallows whatever either side sends.
        self.cut_after = None  # Every connection ends once this many more bytes have come from the server.
        self.accepted = 0
        self.sent_to_server = 0
        self.sent_to_client = 0
        self._clients = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def hang_up(self):
        for client in list(self._clients):
            _shut(client)

    def close(self):
        _shut(self._listener)
        self._listener.close()
        self.hang_up()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        self._clients.add(client)
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._upstream_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests = threading.Thread(target=self._pass_requests, args=(client, server), daemon=True)
            requests.start()
            self._pass_replies(server, client)
            requests.join()
        self._clients.discard(client)

    def _pass_requests(self, client, server):
        with suppress(OSError):
            while data := client.recv(65536):
                if not self.silent:
                    self.sent_to_server += len(data)
                    server.sendall(data)
        _shut(server)

    def _pass_replies(self, server, client):
        with suppress(OSError):
            while data := server.recv(65536):
                if (left := self.cut_after) is not None:
                    data = data[:left]
                    self.cut_after = left = left - len(data)
                if not self.silent:
                    self.sent_to_client += len(data)
                    client.sendall(data)
                if left == 0:
                    break
        _shut(client)


def _shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


@contextmanager
def proxy_to(port):
    proxy = Proxy(port)
    try:
        yield proxy
    finally:
        proxy.close()


@contextmanager
def hung_port():
    """Takes connections and never says a word."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        yield listener.getsockname()[1]


@contextmanager
def dead_port():
    """Refuses connections, and is held so that no other server can take it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
