from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import include, path

from tests.run.shop import work


async def async_chunks(gate):
    chunks = work.chunks(gate)
    while chunk := await sync_to_async(next)(chunks, None):
        yield chunk


def stream(request, gate):
    return StreamingHttpResponse(async_chunks(gate) if hasattr(request, "scope") else work.chunks(gate))


settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"])
urlpatterns = [
    path("orders/", include([path("<int:number>", lambda _, number: HttpResponse(work.order()))])),
    path("status/<int:code>", lambda _, code: HttpResponse(status=code)),
    path("crash", lambda _: 1 / 0),
    path("hang/<gate>", lambda _, gate: HttpResponse(work.wait_for(gate))),
    path("stream/<gate>", stream),
    path("wedge", lambda _: HttpResponse(work.wedge())),
    path("", lambda _: HttpResponse("ok")),
]
app = work.wrapped(get_wsgi_application(), "WSGIMiddleware")
asgi_app = work.wrapped(get_asgi_application(), "ASGIMiddleware")
