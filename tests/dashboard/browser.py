"""Headless Chromium, driven by Playwright."""

import os
from contextlib import contextmanager
from pathlib import Path

from harness import DEPS
from playwright.sync_api import sync_playwright

DEBIAN_CHROMIUM = Path("/usr/lib/chromium/chromium")
WIDE = {"width": 1360, "height": 900}
NARROW = {"width": 390, "height": 800}


@contextmanager
def chromium():
    """Debian's, or else the one that scripts/install-test-deps fetched."""
    os.environ.setdefault("PLAYWRIGHT_BROWSERS_PATH", str(DEPS / "chromium"))
    with sync_playwright() as playwright:
        program = DEBIAN_CHROMIUM if DEBIAN_CHROMIUM.exists() else None
        browser = playwright.chromium.launch(executable_path=program, timeout=300_000)
        yield browser
        browser.close()


def settle(page):
    """Waits until the page shows what its address names."""
    page.wait_for_function("() => document.querySelector('main').dataset.shown === location.hash")
