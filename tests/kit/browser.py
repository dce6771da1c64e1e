"""Headless Chromium, which reaches nothing but loopback."""

import os

from selenium import webdriver

from tests.kit.pi import PROGRAMS

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)


def chromium(folder):
    """Its profile and its downloads go in the folder."""
    options = webdriver.ChromeOptions()
    options.binary_location = str(PROGRAMS / "bin/chromium")
    for flag in (*FLAGS.split(), f"--user-data-dir={folder / 'profile'}"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_experimental_option("prefs", {"download.default_directory": str(folder)})
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(str(PROGRAMS / "bin/chromedriver")))
