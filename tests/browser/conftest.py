"""Chromium, and servers with fleets in them."""

import os

import pytest
from fleets import ADMIN, Server, many, read, ship
from playwright.sync_api import expect, sync_playwright

# A debug build on a busy machine is slow, and no test here is about speed.
PATIENCE_MS = 60_000
# A name that is not loopback's makes Chromium treat the page as it treats plain HTTP in a cluster.
FLAGS = ["--host-resolver-rules=MAP fleet.test 127.0.0.1", "--no-proxy-server"]


@pytest.fixture(scope="session")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=FLAGS)


@pytest.fixture
def open_page(browser):
    """Opens pages with these options. A script's error, a breach of the policy or an outside request fails the test."""
    contexts, faults = [], []

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "http://fleet.test:", "data:", "blob:")):
            faults.append(request.url)

    def open_one(**options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", note_request)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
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
