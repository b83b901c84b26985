"""Signing in and out."""

from fleets import ADMIN, Server
from playwright.sync_api import expect
from replicas import Replicas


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


def test_a_copy_of_the_cookie_works_for_thirty_days_also_after_signing_out(page, binaries):
    with Replicas(binaries) as replicas:
        page.goto(replicas.first.url)
        sign_in(page, ADMIN)
        expect(page.locator("h1")).to_have_text("No nodes yet")
        (cookie,) = page.context.cookies()
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")

        page.context.add_cookies([{"name": cookie["name"], "value": cookie["value"], "url": replicas.first.url}])
        assert page.goto(replicas.add(days_ahead=29).url).status == 200
        assert page.goto(replicas.add(days_ahead=31).url).status == 401
        sign_in(page, ADMIN)
        expect(page.locator("h1")).to_have_text("No nodes yet")


def test_fleets_on_two_ports_sign_in_and_out_each_by_itself(page, guarded, start_server):
    other = Server(start_server("--admin-token", ADMIN))
    for server in [guarded, other]:
        page.goto(server.url)
        sign_in(page, server.call("POST", "/tokens", {"role": "read"})["token"])
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    assert [page.goto(server.url).status for server in [guarded, other]] == [200, 200]
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert page.goto(guarded.url).status == 200
