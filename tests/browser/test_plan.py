"""The overview: the answer, its controls, and the picture of why."""

import json
import os
import subprocess
from urllib.parse import unquote

import pytest
from fleets import ADMIN, Server
from playwright.sync_api import expect

CARD = "#nvidia-x86_64-cuda12"


def value(page, card=CARD):
    return page.locator(f"{card} .value code")


def targets(page):
    return page.locator(".build .chip:not(.ptx)")


def copied(page, name):
    button = page.get_by_role("button", name=name)
    button.click()
    expect(button).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def shell(line, *folders, **variables):
    path = ":".join([*map(str, folders), os.environ["PATH"]])
    return subprocess.run(
        ["sh", "-c", line], env={"PATH": path} | variables, capture_output=True, text=True, check=False
    )


def listed(page):
    return page.locator(".node-list tbody th")


def has_tick(page):
    return "✓" in page.locator("h1").evaluate("line => getComputedStyle(line, '::before').content")


def fleet_of(*gpus_and_drivers):
    nodes = [{"devices": [{"capability": gpu}], "driver": {"version": driver}} for gpu, driver in gpus_and_drivers]
    return {"nodes": [node | {"id": f"n{number}"} for number, node in enumerate(nodes)]}


def test_it_opens_on_the_answer(page, twelve):
    page.goto(twelve.url)
    expect(page.locator("h1")).to_have_text("1 build covers 12 GPU nodes")
    expect(page.locator(f"{CARD} .big")).to_have_text("CUDA 12.2")
    expect(targets(page)).to_have_text(["sm_70", "sm_75", "sm_80", "sm_89", "sm_90"])
    expect(value(page)).to_be_in_viewport(ratio=1)
    page.get_by_role("tab", name="cmake").click()
    assert copied(page, "Copy the cmake value") == "70-real;75-real;80-real;89-real;90-real;90-virtual"


def test_the_prebuilt_packages_are_those_of_the_api_for_the_pages_nodes(page, twelve):
    lines = set()
    for query in ("", "?selector=gpu.capability=9.0"):
        page.goto(f"{twelve.url}/{query}")
        for package, field, what in [
            ("torch", "pip", "pip line"),
            ("jax", "pip", "pip line"),
            ("cuda-image", "image", "tag"),
        ]:
            (build,) = twelve.call("GET", f"/fleet/suggest/{package}{query}")["builds"]
            assert copied(page, f"Copy the {what} of {build['title']}") == build[field]
            lines.add(build[field])
    assert len(lines) == 6


@pytest.mark.parametrize(
    "fleet, query, cards",
    [
        ("twelve", "?selector=pool+in+(train,serve)&toolkit=12.8&features=arch", 1),
        ("troubled", "?allow_incomplete=true", 4),
    ],
)
def test_every_tab_shows_what_its_curl_line_gets(page, request, fleet, query, cards):
    server = request.getfixturevalue(fleet)
    page.goto(f"{server.url}/{query}")
    expect(page.locator(".build")).to_have_count(cards)
    outcomes = set()
    for tab in page.get_by_role("tab").all():
        tab.click()
        expect(tab).to_have_attribute("aria-selected", "true")
        panel = page.locator(f"[id='{tab.get_attribute('aria-controls')}']")
        got = shell(panel.locator(".curl code").text_content().replace("-fsS", "-sS", 1)).stdout
        outcomes.add(panel.locator(".value").count())
        if panel.locator(".value").count():
            assert got == panel.locator(".value code").text_content() + "\n"
        else:
            assert json.loads(got)["code"] == panel.locator(".refusal .tag").text_content()
    assert outcomes == {0, 1}, "both values and refusals were seen"


def test_every_format_of_the_api_has_a_tab(page, troubled):
    page.goto(troubled.url)
    formats = troubled.call("GET", "/openapi.json")["components"]["schemas"]["Format"]["enum"]
    assert set(page.get_by_role("tab").all_text_contents()) == set(formats)


def test_the_state_lives_in_the_address(page, open_page, twelve):
    page.goto(twelve.url)
    page.get_by_label("Selector").fill("pool=train")
    page.keyboard.press("Enter")
    expect(targets(page)).to_have_text(["sm_80", "sm_90"])
    page.get_by_label("CUDA toolkit").select_option("12.8")
    expect(page.locator(".big")).to_have_text("CUDA 12.8")
    page.get_by_role("tab", name="torch").click()
    expect(value(page)).to_have_text("8.0;9.0+PTX")
    page.get_by_label("arch", exact=True).check()
    expect(value(page)).to_have_text("8.0;9.0a")
    assert page.url == f"{twelve.url}/?selector=pool%3Dtrain&toolkit=12.8&features=arch&format=torch"

    other = open_page()
    other.goto(page.url)
    assert other.locator("main").inner_text() == page.locator("main").inner_text()

    page.go_back()
    expect(value(page)).to_have_text("8.0;9.0+PTX")
    expect(page.get_by_label("baseline")).to_be_checked()
    page.get_by_role("link", name="Reset").click()
    expect(value(page)).to_contain_text("code=sm_70")
    page.get_by_label("minimal").check()
    expect(targets(page)).to_have_text(["sm_70", "sm_80", "sm_90"])


def test_it_works_without_scripts(open_page, twelve):
    page = open_page(java_script_enabled=False)
    # Playwright cannot turn off the scripts of a stock Firefox.
    page.route("**/script.js*", lambda route: route.abort())
    page.goto(twelve.url)
    page.get_by_role("tab", name="cmake").click()
    page.get_by_label("Selector").fill("gpu.capability>=8.9")
    page.get_by_role("button", name="Apply").click()
    expect(value(page)).to_have_text("89-real;90-real;90-virtual")
    expect(page.locator("[data-copy]:visible")).to_have_count(0)
    line = page.locator(".curl code").text_content()
    assert shell(line, GPUFLEET_SERVER=twelve.url).stdout == "89-real;90-real;90-virtual\n"


def test_it_works_by_keyboard_alone(page, twelve):
    def tab_to(locator):
        for _ in range(30):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {locator}")

    page.goto(twelve.url)
    tab_to(page.get_by_label("Selector"))
    page.keyboard.type("pool=train\n")
    expect(targets(page)).to_have_text(["sm_80", "sm_90"])
    expect(page.get_by_label("Selector")).to_be_focused()
    tab_to(page.get_by_label("baseline"))
    page.keyboard.press("ArrowRight")
    expect(targets(page)).to_have_text(["sm_80", "sm_90a"])
    tab_to(page.get_by_role("tab", name="nvcc"))
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    expect(value(page)).to_have_text("8.0;9.0a")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "8.0;9.0a"
    tab_to(page.locator(".row", has_text="A100").get_by_role("link", name="3 nodes"))
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_text(["ampere-01", "ampere-02", "ampere-03"])


def test_the_picture_marks_the_shared_range_and_leads_to_the_nodes_that_bound_it(page, twelve):
    page.goto(twelve.url)
    expect(page.locator("li.row .span")).to_contain_text(
        ["9.0 to 12.9", "10.0 to 12.9", "11.0 to 12.9", "11.8 to 12.9", "11.8 to 13."]
    )

    def column(toolkit):
        return page.get_by_title(f"Plan for CUDA {toolkit}", exact=True).bounding_box()

    def extent(cells):
        first, last = cells.first.bounding_box(), cells.last.bounding_box()
        return pytest.approx([first["x"], last["x"]], abs=1)

    volta, hopper = page.locator("li.row", has_text="V100"), page.locator("li.row", has_text="H100")
    assert extent(hopper.locator(".shared")) == [column("11.8")["x"], column("12.9")["x"]]
    assert extent(hopper.locator(".full")) == [column("11.8")["x"], column("13.0")["x"]]
    assert extent(volta.locator(".cubins")) == [column("12.3")["x"], column("12.9")["x"]]
    assert extent(volta.locator(".chosen")) == [column("12.2")["x"]] * 2
    assert (volta.locator(".stop.lower").count(), hopper.locator(".stop.upper").count()) == (0, 0)

    hopper.locator(".stop.lower").click()
    expect(listed(page)).to_have_text([f"hopper-0{number}" for number in range(1, 5)])
    page.go_back()
    page.locator("[data-bound=max] li", has_text="device_dropped").get_by_role("link", name="2 nodes").click()
    expect(listed(page)).to_have_text(["volta-01", "volta-02"])


def test_an_incomplete_plan_gives_no_value_until_asked_twice(page, twelve):
    page.goto(twelve.url)
    page.get_by_title("Plan for CUDA 13.0").click()
    expect(page.locator("h1")).to_have_text("The plan for 12 GPU nodes is not complete")
    expect(page.locator("#why .picture").first).to_be_in_viewport()
    expect(page.locator("#uncovered")).to_contain_text("volta-01")
    expect(page.locator("#advice")).to_contain_text("upgrade the driver to 580.65.06")
    expect(page.locator("#why-uncovered li.row")).to_have_count(4)
    expect(page.locator(".value")).to_have_count(0)
    page.get_by_role("link", name="Show it anyway").click()
    expect(page.locator(".value")).to_contain_text("code=sm_90")
    expect(page.get_by_role("tabpanel")).to_contain_text("some nodes may not run")
    expect(page.locator(".curl")).to_contain_text("allow_incomplete=true")


@pytest.mark.parametrize(
    "query, cause",
    [
        ("selector=pool+in+train", "values in parentheses"),
        ("toolkit=12.7", "the nearest are 12.6 and 12.8"),
        ("selecter=pool%3Dtrain", "selecter"),
        ("format=scons", "one of nvcc"),
        ("build=typo", "every build"),
    ],
)
def test_a_bad_question_gets_its_cause_and_no_answer(page, twelve, query, cause):
    assert page.goto(f"{twelve.url}/?{query}").status == 400
    expect(page.get_by_role("alert")).to_contain_text(cause)
    expect(page.locator(".build")).to_have_count(0)
    page.get_by_role("link", name="Reset").click()
    expect(page.locator(".build")).to_have_count(1)


def test_a_typo_stays_in_its_field(page, twelve):
    page.goto(twelve.url)
    page.get_by_label("Selector").fill("pool in (train")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("closing parenthesis")
    page.keyboard.type(")\n")
    expect(targets(page)).to_have_text(["sm_80", "sm_90"])


def test_no_old_answer_stays_when_the_server_is_out_of_reach(page, twelve):
    page.goto(twelve.url)
    page.context.set_offline(True)
    page.get_by_label("minimal").click()
    expect(page.locator(".build")).to_have_count(0)


def test_the_matrix_problems_and_floors(page, troubled):
    page.goto(troubled.url)
    expect(page.locator(".problems > li").first).to_contain_text("Fix: Start nvidia-fabricmanager")
    expect(page.locator(".problems > li", has_text="cudnn_dropped_device")).to_contain_text("volta-01")
    floor = page.locator("#libraries tr", has_text="cudnn 9").locator("td")
    expect(floor).to_contain_text(["9.1.0", "9.19.0", "ampere-01", "not all"])
    page.get_by_label("Environment").scroll_into_view_if_needed()
    page.get_by_label("Environment").select_option("/opt/venv")
    expect(floor.first).to_have_text("9.19.0")
    expect(page.get_by_label("Environment")).to_be_in_viewport()
    expect(page.locator(".matrix tr", has_text="A100").locator("td")).to_have_text(["", "", "2", "", "", "", "", "2"])
    page.locator(".matrix tr", has_text="A100").get_by_role("link").first.click()
    expect(listed(page)).to_have_text(["ampere-01", "ampere-02"])


@pytest.mark.parametrize("flags", [[], ["--admin-token", ADMIN]])
def test_an_empty_fleet_gives_commands_that_add_a_node(open_page, start_server, binaries, tmp_path, flags):
    server, page = Server(start_server(*flags)), open_page(extra_http_headers={"Authorization": f"Bearer {ADMIN}"})
    page.goto(server.url)
    expect(page.locator("h1")).to_have_text("No nodes yet")

    def run(start, more="", **variables):
        line = page.locator("pre", has_text=start).text_content()
        done = shell(f"cd {tmp_path} && {line} {more}", binaries, HOME=str(tmp_path), **variables)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    token = run("gpufleet token create", GPUFLEET_ADMIN_TOKEN=ADMIN) if flags else ""
    run("gpufleet-agent run", "--once --id first", GPUFLEET_TOKEN=token)
    (tmp_path / "nodes.csv").write_text("node,gpu,driver\nsecond,NVIDIA H200,580.178.04\n")
    run("gpufleet import nodes.csv", GPUFLEET_TOKEN=ADMIN)
    page.get_by_role("link", name="Reload").click()
    expect(listed(page)).to_have_text(["first", "second"])


class Gate:
    """Holds back the page's own requests for an answer, as a slow network does."""

    def __init__(self, page):
        self.page = page
        page.evaluate("""() => {
            const send = fetch, opened = new Promise(open => window.openGate = open);
            window.fetch = (...request) => opened.then(() => send(...request));
        }""")

    def open(self):
        self.page.evaluate("openGate()")
        expect(self.page.locator("main[aria-busy]")).to_have_count(0)


def test_choices_and_typing_survive_a_slow_answer(page, twelve):
    page.goto(twelve.url)
    gate = Gate(page)
    page.get_by_label("CUDA toolkit").select_option("12.8")
    page.get_by_label("Selector").fill("pool=train")
    page.get_by_role("tab", name="cmake").click()
    page.get_by_label("arch", exact=True).check()
    page.get_by_label("Selector").press("End")
    page.keyboard.type(",zone=b")
    gate.open()
    assert page.url == f"{twelve.url}/?selector=pool%3Dtrain&toolkit=12.8&features=arch&format=cmake"
    expect(value(page)).to_have_text("80-real;90a-real")
    expect(page.get_by_label("Selector")).to_have_value("pool=train,zone=b")


def test_the_answer_follows_the_address_through_a_quick_back_and_forward(page, twelve):
    page.goto(twelve.url)
    page.get_by_label("CUDA toolkit").select_option("12.8")
    expect(page.locator(".big")).to_have_text("CUDA 12.8")
    gate = Gate(page)
    page.go_back()
    page.go_forward()
    gate.open()
    expect(page.locator(".big")).to_have_text("CUDA 12.8")

    Gate(page)
    page.get_by_label("arch", exact=True).check()
    page.get_by_role("link", name="Nodes", exact=True).click()
    page.wait_for_url("**/ui/nodes")
    page.go_back()
    expect(page.get_by_label("baseline")).to_be_checked()


def test_each_vendor_keeps_its_tab(page, troubled):
    page.goto(f"{troubled.url}/?selector=id+in+(mi300-01,volta-01)&format=torch")
    page.get_by_role("tab", name="hipcc").click()
    expect(page.locator(".value code")).to_have_text(["7.0+PTX", "--offload-arch=gfx942"])


def test_nothing_is_said_of_every_node_when_some_are_left_out_or_unknown(page, start_server):
    def node(name, capability, driver, cudnn, **labels):
        facts = {"devices": [{"capability": capability}], "libraries": [{"name": "cudnn", "version": cudnn}]}
        return {"id": name, "driver": {"version": driver}, "labels": labels} | facts

    nodes = [node("new", "8.0", "900.1.1", "9.14.0"), node("old", "9.0", "470.256.02", "9.1.0")]
    server = Server(start_server()).holding({"nodes": nodes})
    page.goto(server.url)
    expect(page.locator(".node-list tbody tr")).to_contain_text(["or later", "driver_predates_device"])
    for part in ["#matrix thead th", "#why li.row"]:
        (beyond_the_tables,) = [text for text in page.locator(part).all_inner_texts() if "or later" in text]
        assert "11.4" not in beyond_the_tables
    server.call("PATCH", "/nodes/old", {"labels": {"gpufleet/ignore": "true"}})
    page.reload()
    expect(page.locator("#libraries tbody td")).to_contain_text(["9.14.0", "all but the ignored"])


def test_an_old_gpu_alone_gets_an_axis_that_fits_a_phone(page, twelve):
    page.goto(f"{twelve.url}/?selector=gpu.capability%3D7.0")
    assert page.locator(".axis .cell").count() <= 20
    expect(page.locator(".axis .chosen, .stop.upper")).to_have_count(2)


@pytest.mark.parametrize(
    "fleet, label, typed", [("twelve", "CUDA toolkit", "12.8"), ("venvs", "Environment", "/opt/b")]
)
def test_typing_into_a_list_chooses_what_was_typed(page, request, fleet, label, typed):
    page.goto(request.getfixturevalue(fleet).url)
    # A list forgets its keys after a second, so the answers must not depend on the server's speed.
    page.evaluate(
        """async ([name, values]) => {
        const pages = new Map();
        for (const value of values) {
            const query = value ? `?${new URLSearchParams({[name]: value})}` : "";
            pages.set(query, await (await fetch(`./${query}`)).text());
        }
        window.fetch = async (url) => new Response(pages.get(url.search));
    }""",
        page.get_by_label(label).evaluate("list => [list.name, [...list.options].map(option => option.value)]"),
    )
    page.get_by_label(label).focus()
    page.keyboard.type(typed, delay=150)
    expect(page.locator("main[aria-busy]")).to_have_count(0)
    assert page.get_by_label(label).input_value() == unquote(page.url).split("=")[-1] == typed
    expect(page.locator("main")).to_contain_text("CUDA 12.8" if fleet == "twelve" else "9.2.0")


@pytest.fixture
def venvs(start_server):
    libraries = [{"name": "cudnn", "version": f"9.{n}.0", "environment": f"/opt/{'-abc'[n]}"} for n in (1, 2, 3)]
    return Server(start_server()).holding({"nodes": [{"id": "n", "devices": [{}], "libraries": libraries}]})


def test_nothing_is_copied_while_the_form_shows_another_question(page, twelve):
    page.goto(f"{twelve.url}/?format=torch")
    buttons, note = page.locator(".build [data-copy]"), page.get_by_text("The answer below is out of date")
    page.get_by_label("Selector").fill("pool=train")
    expect(page.locator(".build [data-copy]:disabled")).to_have_text(["Out of date"] * 2)
    expect(note).to_be_visible()
    page.get_by_label("Selector").fill("")
    expect(buttons.first).to_be_enabled()
    expect(note).to_be_hidden()

    gate = Gate(page)
    page.get_by_label("minimal").check()
    expect(buttons.first).to_be_disabled()
    page.get_by_label("Selector").fill("pool=train")
    gate.open()
    expect(buttons.first).to_have_text("Out of date")
    page.get_by_role("button", name="Apply").click()
    assert copied(page, "Copy the torch value") == "8.0;9.0+PTX"


def test_the_first_line_says_that_nodes_are_broken(page, start_server):
    inventory = fleet_of(("9.0", "580.178.04"), ("9.0", "580.178.04"), ("9.0", "470.256.02"))
    inventory["nodes"][1]["problems"] = [{"code": "gpu_lost", "message": "GPU 1 is lost"}]
    server = Server(start_server()).holding(inventory)
    for query, line in [
        ("", "1 build covers 3 GPU nodes, but 2 nodes are broken"),
        ("?toolkit=13.0", "The plan for 3 GPU nodes is not complete, and 2 nodes are broken"),
        ("?drop=id%3Dn2", "What if: 1 build covers 2 GPU nodes, but 1 node is broken"),
        ("?selector=id%3Dn0", "1 build covers 1 GPU node"),
    ]:
        page.goto(f"{server.url}/{query}")
        expect(page.locator("h1")).to_have_text(line)
        assert (page.title(), has_tick(page)) == (f"{line} · gpufleet", "broken" not in line)


@pytest.mark.parametrize(
    "old_node, link, values",
    [
        (("8.0", "535.183.01"), "Use 12.2", ["--gpu-architecture=compute_80"]),
        (("3.7", "470.256.02"), "Use 11.4", ["--gpu-architecture=compute_37"]),
    ],
)
def test_the_link_of_a_refusal_gives_a_value(page, start_server, old_node, link, values):
    server = Server(start_server()).holding(fleet_of(old_node, ("10.0", "570.124.06")))
    page.goto(f"{server.url}/?format=nvrtc")
    assert set(page.locator(".refusal a").all_text_contents()) == {link}
    page.get_by_role("link", name=link).last.click()
    expect(page.locator(".value code")).to_have_text(values)
    expect(page.locator("h1")).to_have_text("1 build covers 2 GPU nodes")

    page.goto(f"{server.url}/?format=nvrtc&features=arch")
    expect(page.locator(".refusal").last).to_contain_text("No one version serves these nodes")
    expect(page.locator(".refusal a")).to_have_count(0)


def test_an_incomplete_plan_is_offered_only_where_it_gives_a_value(page, troubled):
    page.goto(f"{troubled.url}/?format=nvrtc&vendor=nvidia")
    expect(page.locator(".refusal").first).to_contain_text("needs toolkit")
    expect(page.locator(".refusal a")).to_have_count(0)
