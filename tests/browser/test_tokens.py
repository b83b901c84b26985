"""Signing in, and Swagger UI, with tokens on and off."""

import json

import pytest
from fleets import ADMIN
from playwright.sync_api import expect


def sign_in(page, token):
    page.get_by_label("Read token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_a_read_token_signs_in_at_the_page_that_was_asked_for_until_it_is_revoked(page, guarded):
    token = guarded.call("POST", "/tokens", {"role": "read"})
    address = f"{guarded.url}/?selector=pool%3Dtrain&format=torch#why"
    assert page.goto(address).status == 401
    assert "hopper" not in page.content()
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("That token is unknown or revoked.")
    sign_in(page, guarded.call("POST", "/tokens", {"role": "enrol"})["token"])
    expect(page.get_by_role("alert")).to_contain_text("needs a read or admin token")
    sign_in(page, f" {token['token']} ")
    expect(page.locator(".value")).to_contain_text("8.0;9.0+PTX")
    expect(page.locator(".curl")).to_contain_text('-H "Authorization: Bearer $GPUFLEET_TOKEN"')
    assert page.url == address
    assert token["token"] not in page.content() and page.evaluate("document.cookie") == ""

    guarded.call("DELETE", f"/tokens/{token['id']}")
    page.get_by_role("tab", name="cmake").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert "format=cmake" in page.url


def test_signing_out(page, guarded):
    page.goto(f"{guarded.url}/ui/nodes/volta-01")
    sign_in(page, ADMIN)
    expect(page.locator("h1")).to_have_text("volta-01")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert page.goto(f"{guarded.url}/ui/nodes").status == 401


def test_copying_works_over_plain_http(open_page, guarded):
    page = open_page()
    page.goto(guarded.url.replace("127.0.0.1", "fleet.test") + "/?format=torch")
    assert page.evaluate("navigator.clipboard") is None
    sign_in(page, ADMIN)
    expect(page.locator(".curl")).to_contain_text("http://fleet.test:")
    page.get_by_role("button", name="Copy the torch value").click()
    expect(page.locator("#status")).to_have_text("Copied")
    page.get_by_label("Selector").press("Control+V")
    expect(page.get_by_label("Selector")).to_have_value("7.0;7.5;8.0;8.9;9.0+PTX")


def test_without_tokens_only_this_machines_own_name_shows_the_fleet(page, twelve):
    page.goto(twelve.url)
    expect(page.get_by_role("button", name="Sign out")).to_have_count(0)
    assert page.goto(twelve.url.replace("127.0.0.1", "fleet.test")).status == 403
    expect(page.locator("main")).to_contain_text("foreign_origin")


def try_it_out(page, operation, body=None):
    """Returns the status and the body that Swagger UI shows."""
    block = page.locator(f"[id$='-{operation}']")
    if not block.locator(".execute").count():
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Try it out").click()
    if body is not None:
        block.locator("textarea").fill(json.dumps(body))
    with page.expect_response("**/fleet/targets*") as answer:
        block.get_by_role("button", name="Execute").click()
    shown = block.locator(".live-responses-table tr.response")
    expect(shown.locator(".response-col_status")).to_contain_text(str(answer.value.status))
    return answer.value.status, json.loads(shown.locator(".highlight-code code").text_content())


@pytest.mark.parametrize("fleet", ["twelve", "guarded"])
def test_swagger_tries_it_out(page, request, fleet):
    server = request.getfixturevalue(fleet)
    page.goto(server.url)
    page.get_by_role("link", name="API").click()
    if fleet == "guarded":
        status, problem = try_it_out(page, "plan_targets")
        assert (status, problem["code"]) == (401, "unauthorized")
        page.locator(".auth-wrapper").get_by_role("button", name="Authorize").click()
        page.locator(".modal-ux input").fill(server.call("POST", "/tokens", {"role": "read"})["token"])
        page.locator(".modal-ux button[type=submit]").click()
        page.locator(".modal-ux .btn-done").click()
    assert try_it_out(page, "plan_targets") == (200, server.call("GET", "/fleet/targets"))
    status, plan = try_it_out(page, "plan_what_if", {"drop": "gpu.capability<9"})
    assert (status, plan["builds"][0]["targets"]) == (200, ["sm_90"])
