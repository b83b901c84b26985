"""The list of nodes and a node's page."""

from fleets import Server, many, read
from playwright.sync_api import expect

NASTY = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'`$(id) &amp;"


def listed(page):
    return page.locator(".node-list tbody th")


def test_a_hundred_thousand_nodes_are_paged_and_searched(page, large):
    page.goto(large.url)
    expect(page.locator("h1")).to_have_text("1 build covers 100,000 GPU nodes")
    page.get_by_role("link", name="All 100,000 nodes").click()
    expect(page.locator(".pager")).to_contain_text("1 to 50 of 100,000")
    for step, first in [("Next", 50), ("Next", 100), ("Previous", 50), ("Previous", 0)]:
        page.get_by_role("link", name=step).click()
        expect(listed(page).first).to_have_text(f"node-{first:06}")
    expect(page.get_by_role("link", name="Previous")).to_have_count(0)

    page.get_by_label("Search").fill("h200 570.124")
    page.keyboard.press("Enter")
    count = large.call("GET", "/fleet?selector=gpu.capability=9.0,driver.version=570")["node_count"]
    expect(page.locator("h1")).to_have_text(f"{count:,} nodes")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text(f"51 to 100 of {count:,}")
    page.get_by_label("Search").fill("NODE-09999")
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_text([f"node-09999{digit}" for digit in range(10)])
    page.get_by_role("link", name="rack=r4999").first.click()
    expect(page.locator("h1")).to_have_text("20 nodes")
    page.get_by_role("link", name="Plan for this selector").click()
    expect(page.locator("h1")).to_have_text("1 build covers 20 GPU nodes")


def test_a_page_does_not_grow_with_the_fleet(large, start_server):
    small = Server(start_server()).holding(many(1200))
    for path in ["/", "/ui/nodes"]:
        assert len(large.send("GET", path)[1]) < 1.05 * len(small.send("GET", path)[1])


def test_search_finds_a_host_name_and_a_uuid(page, start_server):
    def node(name, hostname, uuid):
        return {"id": name, "host": {"hostname": hostname}, "devices": [{"uuid": "GPU-0"}, {"uuid": uuid}]}

    uuid = "GPU-5d2f81c3-a100-4b7e-9c11-0e6a7d3b9f42"
    nodes = [node("one", "Rack7-Blade2.example.com", uuid), node("two", "rack8.example.com", uuid[:4] + uuid[:3:-1])]
    page.goto(Server(start_server()).holding({"nodes": nodes}).url + "/ui/nodes")
    for words, found in [
        ("rack7-blade2", ["one"]),
        ("example.com", ["one", "two"]),
        ("example.com two", ["two"]),
        (uuid, ["one"]),
        ("a100", []),
        ("5D2F81C3", ["one"]),
        ("% _", []),
    ]:
        page.get_by_label("Search").fill(words)
        page.keyboard.press("Enter")
        expect(listed(page)).to_have_text(found)
    assert page.goto(f"{page.url}%00").status == 200


def test_a_node_has_its_devices_environments_and_history_also_once_retired(page, start_server):
    server, report = Server(start_server()), read("tests/fixtures/h200-report.json")
    server.call("PUT", "/nodes/rack:1", report | {"driver": {"version": "570.124.06"}})
    server.call("PUT", "/nodes/rack:1", report)
    page.goto(server.url)
    page.get_by_label("Search").fill("h200")
    page.keyboard.press("Enter")
    page.wait_for_url("**/ui/nodes?*")
    listed(page).get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("rack:1")
    expect(page.locator("#devices td")).to_contain_text(["9.0", "143,771 MiB", "132", "0000:", "14 passed"])
    expect(page.locator("#environments tr:visible", has_text="libcudnn")).to_contain_text("9.14.0")
    page.locator("summary", has_text="/opt/venv").click()
    expect(page.locator("#environments tr:visible", has_text="libcudnn")).to_contain_text(["9.14.0", "9.19.0"])
    expect(page.locator("#history")).to_contain_text("570.124.06 to 580.178.04")

    server.call("DELETE", "/nodes/rack:1")
    page.goto(f"{page.url}?limit=1")
    expect(page.locator(".title .badge")).to_have_text("retired")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("#history .badge")).to_have_text("driver")

    assert page.goto(f"{server.url}/ui/nodes/nobody").status == 404
    expect(page.locator("main")).to_contain_text("no node nobody")


def test_text_from_nodes_stays_text(page, start_server):
    server = Server(start_server())
    copy = {"path": NASTY, "version": "9.1.0"}
    library = {"name": NASTY, "path": NASTY, "environment": NASTY, "version_source": NASTY, "shadowed_by": copy}
    step = {"name": NASTY, "outcome": NASTY, "path": NASTY, "detail": NASTY}
    device = {"capability": "9.0", "mig_instances": [NASTY], "selftest": {"steps": [step]}}
    report = {
        "labels": {"note": NASTY},
        "host": dict.fromkeys(["hostname", "os", "kernel", "glibc", "agent_version"], NASTY),
        "driver": {"version": "580.178.04", "flavour": NASTY, "libcuda_path": NASTY},
        "devices": [device | dict.fromkeys(["name", "uuid", "pci_address"], NASTY)],
        "libraries": [library, {"name": "cudnn"}],
        "compilers": [dict.fromkeys(["name", "path", "environment"], NASTY)],
        "problems": [dict.fromkeys(["code", "message", "fix", "path"], NASTY)],
    }
    server.call("PUT", "/nodes/odd", report)

    def is_text():
        assert NASTY in page.locator("main").text_content()
        assert page.locator("main img, main script, [onerror]").count() == 0

    for path in ["/", "/ui/nodes/odd", "/ui/nodes"]:
        page.goto(server.url + path)
        is_text()
    page.locator(".label").click()
    page.get_by_role("link", name="Plan for this selector").click()
    expect(page.locator("h1")).to_contain_text("1 build covers 1 GPU node")
    page.get_by_label("Environment").select_option(NASTY)
    expect(page.locator("#libraries tbody tr")).to_have_count(1)
    is_text()
    assert not set("$`\\!'") & set(page.locator(".curl code").text_content())


def test_the_policy_would_stop_a_script_that_got_in(browser, twelve):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(twelve.url)
        # The later listener hears the error after the one in the markup would have.
        page.evaluate("""() => new Promise(failed => {
            document.querySelector("h1").innerHTML = '<img src=x onerror="window.ran = 1">';
            document.querySelector("h1 img").addEventListener("error", () => failed());
        })""")
        assert page.evaluate("window.ran") is None
