"""Every count of nodes leads to exactly those nodes, on a fleet where no selector lists most of them."""

import random
from collections import defaultdict

import pytest
from fleets import ADMIN, Server, ship
from playwright.sync_api import expect
from replicas import Replicas
from test_artifacts import cell
from test_tokens import sign_in

GPUS = [("Tesla V100", "7.0"), ("NVIDIA A100", "8.0"), ("NVIDIA H100", "9.0"), ("NVIDIA B200", "10.0")]
PROBLEMS = [("gpu_lost", "GPU 1 is lost"), ("gpu_lost", "GPU 2 is lost"), ("nvml_unavailable", "No NVML")]
NEEDS_CUDNN = {"targets": "sm_80 sm_90", "toolkit": "12.2", "libraries": {"cudnn": "9.12"}}

# Each element of the class `count`, with the ids that stand beside it and those that its link lists on all pages.
FOLLOW_COUNTS = """async () => {
    const lists = new Map();
    async function listed(address) {
        const response = await fetch(address, {headers: {Accept: "text/html"}});
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        if (!response.ok) return [`${response.status} ${page.title}`];
        const isOneNode = new URL(address).pathname.includes("/ui/nodes/");
        const ids = [...page.querySelectorAll(isOneNode ? "h1" : ".node-list tbody th")].map(id => id.textContent);
        const next = page.querySelector("nav.pager [rel=next]")?.getAttribute("href");
        return next ? [...ids, ...await listed(new URL(next, address).href)] : ids;
    }
    const counts = [];
    for (const count of document.querySelectorAll(".count")) {
        if (count.href && !lists.has(count.href)) lists.set(count.href, await listed(count.href));
        counts.push({
            text: count.textContent,
            href: count.href,
            listed: lists.get(count.href),
            beside: [...count.closest(".nodes")?.querySelectorAll(".id") ?? []].map(id => id.textContent),
            section: count.closest("section[id]")?.id,
            context: count.closest("li, tr")?.textContent ?? "",
        });
    }
    return counts;
}"""


def mixed_node(number):
    dice = random.Random(number)
    name, capability = dice.choice(GPUS)
    node = {
        "labels": {"pool": dice.choice(["train", "serve"])},
        "driver": {"version": dice.choice(["535.183.01", "570.124.06"])},
        "devices": [{"name": name, "capability": capability}],
    }
    if dice.random() < 0.9:
        node["libraries"] = [{"name": "cudnn", "version": dice.choice(["9.1.0", "9.1.1", "9.11.0", "9.14.0"])}]
        if dice.random() < 0.6:
            runtime = {"name": "cudart", "version": dice.choice(["12.1.105", "12.8.90"])}
            node["libraries"].append(runtime | {"environment": dice.choice(["system", "/opt/venv"])})
    if dice.random() < 0.25:
        code, message = dice.choice(PROBLEMS)
        node["problems"] = [{"code": code, "message": message}]
    if dice.random() < 0.08:
        node["labels"]["gpufleet/ignore"] = "true"
    return node


NODES = {f"n{number:03}": mixed_node(number) for number in range(200)} | {"never-ignored": mixed_node(0)}


@pytest.fixture(scope="module")
def mixed(binaries):
    with Replicas(binaries) as replicas:
        server = replicas.first
        for name, report in NODES.items():
            server.call("PUT", f"/nodes/{name}", report)
        server.holding({"nodes": [{"id": f"login-{number}", "devices": []} for number in range(12)]})
        replicas.sql("UPDATE nodes SET last_seen = now() - interval '2 days' WHERE id ~ '^n..[17]$'")
        ship(server, "old", "sm_70 sm_80 sm_90", "12.2")
        server.call("PUT", "/artifacts/cudnn", NEEDS_CUDNN)
        yield server


def counts_of(page, server, path):
    page.goto(server.url + path)
    sign_in(page, ADMIN)
    expect(page.locator(".count").first).to_be_attached()
    counts = page.evaluate(FOLLOW_COUNTS)
    for count in counts:
        assert count["href"], count
        assert len(set(count["listed"])) == len(count["listed"]) == int(count["text"].split()[0]), count
        assert count["listed"][: len(count["beside"])] == count["beside"], count
    assert any("/ui/count?" in count["href"] for count in counts), "some count has no selector"
    return counts


@pytest.mark.parametrize(
    "path",
    [
        "/?selector=pool%3Dtrain&toolkit=13.0&environment=system",
        "/?seen_within=1d",
        "/?assume_driver=580.65.06&assume_on=pool%3Dtrain&add_gpu=L4&add_driver=550.127.08&drop=gpu.capability%3D7.0",
        "/ui/artifacts/cudnn",
        "/ui/artifacts/cudnn?selector=pool%3Dserve",
        "/ui/artifacts/old?assume_driver=570.124.06",
    ],
)
def test_every_count_leads_to_as_many_nodes_and_first_to_those_that_it_names(page, mixed, path):
    counts_of(page, mixed, path)


def test_problems_and_floors_lead_to_the_nodes_that_have_them(page, mixed):
    counts = counts_of(page, mixed, "/")

    def listed(section, text):
        return next(count["listed"] for count in counts if count["section"] == section and text in count["context"])

    nodes_of_message, broken = defaultdict(list), set()
    for name in NODES:
        for problem in mixed.call("GET", f"/fleet/problems?selector=id={name}")["problems"]:
            nodes_of_message[problem["message"]].append(name)
            if problem["severity"] == "broken":
                broken.add(name)
    for message, names in nodes_of_message.items():
        if len(names) > 1:
            assert listed("problems", message) == names, message

    planned = [name for name, node in NODES.items() if "gpufleet/ignore" not in node["labels"]]
    oldest = [name for name in planned if "'9.1." in str(NODES[name].get("libraries"))]
    assert listed("libraries", "cudnn 9") == oldest
    assert [count["listed"] for count in counts[:2]] == [planned, sorted(broken.intersection(planned))]


def test_each_number_of_a_pools_cell_leads_to_its_nodes(page, mixed):
    page.goto(f"{mixed.url}/ui/artifacts")
    sign_in(page, ADMIN)
    link = cell(page, "cudnn", "train").get_by_role("link")
    in_cell = link.text_content()
    link.click()
    expect(page.locator("#outcomes li")).to_have_count(3)
    outcomes = {count["context"].split()[0].lower(): count["listed"] for count in page.evaluate(FOLLOW_COUNTS)[:3]}
    assert ", ".join(f"{word} on {len(names)}" for word, names in outcomes.items()) == in_cell
    for word, names in outcomes.items():
        pools = mixed.call("POST", f"/fleet/check?by=pool&selector=id+in+({','.join(names)})", NEEDS_CUDNN)["pools"]
        assert [(pool["value"], pool[word]) for pool in pools] == [("train", len(names))]


def test_an_impact_leads_to_the_nodes_that_would_change(page, mixed):
    counts = counts_of(page, mixed, "/ui/artifacts?assume_driver=470.256.02&assume_on=pool%3Dtrain")
    runs_today = [
        name
        for name, node in NODES.items()
        if node["labels"] == {"pool": "train"}
        and mixed.call("POST", f"/fleet/check?selector=id={name}", {"targets": "sm_70 sm_80 sm_90", "toolkit": "12.2"})[
            "ok"
        ]
    ]
    (start,) = [place for place, count in enumerate(counts) if count["context"].startswith("old ")]
    of_artifact, *of_causes = (count["listed"] for count in counts[start:])
    assert of_artifact == sorted(set().union(*of_causes)) == runs_today


def test_a_count_that_has_changed_lists_no_other_nodes(page, start_server):
    def node(number):
        libraries = [{"name": "cudnn", "version": "9.14.0" if number % 2 else "9.1.0"}]
        return {"id": f"v{number:03}", "devices": [{"capability": "7.0"}], "libraries": libraries}

    server = Server(start_server()).holding({"nodes": [node(number) for number in range(120)]})
    page.goto(server.url)
    page.locator(".problems > li", has_text="cudnn_dropped_device").get_by_role("link", name="60 nodes").click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".node-list tbody th")).to_have_text([f"v{number}" for number in range(101, 120, 2)])
    server.holding({"nodes": [node(0) | {"id": f"v{number:03}"} for number in range(120)]})
    page.reload()
    expect(page.locator("h1")).to_have_text("This count has changed")
    page.get_by_role("link", name="Back to the count").click()
    expect(page.locator("#libraries")).to_contain_text("120 nodes")
