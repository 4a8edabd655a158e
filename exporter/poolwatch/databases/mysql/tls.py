"""The mysql client's TLS options, as an SSL context."""

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from poolwatch.errors import ConfigError

_FILE_OPTIONS = ("ssl-ca", "ssl-capath", "ssl-crl", "ssl-cert", "ssl-key")
TLS_OPTIONS = ("ssl-mode", *_FILE_OPTIONS, "ssl-cipher", "tls-version")

_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_VERSIONS = {"tlsv1.2": ssl.TLSVersion.TLSv1_2, "tlsv1.3": ssl.TLSVersion.TLSv1_3}


@dataclass(frozen=True, slots=True)
class Tls:
    context: ssl.SSLContext
    required: bool


def tls_from(options: Mapping[str, str], *, over_socket: bool) -> Tls | None:
    mode = _mode(options)
    if mode == "DISABLED" or (mode == "PREFERRED" and over_socket):
        return None
    given = {name: options[name] for name in TLS_OPTIONS if options.get(name)}
    if mode == "VERIFY_CA" and not given.keys() & {"ssl-ca", "ssl-capath"}:
        raise ConfigError("ssl-mode VERIFY_CA needs ssl-ca or ssl-capath")
    changed_at = tuple(_changed_at(name, given[name]) for name in _FILE_OPTIONS if name in given)
    try:
        return Tls(_context(mode, tuple(given.items()), changed_at), required=mode != "PREFERRED")
    except OSError as error:
        raise ConfigError(f"cannot use {', '.join(given)}: {error}") from None


def _mode(options: Mapping[str, str]) -> str:
    if "ssl-mode" in options:
        mode = options["ssl-mode"].upper().replace("-", "_")
        if mode not in _MODES:
            raise ConfigError(f"ssl-mode must be one of {', '.join(_MODES)}")
        return mode
    # MariaDB's client, and MySQL's before 8.0, have switches in place of a mode.
    if _switch(options, "ssl") is False:
        return "DISABLED"
    if _switch(options, "ssl-verify-server-cert"):
        return "VERIFY_IDENTITY"
    if options.get("ssl-ca") or options.get("ssl-capath"):
        return "VERIFY_CA"
    return "REQUIRED" if _switch(options, "ssl") else "PREFERRED"


def _switch(options: Mapping[str, str], name: str) -> bool | None:
    if name not in options:
        return None
    if options[name].lower() not in ("0", "off", "false", "1", "on", "true"):
        raise ConfigError(f"{name} must be ON or OFF")
    return options[name].lower() in ("1", "on", "true")


def _changed_at(name: str, path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except (OSError, ValueError):
        raise ConfigError(f"{name} names {path!r}, which does not exist or cannot be reached") from None


def _refuse_encrypted_key() -> str:
    raise ConfigError("ssl-key is encrypted; give a key with no passphrase")


# A fleet shares a few contexts, which are large. The files' times are in the key so that a renewed one is read again.
@lru_cache(maxsize=64)
def _context(mode: str, given: tuple[tuple[str, str], ...], _file_times: tuple[int, ...]) -> ssl.SSLContext:
    options = dict(given)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "VERIFY_IDENTITY"
    if not mode.startswith("VERIFY"):
        context.verify_mode = ssl.CERT_NONE
    elif options.keys() & {"ssl-ca", "ssl-capath"}:
        context.load_verify_locations(options.get("ssl-ca"), options.get("ssl-capath"))
    else:
        context.load_default_certs()
    if "ssl-crl" in options:
        context.load_verify_locations(options["ssl-crl"])
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if certificate := options.get("ssl-cert") or options.get("ssl-key"):
        context.load_cert_chain(certificate, options.get("ssl-key"), _refuse_encrypted_key)
    if "ssl-cipher" in options:
        context.set_ciphers(options["ssl-cipher"])
    if "tls-version" in options:
        named = options["tls-version"].lower().replace(" ", "").split(",")
        versions = [version for name, version in _VERSIONS.items() if name in named]
        if not versions:
            raise ConfigError("tls-version must include TLSv1.2 or TLSv1.3")
        context.minimum_version, context.maximum_version = versions[0], versions[-1]
    return context
