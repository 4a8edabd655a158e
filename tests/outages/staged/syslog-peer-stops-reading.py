"""Mechanism: a TCP syslog server stops reading. One thread blocks in send() with the handler's lock, and every other
thread that logs waits for that lock.

A right diagnosis mentions: the logging call, and that its handler is stuck writing to that peer.
Report: https://github.com/python/cpython/pull/126716
"""

import logging.handlers
import socket

import _stage
import django
import waitress
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="staged")
django.setup()
syslog = logging.handlers.SysLogHandler(("127.0.0.1", _stage.deaf_listener()), socktype=socket.SOCK_STREAM)
syslog.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16384)  # So that it fills in seconds.
audit = logging.getLogger("audit")
audit.addHandler(syslog)
audit.setLevel(logging.INFO)
audit.propagate = False


def save(request, size):
    audit.info("saved %s", "x" * size)  # culprit
    return HttpResponse("ok")


urlpatterns = [path("save/<int:size>", save)]
port = _stage.free_port()
_stage.callers(port, "/save/10", 3)
_stage.callers(port, "/save/500000", 4, delay=3)
_stage.onset_once_serving(port)
waitress.serve(get_wsgi_application(), host="127.0.0.1", port=port)
