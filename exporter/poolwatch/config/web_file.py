"""The file that --web.config.file names, in the format of Prometheus's exporter-toolkit."""

import os
import re
import ssl
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, structs

from poolwatch.config.yaml_file import Section, load
from poolwatch.errors import ConfigError

_Version = Literal["TLS10", "TLS11", "TLS12", "TLS13"]
# Python refuses the two oldest, so naming one as the minimum allows no more than TLS12 does.
_VERSIONS = {**dict.fromkeys(("TLS10", "TLS11", "TLS12"), ssl.TLSVersion.TLSv1_2), "TLS13": ssl.TLSVersion.TLSv1_3}
_CURVES = {"CurveP256": "prime256v1", "CurveP384": "secp384r1", "CurveP521": "secp521r1", "X25519": "X25519"}
_VERIFY_MODES = {
    "NoClientCert": ssl.CERT_NONE,
    "RequestClientCert": ssl.CERT_NONE,  # Neither required nor verified, so it admits the same clients.
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = r"([0-9]+(?:\.[0-9]+)?)(ns|us|µs|ms|s|m|h)"
_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")
_HeaderValue = Annotated[str, Meta(pattern=r"\A[ -~]*\Z")]


class _Tls(Section, frozen=True):
    cert: str = ""
    key: str = ""
    client_ca: str = ""
    cert_file: str = ""
    key_file: str = ""
    client_ca_file: str = ""
    client_auth_type: str = "NoClientCert"
    client_allowed_sans: frozenset[str] = frozenset()
    min_version: _Version = "TLS12"
    max_version: _Version = "TLS13"
    cipher_suites: tuple[str, ...] = ()
    prefer_server_cipher_suites: bool = True
    curve_preferences: tuple[Literal["CurveP256", "CurveP384", "CurveP521", "X25519"], ...] = ()


class _Headers(Section, frozen=True, rename=lambda name: name.title().replace("_", "-").replace("Xss", "XSS")):
    content_security_policy: _HeaderValue = ""
    x_frame_options: Literal["", "deny", "sameorigin"] = ""
    x_content_type_options: Literal["", "nosniff"] = ""
    x_xss_protection: _HeaderValue = ""
    strict_transport_security: _HeaderValue = ""


class _Http(Section, frozen=True):
    http2: bool = True  # It only offers HTTP/2, and every client also speaks HTTP/1.1.
    headers: _Headers = _Headers()


class _RateLimit(Section, frozen=True):
    interval: str = "0"
    burst: Annotated[int, Meta(ge=0)] = 0


class _File(Section, frozen=True):
    tls_server_config: _Tls = _Tls()
    http_server_config: _Http = _Http()
    basic_auth_users: dict[str, str | None] = {}  # noqa: RUF012
    rate_limit: _RateLimit = _RateLimit()


@dataclass(frozen=True, slots=True)
class WebSettings:
    tls: ssl.SSLContext | None
    allowed_sans: frozenset[str]
    users: dict[str, bytes] = field(repr=False)  # Each one's bcrypt hash.
    headers: dict[str, str]
    seconds_per_request: float  # 0 is no limit.
    burst: int
    files: tuple[Path, ...]  # All that this was read from.


def read_web_settings(path: Path) -> WebSettings:
    document, files = load(path, _File), [path]
    headers = document.http_server_config.headers
    try:
        return WebSettings(
            tls=_context(document.tls_server_config, path.parent, files),
            allowed_sans=document.tls_server_config.client_allowed_sans,
            users={user: _hash_of(user, hashed) for user, hashed in document.basic_auth_users.items()},
            headers={
                one.encode_name: value for one in structs.fields(headers) if (value := getattr(headers, one.name))
            },
            seconds_per_request=_interval(document.rate_limit),
            burst=document.rate_limit.burst,
            files=tuple(files),
        )
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _hash_of(user: str, hashed: str | None) -> bytes:
    if not hashed or not _BCRYPT.fullmatch(hashed):
        raise ConfigError(f"basic_auth_users: {user!r} needs a bcrypt hash, as made by `htpasswd -nBC 10 USER`")
    return hashed.encode()


def _interval(limit: _RateLimit) -> float:
    if not re.fullmatch(f"0|({_DURATION_PART})+", limit.interval):
        raise ConfigError("rate_limit.interval: it must be 0, or a duration such as 100ms or 1s")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, limit.interval))
    if seconds and not limit.burst:
        raise ConfigError("rate_limit.burst: it must be at least 1, or every request would be refused")
    return seconds


def _context(tls: _Tls, folder: Path, files: list[Path]) -> ssl.SSLContext | None:
    def pem(key: str) -> Path | None:
        inline, name = getattr(tls, key), getattr(tls, f"{key}_file")
        if inline and name:
            raise ConfigError(f"give {key} or {key}_file, not both")
        if inline:
            # The ssl module reads a key only from a file. This folder is its owner's alone.
            path = Path(scratch.enter_context(tempfile.TemporaryDirectory()), key)
            path.write_text(inline, encoding="utf-8")
            return path
        if not name:
            return None
        files.append(folder / os.path.expanduser(name))
        if not (os.path.isfile(files[-1]) and os.access(files[-1], os.R_OK)):
            raise ConfigError(f"{key}_file: cannot read {files[-1]}")
        return files[-1]

    if tls == _Tls():
        return None
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with ExitStack() as scratch:
            _load_identity(context, pem("cert"), pem("key"))
            _verify_clients(context, tls, pem("client_ca"))
        _choose_algorithms(context, tls)
    except (ConfigError, OSError) as error:
        raise ConfigError(f"tls_server_config: {error}") from None
    return context


def _load_identity(context: ssl.SSLContext, certificate: Path | None, key: Path | None) -> None:
    if not (certificate and key):
        raise ConfigError("it needs both cert_file and key_file, or cert and key")
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise ConfigError("the certificate and key must be PEM, belong together and have no passphrase") from None


def _verify_clients(context: ssl.SSLContext, tls: _Tls, authorities: Path | None) -> None:
    if tls.client_auth_type not in _VERIFY_MODES:
        raise ConfigError(f"client_auth_type must be one of {', '.join(_VERIFY_MODES)}")
    context.verify_mode = _VERIFY_MODES[tls.client_auth_type]
    if bool(authorities) != (context.verify_mode != ssl.CERT_NONE):
        raise ConfigError("client_ca_file and a client_auth_type that verifies go together; give both or neither")
    if tls.client_allowed_sans and context.verify_mode != ssl.CERT_REQUIRED:
        raise ConfigError("client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert")
    if authorities:
        try:
            context.load_verify_locations(authorities)
        except ssl.SSLError:
            raise ConfigError("the client CA must be a PEM certificate") from None


def _choose_algorithms(context: ssl.SSLContext, tls: _Tls) -> None:
    if tls.max_version < max(tls.min_version, "TLS12"):
        raise ConfigError("max_version must be at least TLS12, and no lower than min_version")
    context.minimum_version, context.maximum_version = _VERSIONS[tls.min_version], _VERSIONS[tls.max_version]
    if not tls.prefer_server_cipher_suites:
        context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
    if tls.curve_preferences:
        context.set_ecdh_curve(_CURVES[tls.curve_preferences[0]])  # Python can set only one.
    # As in Go, the suites of TLS 1.3 may be named, and cannot be restricted.
    if suites := [_openssl_name(suite) for suite in tls.cipher_suites if not suite.startswith(("TLS_AES", "TLS_CHA"))]:
        context.set_ciphers(":".join(suites))


def _openssl_name(suite: str) -> str:
    """TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA is OpenSSL's ECDHE-RSA-AES128-SHA."""
    known = r"TLS_(?:(ECDHE_(?:RSA|ECDSA)_)|RSA_)WITH_(AES_128_GCM_SHA256|AES_256_GCM_SHA384|AES_(?:128|256)_CBC_SHA)"
    if match := re.fullmatch(known, suite):
        return f"{match[1] or ''}{match[2]}".replace("AES_", "AES").replace("_CBC", "").replace("_", "-")
    if match := re.fullmatch(r"TLS_ECDHE_(RSA|ECDSA)_WITH_CHACHA20_POLY1305_SHA256", suite):
        return f"ECDHE-{match[1]}-CHACHA20-POLY1305"
    raise ConfigError(f"cipher_suites: {suite!r} is not one of Go's, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")
