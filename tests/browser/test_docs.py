"""Swagger UI, and its examples."""

import json

import pytest
from fleets import ADMIN, Server, read, ship
from playwright.sync_api import expect

EXAMPLE = "gpufleet-docs:example"


def authorize(page, token):
    page.locator(".auth-wrapper").get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").press_sequentially(token)
    page.locator(".modal-ux button[type=submit]").click()
    page.locator(".modal-ux .btn-done").click()


def unfold(block):
    block.locator(".opblock-summary-control").click()
    expect(block.locator(".responses-table")).to_be_visible()


def execute(block):
    """Returns the status that Swagger UI shows."""
    block.locator(".try-out__btn").click()
    block.locator(".execute").click()
    return int(block.locator(".live-responses-table tr.response .response-col_status").text_content())


def try_it_out(page, operation):
    """Returns the status and the body that Swagger UI shows."""
    block = page.locator(f".opblock[id$='-{operation}']")
    unfold(block)
    status = execute(block)
    return status, json.loads(block.locator(".live-responses-table .highlight-code code").text_content())


def test_with_tokens_it_asks_for_one(page, guarded):
    page.goto(guarded.url)
    page.get_by_role("link", name="API").click()
    status, problem = try_it_out(page, "summarize_fleet")
    assert (status, problem["code"]) == (401, "unauthorized")
    authorize(page, guarded.call("POST", "/tokens", {"role": "read"})["token"])
    assert try_it_out(page, "plan_targets") == (200, guarded.call("GET", "/fleet/targets"))


def holdings(server):
    """All that the fleet holds, but what the examples name."""
    lists = {path: server.call("GET", path)["items"] for path in ["/nodes", "/artifacts", "/tokens"]}
    real = {path: [item for item in items if EXAMPLE not in item.values()] for path, items in lists.items()}
    return real, server.call("GET", "/fleet/targets")


@pytest.mark.parametrize("flags", [[], ["--admin-token", ADMIN]], ids=["tokens-off", "tokens-on"])
def test_every_example_succeeds_from_top_to_bottom_and_leaves_the_fleet_as_it_was(page, start_server, flags):
    server, inventory = Server(start_server(*flags)), read("examples/fleet.json")
    if flags:
        server.call("POST", "/tokens", {"role": "read"})
        inventory["nodes"] = [node for node in inventory["nodes"] if node["id"].startswith("hopper")]
    server.call("POST", "/nodes/import?source=kubernetes", inventory)
    ship(server, "example", "sm_90", "12.2")
    before = holdings(server)

    page.goto(f"{server.url}/docs")
    paths = server.call("GET", "/openapi.json")["paths"]
    expect(page.locator(".opblock")).to_have_count(sum(len(methods) for methods in paths.values()))
    if flags:
        authorize(page, ADMIN)
    not_offered = []
    for block in page.locator(".opblock").all():
        name = block.get_attribute("id")
        unfold(block)
        if block.locator(".try-out__btn").count():
            assert execute(block) < 300, block.locator(".live-responses-table").text_content()
            assert holdings(server) == before, name
        else:
            not_offered.append(name.split("-")[-1])
        block.locator(".opblock-summary-control").click()
    assert not_offered == ([] if flags else ["enrol_node", "create_token"])
    expect(page.locator("#tokens-off")).to_have_count(0 if flags else 1)
    assert EXAMPLE not in server.send("GET", "/nodes")[1] + server.send("GET", "/artifacts")[1]


def test_a_phone_gets_a_page_of_its_own_width(open_page, browser, twelve):
    # Only a mobile browser reads the viewport, and Firefox cannot act as one.
    is_mobile = {"is_mobile": True} if browser.browser_type.name == "chromium" else {}
    page = open_page(viewport={"width": 360, "height": 740}, **is_mobile)
    page.goto(f"{twelve.url}/docs")
    assert try_it_out(page, "plan_targets")[0] == 200
    expect(page.locator("meta[name=viewport]")).to_have_attribute("content", "width=device-width, initial-scale=1")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.evaluate("innerWidth") == 360
