"""A browser, and servers with fleets in them."""

import functools
import os

import pytest
from fleets import ADMIN, Server, many, read, ship
from playwright.sync_api import expect, sync_playwright

# A debug build on a busy machine is slow, and no test here is about speed.
PATIENCE_MS = 60_000
# A name that is not loopback's makes a browser treat the page as it treats plain HTTP in a cluster.
FLAGS = ["--host-resolver-rules=MAP fleet.test 127.0.0.1", "--no-proxy-server"]
PREFS = {"network.dns.localDomains": "fleet.test", "network.proxy.type": 0, "dom.events.testing.asyncClipboard": True}
FIREFOX = os.environ.get("FIREFOX")


@pytest.fixture(scope="session")
def browser_for():
    """Gives a browser that heeds these options of a page. Firefox takes its theme only when it starts."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:

        @functools.cache
        def chromium():
            return playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=FLAGS)

        @functools.cache
        def firefox(is_dark):
            prefs = PREFS | {"ui.systemUsesDarkTheme": int(is_dark)}
            # This channel drives a stock Firefox, through WebDriver BiDi.
            return playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=prefs)

        def choose(color_scheme="light", **_):
            return firefox(color_scheme == "dark") if FIREFOX else chromium()

        yield choose


@pytest.fixture
def browser(browser_for):
    return browser_for()


@pytest.fixture
def open_page(browser_for):
    """Opens pages with these options. A script's error, a breach of the policy or an outside request fails the test."""
    contexts, faults = [], []

    def note_request(request):
        if not request.url.startswith(
            ("http://127.0.0.1:", "https://127.0.0.1:", "http://fleet.test:", "data:", "blob:")
        ):
            faults.append(request.url)

    def open_one(**options):
        contexts.append(browser_for(**options).new_context(**{"viewport": {"width": 1280, "height": 800}} | options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", note_request)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.add_init_script(
            "addEventListener('securitypolicyviolation', event => reportError(event.violatedDirective))"
        )
        return page

    yield open_one
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(open_page):
    return open_page(permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture(scope="session")
def empty(start_shared_server):
    return Server(start_shared_server())


@pytest.fixture(scope="session")
def twelve(start_shared_server):
    return Server(start_shared_server()).holding(read("examples/fleet.json"))


@pytest.fixture(scope="session")
def shipped(start_shared_server):
    server = Server(start_shared_server()).holding(read("examples/fleet.json"))
    ship(server, "everywhere", "sm_70 sm_80 sm_90", "12.2")
    ship(server, "cuda13", "sm_75 sm_80 sm_90", "13.0")
    ship(server, "hopper-only", "sm_90", "12.8", "?selector=gpu.capability%3D9.0")
    return server


@pytest.fixture(scope="session")
def guarded(start_shared_server):
    return Server(start_shared_server("--admin-token", ADMIN)).holding(read("examples/fleet.json"))


@pytest.fixture(scope="session")
def troubled(start_shared_server):
    server = Server(start_shared_server()).holding(read("tests/fixtures/troubled-fleet.json"))
    server.call("PUT", "/nodes/hopper-01", read("tests/fixtures/h200-report.json"))
    return server


@pytest.fixture(scope="session")
def large(start_shared_server):
    return Server(start_shared_server()).holding(many(100_000))
