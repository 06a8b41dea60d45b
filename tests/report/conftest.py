"""A page in headless Chromium, which may reach nothing but files."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser):
    page, faults = browser.new_page(offline=True, viewport={"width": 1280, "height": 900}), []
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda asked: asked.url.startswith("file:") or faults.append(asked.url))

    def show(folder):
        page.goto((folder / "report.html").absolute().as_uri())
        return page

    yield show
    page.close()
    assert not faults
