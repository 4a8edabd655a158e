"""Headless Chromium, which reaches nothing but the pages that a test opens."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.servers.programs import require

_FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--disable-component-update", "--disable-sync"]


@contextmanager
def chromium():
    installation = require("chromium")
    with tempfile.TemporaryDirectory(prefix="poolwatch-") as folder, sync_playwright() as playwright:
        # The fonts that came with it, since the machine may have none.
        fonts = Path(folder, "fonts.conf")
        fonts.write_text(
            f"<fontconfig><dir>{installation.root}/usr/share/fonts</dir><cachedir>{folder}</cachedir>"
            "<alias><family>system-ui</family><prefer><family>DejaVu Sans</family></prefer></alias></fontconfig>"
        )
        with playwright.chromium.launch(
            executable_path=installation.program("chromium"),
            args=[*_FLAGS, "--disable-background-networking", "--no-first-run"],
            env={**installation.environment, "FONTCONFIG_FILE": str(fonts)},
        ) as browser:
            yield browser
