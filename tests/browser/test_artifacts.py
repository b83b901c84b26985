"""Artifacts against pools, an artifact's page, a node's, and the what-if form."""

import pytest
from fleets import Server, ship
from playwright.sync_api import expect
from test_plan import copied, has_tick, shell, targets, value


def cell(page, artifact, pool):
    column = page.locator("#pools thead th").all_text_contents().index(pool)
    return (
        page.locator("#pools tbody tr", has=page.get_by_role("rowheader", name=artifact)).locator("th, td").nth(column)
    )


def imagine(page, **fields):
    page.get_by_text("What if…").click()
    for name, text in fields.items():
        page.locator(f"#{name}").fill(text)
    page.get_by_role("button", name="Apply").click()


def test_a_cell_leads_to_its_cause_nodes_and_fix(page, shipped):
    page.goto(shipped.url)
    page.get_by_role("link", name="Artifacts").click()
    expect(page.locator("h1")).to_have_text("1 of 3 artifacts fails")
    expect(page.locator("#pools tbody th")).to_have_text(["cuda13", "everywhere", "hopper-only"])
    expect(cell(page, "everywhere", "train")).to_have_text("runs")
    expect(cell(page, "hopper-only", "serve")).to_have_text("not chosen")
    cell(page, "cuda13", "train").get_by_role("link").click()

    expect(page.locator("#conclusion")).to_contain_text("Only where pool=train: The check FAILS on 3 of 7 nodes")
    expect(page.locator("#causes")).to_contain_text("driver_too_old")
    expect(page.locator("#causes .fix").first).to_contain_text("Upgrade the driver to 580.65.06")
    expect(page.locator("#history")).to_contain_text("added")
    page.locator("#causes").get_by_role("link", name="3 nodes").click()
    expect(page.locator(".node-list tbody th")).to_have_text(["ampere-01", "ampere-02", "ampere-03"])


def test_every_cell_agrees_with_the_check(page, shipped):
    page.goto(f"{shipped.url}/ui/artifacts")
    for artifact in shipped.call("GET", "/artifacts")["items"]:
        for pool in shipped.call("GET", f"/artifacts/{artifact['name']}?by=pool")["check"]["pools"]:
            text = cell(page, artifact["name"], pool["value"] or "no pool").text_content()
            assert ("fails" in text, "runs" in text) == (pool["fails"] > 0, pool["runs"] > 0), (artifact["name"], pool)


def test_a_nodes_page_says_what_will_not_run_there(page, shipped):
    page.goto(f"{shipped.url}/ui/nodes/hopper-01")
    expect(page.locator("#artifacts")).to_contain_text("It can run 3 of the 3 artifacts")
    page.goto(f"{shipped.url}/ui/nodes/volta-01")
    expect(page.locator("#artifacts a")).to_have_text(["cuda13"])
    page.locator("#artifacts a").click()
    expect(page.locator("#conclusion")).to_contain_text("FAILS on 1 of 1 node")


@pytest.mark.parametrize(
    "fields, title, section, artifact",
    [
        (
            {"add_gpu": "B200", "add_driver": "580.65.06", "add_labels": "pool=new"},
            "2 of 3 artifacts would newly FAIL",
            "failing",
            "everywhere",
        ),
        ({"assume_driver": "580.65.06", "assume_on": "pool=train"}, "1 would run on more nodes", "passing", "cuda13"),
        ({"drop": "pool=train"}, "1 of 3 artifacts would newly FAIL", "failing", "hopper-only"),
    ],
)
def test_the_what_if_form_says_which_artifacts_would_change(page, shipped, fields, title, section, artifact):
    page.goto(f"{shipped.url}/ui/artifacts")
    imagine(page, **fields)
    expect(page.locator("h1")).to_contain_text(title)
    page.locator(f"#newly-{section}").get_by_role("link", name=artifact).click()
    expect(page.locator("#imagined")).to_be_visible()
    expect(page.locator("main a[href*='ui/nodes']")).to_have_count(0)
    page.get_by_role("link", name="Back to the real one").click()
    expect(page.locator("#history")).to_be_visible()


def test_the_plan_of_an_imagined_fleet_has_its_own_curl_line_and_leads_to_the_artifacts(page, shipped):
    page.goto(shipped.url)
    imagine(page, add_gpu="10.0", add_driver="580.65.06", add_labels="owner=it's $(me)", drop="gpu.capability<9.0")
    expect(page.locator("h1")).to_have_text("What if: 1 build covers 5 GPU nodes")
    expect(targets(page)).to_have_text(["sm_90", "sm_100"])
    page.get_by_role("tab", name="cmake").click()
    expect(value(page, ".build")).to_have_text("90-real;100-real;100-virtual")
    assert shell(copied(page, "Copy the curl line")).stdout == "90-real;100-real;100-virtual\n"
    expect(page.locator("main a[href*='ui/nodes']")).to_have_count(0)
    page.locator("#impact a").click()
    expect(cell(page, "everywhere", "no pool")).to_have_text("fails")
    assert shipped.call("GET", "/fleet")["node_count"] == 12


@pytest.mark.parametrize("path", ["/", "/ui/artifacts"])
@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"add_gpu": "RTX 6000"}, "give its compute capability"),
        ({"drop": "pool=none"}, "matches no node"),
        ({"assume_on": "pool=train"}, "Give the driver"),
    ],
)
def test_a_change_that_cannot_be_meant_keeps_the_form_and_gives_no_answer(page, shipped, path, fields, cause):
    page.goto(shipped.url + path)
    imagine(page, **fields)
    expect(page.get_by_role("alert")).to_contain_text(cause)
    expect(page.locator("#pools, .build")).to_have_count(0)
    for name, text in fields.items():
        expect(page.locator(f"#{name}")).to_have_value(text)


def test_many_artifacts_are_paged_and_searched_and_users_text_stays_text(page, start_server):
    node = {
        "id": "n",
        "labels": {"pool": "<img src=x onerror=alert(1)>"},
        "driver": {"version": "580"},
        "devices": [{"capability": "9.0"}],
    }
    server = Server(start_server()).holding({"nodes": [node]})
    page.goto(f"{server.url}/ui/artifacts")
    expect(page.locator("main")).to_contain_text("gpufleet artifacts add")
    for number in range(51):
        ship(server, f"build-{number:02}", "sm_80" if number == 50 else "sm_90", "12.8")
    page.reload()
    expect(page.locator("#pools tbody th").first).to_have_text("build-50")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#pools tbody th")).to_have_text(["build-49"])
    page.get_by_label("Name").fill("D-50")
    page.keyboard.press("Enter")
    expect(page.locator("#pools tbody th")).to_have_text(["build-50"])
    cell(page, "build-50", node["labels"]["pool"]).get_by_role("link").click()
    expect(page.locator("#conclusion")).to_contain_text("FAILS on 1 of 1 node")


def test_a_pass_with_unknown_verdicts_gets_no_tick(page, start_server):
    nodes = [{"id": "known", "devices": [{"capability": "9.0"}]}, {"id": "unknown", "devices": [{"name": "New"}]}]
    server = Server(start_server()).holding({"nodes": [node | {"driver": {"version": "580"}} for node in nodes]})
    ship(server, "trainer", "sm_90", "12.8")
    page.goto(f"{server.url}/ui/artifacts")
    expect(page.locator("h1")).to_have_text("1 artifact passes, but some verdicts are unknown")
    assert not has_tick(page)
    page.get_by_role("link", name="trainer").click()
    expect(page.locator(".title .badge")).to_have_text("passes, but unknown on some nodes")
    page.goto(f"{server.url}/ui/artifacts?drop=id%3Dunknown")
    assert has_tick(page)


def test_a_change_that_leaves_a_failure_gets_no_tick(page, shipped):
    page.goto(f"{shipped.url}/ui/artifacts?drop=id%3Dhopper-01")
    expect(page.locator("h1")).to_have_text("None of 3 artifacts would newly fail. 1 would still fail")
    assert not has_tick(page)


def test_a_change_that_is_typed_and_not_applied_marks_the_answer(page, shipped):
    page.goto(f"{shipped.url}/ui/artifacts")
    page.get_by_text("What if…").click()
    page.get_by_label("Add this GPU").fill("B200")
    expect(page.get_by_text("The answer below is out of date")).to_be_visible()
