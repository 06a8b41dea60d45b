"""Pages in headless browsers, which may reach nothing but files and the app."""

import shutil
import threading
from contextlib import contextmanager

import pytest

from tests.helpers import read_csv

SECONDS_TO_WAIT = 60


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


@contextmanager
def serving(study, learns=False):
    """Yields the app's address."""
    from wildmatch.ui.app.server import server_for

    with server_for(study, learns=learns) as (server, listener, address):
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.release)])
def window(request, tmp_path):
    """One set of a user's actions, in either browser."""
    if request.param == "firefox":
        opened = Firefox(tmp_path / "downloads")
    else:
        opened = Chromium(request.getfixturevalue("browser"))
    yield opened
    opened.close()


class Chromium:
    def __init__(self, browser):
        self.page, self.faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
        self.page.set_default_timeout(1000 * SECONDS_TO_WAIT)
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("request", lambda one: "//127.0.0.1:" in one.url or self.faults.append(one))
        self.click, self.double_click = self.page.click, self.page.dblclick
        self.press, self.text = self.page.keyboard.press, self.page.inner_text
        self.choose = self.page.select_option

    def close(self):
        self.page.close()
        assert not self.faults

    def go(self, address):
        self.page.goto(address)

    def wait(self, selector):
        self.page.wait_for_selector(selector, state="attached")

    def wait_for_text(self, selector, text):
        self.page.locator(selector).filter(has_text=text).first.wait_for()

    def attributes(self, selector, name):
        read = "(all, name) => all.map(one => one.getAttribute(name))"
        return self.page.eval_on_selector_all(selector, read, name)

    def type(self, selector, text):
        self.page.fill(selector, "")
        self.page.keyboard.type(text)

    def download(self, selector):
        with self.page.expect_download() as download:
            self.click(selector)
        return download.value.path().read_bytes()

    def drag(self, selector, *ends):
        box, mouse = self.page.locator(selector).bounding_box(), self.page.mouse
        for (across, down), then in zip(ends, (mouse.down, mouse.up), strict=True):
            mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
            then()

    def drop(self, file):
        script = """([name, bytes]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }"""
        self.page.evaluate(script, [file.name, list(file.read_bytes())])


class Firefox:
    """Playwright drives only its own build of Firefox, so this one is driven by Selenium."""

    def __init__(self, downloads):
        program = shutil.which("firefox-esr") or shutil.which("firefox")
        if not (program and (driver := shutil.which("geckodriver"))):
            pytest.skip("needs firefox and geckodriver on PATH")
        self.selenium = pytest.importorskip("selenium.webdriver")
        options, self.downloads = self.selenium.FirefoxOptions(), downloads
        options.binary_location = program
        options.add_argument("-headless")
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
        self.driver = self.selenium.Firefox(options, self.selenium.FirefoxService(driver))
        self.driver.set_window_size(1280, 900)
        self.go, self.close = self.driver.get, self.driver.quit

    def _until(self, condition):
        from selenium.common import WebDriverException
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, SECONDS_TO_WAIT, 0.05, [WebDriverException]).until(
            lambda _: condition()
        )

    def wait(self, selector):
        return self._until(lambda: self.driver.find_element("css selector", selector))

    def _usable(self, selector):
        self.wait("main:not([inert])")
        return self.wait(selector)

    def wait_for_text(self, selector, text):
        self._until(lambda: text in self.text(selector))

    def text(self, selector):
        return self.wait(selector).text

    def attributes(self, selector, name):
        found = self.driver.find_elements("css selector", selector)
        return [one.get_dom_attribute(name) for one in found]

    def click(self, selector):
        self._usable(selector).click()

    def double_click(self, selector):
        self.selenium.ActionChains(self.driver).double_click(self._usable(selector)).perform()

    def press(self, key):
        self.selenium.ActionChains(self.driver).send_keys(key).perform()

    def type(self, selector, text):
        self._usable(selector).send_keys(text.replace("\n", self.selenium.Keys.ENTER))

    def choose(self, selector, value):
        self.click(f"{selector} option[value='{value}']")

    def download(self, selector):
        file = self.downloads / self.text(selector)
        self.click(selector)
        return self._until(lambda: file.exists() and file.read_bytes())
