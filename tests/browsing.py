"""A page in headless Chromium, which may reach nothing but files."""

import shutil

import pytest

from tests.helpers import read_csv


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser):
    """Each call opens a new tab of one browser."""
    tabs, faults = browser.new_context(offline=True, viewport={"width": 1280, "height": 900}), []
    tabs.set_default_timeout(10_000)
    tabs.on("weberror", lambda error: faults.append(error.error))
    tabs.on(
        "request",
        lambda asked: asked.url.startswith(("file:", "data:")) or faults.append(asked.url),
    )

    def show(folder):
        page = tabs.new_page()
        page.goto((folder / "report.html").absolute().as_uri())
        return page

    yield show
    tabs.close()
    assert not faults


def saved_decisions(page, path):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(path)
    return read_csv(path)


def type_name(page, name):
    page.fill(".asking input", name)
    page.keyboard.press("Enter")
