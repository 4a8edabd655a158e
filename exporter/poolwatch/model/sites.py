"""Lines of an application's code."""

import re

from poolwatch.model.labels import MAX_NAME_LENGTH


def site_label(site: str) -> str:
    """`billing.py:41`. Its folders would differ from one release or host to the next."""
    name = re.split(r"[/\\]", site)[-1][-MAX_NAME_LENGTH:]
    return name.encode(errors="replace").decode()  # A file's name need not be UTF-8, and a label must be.
