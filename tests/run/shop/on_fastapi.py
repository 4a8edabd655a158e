from fastapi import APIRouter, FastAPI
from fastapi.responses import PlainTextResponse, Response, StreamingResponse

from tests.run.shop import work

api = FastAPI(default_response_class=PlainTextResponse)
orders = APIRouter()
orders.get("/{number}")(lambda number: work.order())
api.include_router(orders, prefix="/orders")
api.api_route("/status/{code}", methods=["GET", "PURGE"])(lambda code: Response(status_code=int(code)))
api.get("/crash")(lambda: 1 / 0)
api.get("/hang/{gate}")(work.wait_for)
api.get("/stream/{gate}")(lambda gate: StreamingResponse(work.chunks(gate)))
api.get("/wedge")(work.wedge)
api.get("/metrics")(work.metrics)


@api.get("/")
async def trivial():
    return "ok"


app = work.wrapped(api, "ASGIMiddleware")
