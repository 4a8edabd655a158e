"""Middleware that records each request as an operation, named for its method and route template."""

from poolwatch.middleware.aiohttp import aiohttp_middleware
from poolwatch.middleware.asgi import ASGIMiddleware
from poolwatch.middleware.wsgi import WSGIMiddleware

__all__ = ["ASGIMiddleware", "WSGIMiddleware", "aiohttp_middleware"]
