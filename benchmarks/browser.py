"""Chromium, from PATH, that asks nothing of the network by itself."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
# The map has drawn, and so has the panel beside it.
READY = "#map[aria-busy=false]"


@contextmanager
def chromium() -> Iterator[Browser]:
    flags = ["--no-first-run", *(f"--disable-{name}" for name in _QUIET)]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
