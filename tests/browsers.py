"""One page in Chromium or in Firefox, behind the same few methods, so that a test can run in both."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from typing import Any

import httpx
from playwright.sync_api import Browser, Page

WEBDRIVER_KEYS = {
    "Backspace": "\ue003", "Tab": "\ue004", "Enter": "\ue007", "Escape": "\ue00c", "End": "\ue010",
    "ArrowLeft": "\ue012", "ArrowRight": "\ue014", "ArrowDown": "\ue015",
}  # fmt: skip
FIREFOX_PREFERENCES = {  # no network, no animation and no spare processes
    "network.dns.disabled": True,
    "ui.prefersReducedMotion": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtab.preload": False,
    "browser.tabs.remote.separatePrivilegedContentProcess": False,
    "extensions.webextensions.remote": False,
    "network.process.enabled": False,
    "media.rdd-process.enabled": False,
}


class Chromium:
    def __init__(self, page: Page) -> None:
        self.page = page

    def run(self, function: str, argument: object = None) -> Any:
        return self.page.evaluate(function, argument)

    def click(self, selector: str) -> None:
        self.page.click(selector, force=True, timeout=10_000)

    def press(self, *keys: str) -> None:
        """Each is a character, or the name of a key."""
        for key in keys:
            (self.page.keyboard.press if len(key) > 1 else self.page.keyboard.type)(key)


class Firefox:
    """Playwright drives only its own build of Firefox, so this one is driven by WebDriver."""

    def __init__(self, client: httpx.Client) -> None:
        self.client, self.session = client, "/session"
        options = {"moz:firefoxOptions": {"args": ["-headless"], "prefs": FIREFOX_PREFERENCES}}
        self.session += "/" + self.send("", capabilities={"alwaysMatch": options})["sessionId"]

    def send(self, command: str, **fields: object) -> Any:
        reply = self.client.post(self.session + command, json=fields)
        assert reply.is_success, reply.text
        return reply.json()["value"]

    def run(self, function: str, argument: object = None) -> Any:
        """The function reaches the page's own globals only through `window`."""
        return self.send("/execute/sync", script=f"return ({function})(arguments[0])", args=[argument])

    def click(self, selector: str) -> None:
        [element] = self.send("/element", using="css selector", value=selector).values()
        self.send(f"/element/{element}/click")

    def press(self, *keys: str) -> None:
        moves = [
            {"type": way, "value": WEBDRIVER_KEYS.get(k, k)} for k in keys for way in ("keyDown", "keyUp")
        ]
        self.send("/actions", actions=[{"type": "key", "id": "keyboard", "actions": moves}])


@contextmanager
def in_chromium(browser: Browser, path: Path) -> Iterator[Chromium]:
    """At the end it requires that the page raised no error and fetched nothing."""
    with browser.new_context(viewport={"width": 1100, "height": 800}, reduced_motion="reduce") as context:
        page, troubles = context.new_page(), list[object]()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda r: r.url.startswith((path.as_uri(), "data:")) or troubles.append(r))
        page.goto(path.as_uri())
        yield Chromium(page)
    assert not troubles


@contextmanager
def in_firefox(path: Path) -> Iterator[Firefox]:
    """At the end it requires that the page raised no error."""
    assert shutil.which("geckodriver"), "geckodriver is not on the PATH; `make test` installs it with Firefox"
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as output:
        command = ["geckodriver", "--port=0", f"--profile-root={folder}"]
        driver = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            deadline = monotonic() + 30
            while not (listening := re.search(r"Listening on (\S+)\n", log.read_text())):
                assert driver.poll() is None and monotonic() < deadline, log.read_text()
                sleep(0.02)
            with httpx.Client(base_url=f"http://{listening[1]}", timeout=120, trust_env=False) as client:
                firefox = Firefox(client)
                try:
                    firefox.send("/url", url=path.as_uri())
                    firefox.run(
                        "() => { window.errors = []; window.onerror = (e) => window.errors.push(e); }"
                    )
                    yield firefox
                    assert firefox.run("() => window.errors") == []
                finally:
                    client.delete(firefox.session)
        finally:
            driver.terminate()
            driver.wait()
