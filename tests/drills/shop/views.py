import os
from pathlib import Path

from django.db import connection, transaction
from django.http import HttpResponse
from django.urls import path

from tests.drills.shop.models import Order, Report
from tests.run.shop.work import wait_for


def _hang(name):
    """Leaves the session's true id in a file, for the drill to check what it is told against."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT CONNECTION_ID()" if connection.vendor == "mysql" else "SELECT pg_backend_pid()")
        Path(os.environ["SHOP_FOLDER"], name).write_text(str(cursor.fetchone()[0]))
    wait_for("wedge")
    return HttpResponse()


def checkout(request):
    with transaction.atomic():  # The culprit.
        Order.objects.count()
        return _hang("checkout")


def report(request):
    with transaction.atomic():
        Report.objects.count()
        return _hang("report")


urlpatterns = [
    path("", lambda _: HttpResponse(Order.objects.count())),
    path("checkout", checkout),
    path("report", report),
]
