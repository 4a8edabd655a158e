import asyncio
import sys

from aiohttp import web

from tests.run.shop import work


async def order(request):
    return web.Response(text=work.order())


async def status(request):
    code = int(request.match_info["code"])
    raise web.HTTPServiceUnavailable if code == 503 else web.HTTPGone


async def crash(request):
    return 1 / 0


async def hang(request):
    return web.Response(text=await asyncio.to_thread(work.wait_for, request.match_info["gate"]))


async def stream(request):
    async def body(chunks):
        while chunk := await asyncio.to_thread(next, chunks, None):
            yield chunk

    return web.Response(body=body(work.chunks(request.match_info["gate"])))


async def trivial(request):
    return web.Response(text="ok")


app, orders = web.Application(), web.Application()
if "middleware" in work.USES:
    from poolwatch.middleware import aiohttp_middleware

    app.middlewares.append(aiohttp_middleware())
orders.router.add_get("/{number}", order)
app.add_subapp("/orders", orders)
app.add_routes([web.route(method, "/status/{code}", status) for method in ("GET", "PURGE")])
app.add_routes([web.get("/crash", crash), web.get("/hang/{gate}", hang), web.get("/stream/{gate}", stream)])
app.router.add_get("/", trivial)

if __name__ == "__main__":
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, shutdown_timeout=1)
