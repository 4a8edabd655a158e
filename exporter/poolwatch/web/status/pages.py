"""Pages that hold their own style and script, so that a saved copy needs nothing else."""

import base64
import hashlib
import html
import re
from importlib.resources import files
from string import Template
from urllib.parse import quote

# Each comes after those that it imports. They become one module, so no two may declare the same name.
_MODULES = ("dom", "cells", "threads", "findings", "tables", "incidents", "live", "main")


def _asset(name: str) -> str:
    return files("poolwatch.web.status").joinpath("assets", name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


class Pages:
    """Loaded at the start, since in an incident the process may have no file descriptor left to read them with."""

    def __init__(self) -> None:
        style = _asset("status.css")
        script = "".join(re.sub(r"(?m)^import .*\n", "", _asset(f"{name}.js")) for name in _MODULES)
        # Trusted types make the browser itself refuse to treat any string as markup.
        self.policy = (
            f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
            "connect-src 'self'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
        )
        self._parts = {"policy": self.policy, "icon": quote(_asset("icon.svg")), "style": style, "script": script}
        self._status, self._runbooks = Template(_asset("index.html")), Template(_asset("runbooks.html"))

    def status(self, incident: str = "") -> str:
        """The live page; or, given an incident's JSON, that incident's."""
        return self._status.substitute(self._parts, incident=html.escape(incident))

    def runbooks(self, content: str) -> str:
        return self._runbooks.substitute(self._parts, content=content)
