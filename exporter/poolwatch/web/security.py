"""Enforces --web.config.file, and follows changes to it and to the certificates that it names."""

import asyncio
import base64
import hmac
import logging
import os
import ssl
import time
from pathlib import Path
from typing import NamedTuple

import bcrypt
from aiohttp import web

from poolwatch.config.web_file import WebSettings, read_web_settings
from poolwatch.errors import ConfigError

log = logging.getLogger(__name__)

_MAX_REMEMBERED_LOGINS = 256
_BCRYPT_BYTES = 72  # It looks at no more of a password.


class _Version(NamedTuple):
    inode: int
    changed_at: int
    size: int


class Security:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._settings = read_web_settings(self._path)
        self._versions = list(map(_version, self._settings.files))
        self._failure = ""
        self._key = os.urandom(32)  # Logins are remembered by a keyed digest, and never as they were sent.
        self._logins: dict[bytes, bool] = {}
        self._one_at_a_time = asyncio.Lock()  # So that wrong passwords can take one core at most.
        self._full_again_at = 0.0

    def current(self) -> WebSettings:
        """A change that cannot be read leaves the old settings in force."""
        versions = list(map(_version, self._settings.files))
        # An editor empties a file before it writes it, and an empty one would ask nobody for a login.
        if versions != self._versions and not (versions[0] and versions[0].size == 0):
            try:
                self._settings = read_web_settings(self._path)
            except ConfigError as error:
                if self._failure != str(error):
                    log.error("the old web settings stay: %s", error)
                self._failure = str(error)
            else:
                self._versions, self._failure = versions, ""
        return self._settings

    async def admit(self, request: web.Request) -> bool:
        """Whether the client proved who it is. Raises the response that turns it away."""
        settings = self.current()
        self._limit_rate(settings)
        needs_certificate = settings.tls is not None and settings.tls.verify_mode == ssl.CERT_REQUIRED
        # Checked for each request, since a connection may be older than the rule.
        if needs_certificate and not _is_allowed(request, settings.allowed_sans):
            raise web.HTTPForbidden(text="This client's certificate is not allowed.\n")
        if settings.users and not await self._knows(request.headers.get("Authorization", ""), settings.users):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="poolwatch", charset="UTF-8"'})
        return needs_certificate or bool(settings.users)

    def _limit_rate(self, settings: WebSettings) -> None:
        """A token bucket, kept as the time at which it is full again."""
        if settings.seconds_per_request:
            now = time.monotonic()
            owed = max(self._full_again_at - now, 0.0)
            if owed > settings.seconds_per_request * (settings.burst - 1):
                raise web.HTTPTooManyRequests
            self._full_again_at = now + owed + settings.seconds_per_request

    async def _knows(self, authorization: str, users: dict[str, bytes]) -> bool:
        scheme, _, encoded = authorization.partition(" ")
        try:
            name, _, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
            user = name.decode()
        except ValueError:
            return False
        if scheme.lower() != "basic":
            return False
        # An unknown user costs as much as a known one, so that the time taken tells nothing.
        hashed = users.get(user) or next(iter(users.values()))
        digest = hmac.digest(self._key, b"%s:%s:%s" % (hashed, name, password), "sha256")
        matches = self._logins.get(digest)
        if matches is None:
            await self._one_at_a_time.acquire()
            # Shielded, or hanging up would free the turn while the hashing goes on.
            matches = await asyncio.shield(self._check_then_release(digest, password[:_BCRYPT_BYTES], hashed))
        return matches and user in users

    async def _check_then_release(self, digest: bytes, password: bytes, hashed: bytes) -> bool:
        try:
            if digest not in self._logins:
                matches = b"\0" not in password and await asyncio.to_thread(bcrypt.checkpw, password, hashed)
                if len(self._logins) >= _MAX_REMEMBERED_LOGINS:
                    # The oldest wrong one, so that a scraper's login outlives any number of guesses.
                    del self._logins[min(self._logins, key=self._logins.__getitem__)]
                self._logins[digest] = matches
            return self._logins[digest]
        finally:
            self._one_at_a_time.release()


def _is_allowed(request: web.Request, allowed_sans: frozenset[str]) -> bool:
    certificate = request.get_extra_info("peercert")
    if not certificate:
        return False
    return not allowed_sans or any(name in allowed_sans for _, name in certificate.get("subjectAltName", ()))


def _version(file: Path) -> _Version | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return _Version(status.st_ino, status.st_ctime_ns, status.st_size)
