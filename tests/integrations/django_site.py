"""A Django site with the database in $DATABASE. Each view that holds a transaction waits for the file `gate`."""

import gc
import json
import os
import sys

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.db import connection, transaction
from django.http import HttpResponse
from django.urls import include, path, re_path

from tests.run.shop.work import wait_for

if os.environ.get("DRIVER") == "psycopg2":
    sys.modules["psycopg"] = None  # Django prefers it.
gc.disable()  # So that a connection which only the collector would close stays open.


def session_id():
    with connection.cursor() as cursor:
        cursor.execute("SELECT CONNECTION_ID()" if connection.vendor == "mysql" else "SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


def block(request):
    with transaction.atomic():
        session = session_id()
        wait_for("gate")
    return HttpResponse(session)


def plain(request):
    session = session_id()
    wait_for("gate")
    return HttpResponse(session)


def passing_middleware(get_response):
    return lambda request: get_response(request)


settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    MIDDLEWARE=[f"{__name__}.passing_middleware"],
    DATABASES={"default": json.loads(os.environ["DATABASE"])},
)
urlpatterns = [
    path("block", block),
    path("plain", plain),
    path("", lambda _: HttpResponse("ok")),
    re_path(r"^health/$", lambda _: HttpResponse("ok")),
    re_path(r"^(?P<language>en|fr)/", include([path("session", lambda _, language: HttpResponse(session_id()))])),
    re_path(r"^((?:[\w\-]+/)*)$", lambda *_: HttpResponse("ok"), name="page"),
]
app, asgi_app = get_wsgi_application(), get_asgi_application()
