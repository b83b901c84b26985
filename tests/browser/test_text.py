"""No character in users' text reorders or hides what stands beside it, on a page or in a terminal."""

import json

import pytest
from fleets import Server, ship
from playwright.sync_api import expect
from processes import run
from test_plan import shell

COMMANDS = "\u202e\u2067\u200f\u2028\u200b"
ODD = f"a{COMMANDS}\u05d0"
NODE = {
    "id": "odd",
    "labels": {"pool": ODD},
    "host": {"hostname": ODD},
    "driver": {"version": "570.124.06"},
    "devices": [{"name": f"{ODD} 80", "capability": "9.0"}, {"name": "b" + "\u0301" * 200, "capability": "9.0"}],
    "libraries": [{"name": ODD, "version": "1.0", "path": ODD, "environment": ODD}, {"name": "cudnn"}],
    "problems": [{"code": "library_odd", "message": f"{ODD} 12 times", "fix": ODD, "path": ODD}],
}

# The texts in which a Latin letter or a digit is drawn to the left of the one before it, on the same line.
REORDERED = """() => {
    const reordered = [], texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const text = texts.currentNode, range = new Range();
        let last;
        for (const {0: letter, index} of text.data.matchAll(/[0-9a-z\\u05d0]/gi)) {
            range.setStart(text, index);
            range.setEnd(text, index + 1);
            const box = range.getBoundingClientRect();
            if (box.width && box.top === last?.top && box.left < last.left) reordered.push(text.data);
            last = box;
        }
    }
    return reordered;
}"""


@pytest.fixture(scope="module")
def odd(start_shared_server):
    server = Server(start_shared_server()).holding({"nodes": [NODE]})
    binary = {"name": f"{ODD} 1.so", "fatbins": [{"images": [{"target": "sm_80", "toolkit": "12.8"}]}]}
    server.call("PUT", "/artifacts/odd", {"binaries": [binary]})
    ship(server, "fine", "sm_90", "12.8")
    return server


def is_harmless(text):
    return not set(COMMANDS) & set(text) and "\u0301" * 5 not in text


@pytest.mark.parametrize(
    "path",
    ["/", "/ui/nodes", "/ui/nodes/odd", "/ui/artifacts", "/ui/artifacts/odd", "/ui/artifacts?drop=id%3Dodd"],
)
def test_on_a_page(page, odd, path):
    page.goto(odd.url + path)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate(REORDERED) == []
    text = page.locator("main").text_content()
    assert is_harmless(text) and "\u05d0" in text


def test_links_forms_and_curl_lines_keep_the_exact_text(page, odd):
    page.goto(f"{odd.url}/ui/nodes")
    page.locator(".label").click()
    page.get_by_role("link", name="Plan for this selector").click()
    page.get_by_label("Environment").select_option(index=1)
    expect(page.locator("#libraries tbody tr")).to_have_count(1)
    page.get_by_text("What if…").click()
    for name, text in {"add_gpu": "8.0", "add_driver": "570", "add_labels": f"pool={ODD}"}.items():
        page.locator(f"#{name}").fill(text)
    page.get_by_role("tab", name="torch").click()
    expect(page.locator(".value code")).to_have_text("8.0;9.0+PTX")
    assert shell(page.locator(".curl code").text_content()).stdout == "8.0;9.0+PTX\n"


@pytest.mark.parametrize(
    "command",
    [
        "nodes",
        "nodes show odd",
        "nodes show odd --json",
        "export",
        "problems",
        "libraries",
        "artifacts show odd --by pool",
        "impact --drop id=odd",
    ],
)
def test_in_a_terminal(binaries, odd, command):
    done = run(binaries / "gpufleet", *command.split(), status=None, GPUFLEET_SERVER=odd.url)
    assert is_harmless(done.stdout + done.stderr)
    if done.stdout.startswith("{"):
        assert json.dumps(ODD) in json.dumps(json.loads(done.stdout))
    else:
        assert done.stdout.count("\u05d0") == done.stdout.count("\u05d0\u200e") > 0, done.stderr
