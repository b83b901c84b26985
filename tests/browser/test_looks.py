"""Every page with 0, 12 and 100,000 nodes, light and dark, on a desk and on a phone.

SCREENSHOTS names a folder to keep a picture of each in.
"""

import os
from pathlib import Path

import pytest

AXE = Path(os.environ["GPUFLEET_TOOLS"]) / "axe/node_modules/axe-core/axe.min.js"
SCREENS = {"desk": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 740}}
PAGES = {
    "empty": ("empty", "/"),
    "empty-list": ("empty", "/ui/nodes"),
    "no-such-node": ("empty", "/ui/nodes/nobody"),
    "sign-in": ("guarded", "/"),
    "twelve": ("twelve", "/"),
    "twelve-list": ("twelve", "/ui/nodes"),
    "twelve-node": ("twelve", "/ui/nodes/volta-01"),
    "no-match": ("twelve", "/?selector=pool%3Dnone"),
    "bad-selector": ("twelve", "/?selector=pool+in"),
    "troubled": ("troubled", "/"),
    "troubled-cuda13": ("troubled", "/?toolkit=13.0&allow_incomplete=true&format=env"),
    "troubled-node": ("troubled", "/ui/nodes/ampere-01"),
    "agent-node": ("troubled", "/ui/nodes/hopper-01"),
    "no-artifacts": ("empty", "/ui/artifacts"),
    "artifacts": ("shipped", "/ui/artifacts"),
    "artifacts-what-if": ("shipped", "/ui/artifacts?add_gpu=B200&add_driver=580.65.06&assume_driver=580.65.06"),
    "artifact": ("shipped", "/ui/artifacts/cuda13"),
    "artifacts-of-node": ("shipped", "/ui/nodes/volta-01"),
    "plan-what-if": ("shipped", "/?add_gpu=B200&add_driver=580.65.06"),
    "count": ("shipped", "/ui/count?key=1"),
    "large": ("large", "/"),
    "large-list": ("large", "/ui/nodes?cursor=node-050000"),
    "large-node": ("large", "/ui/nodes/node-050000"),
}


@pytest.mark.parametrize("screen, scheme", [("desk", "light"), ("desk", "dark"), ("phone", "light")])
@pytest.mark.parametrize("name", PAGES)
def test_it_fits_the_screen_and_passes_axe(open_page, request, name, screen, scheme):
    fleet, path = PAGES[name]
    page = open_page(viewport=SCREENS[screen], color_scheme=scheme)
    page.goto(request.getfixturevalue(fleet).url + path)
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}-{screen}-{scheme}.png", full_page=True)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen]["width"]
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")
    page.evaluate(AXE.read_text())
    violations = page.evaluate("axe.run()")["violations"]
    assert [(rule["id"], rule["nodes"][0]["html"], rule["nodes"][0]["failureSummary"]) for rule in violations] == []
