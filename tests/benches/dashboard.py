"""The dashboard in Chromium at 100,000 nodes, against itself at ten. The argument is the folder of the binaries."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

SIZES = (10, 100_000)
ROUNDS = 21
PAGES = {
    "the overview": "/",
    "the overview, with a selector on labels": "/?selector=pool,rack!=none",
    "the list of nodes": "/ui/nodes",
    "a search": "/ui/nodes?search=sim-000000",
    "a node": "/ui/nodes/sim-0000005",
}
TIMES = """async () => {
    const paint = await new Promise(done => new PerformanceObserver(list => {
        const [entry] = list.getEntriesByName("first-contentful-paint");
        if (entry) done(entry.startTime);
    }).observe({type: "paint", buffered: true}));
    const [load] = performance.getEntriesByType("navigation");
    return [load.responseStart - load.requestStart, Math.max(paint, load.domComplete), load.decodedBodySize / 1000];
}"""


@contextlib.contextmanager
def fleet(binaries: Path, nodes: int) -> Iterator[str]:
    """A server with that many simulated nodes; yields its URL."""
    settings = {"PATH": os.environ["PATH"]}
    with tempfile.TemporaryDirectory(dir="/tmp") as data:
        command = [str(binaries / "gpufleet-server"), "--listen", "127.0.0.1:0", "--data-dir", data]
        with subprocess.Popen(command, env=settings, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(line for line in server.stderr or [] if "listening on" in line).split()[-1]
                flags = ["--address", url.removeprefix("http://"), "--nodes", str(nodes)]
                subprocess.run([binaries / "gpufleet-simulate", *flags], env=settings, check=True)
                yield url
            finally:
                server.terminate()


def measure(page: Page, url: str) -> list[float]:
    """The server's time, the time until the page is loaded and painted, and its size."""
    response = page.goto(url)
    if not (response and response.ok):
        sys.exit(f"{url} did not load")
    return list(page.evaluate(TIMES))


def main() -> None:
    with contextlib.ExitStack() as stack:
        urls = [stack.enter_context(fleet(Path(sys.argv[1]), nodes)) for nodes in SIZES]
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=os.environ["CHROMIUM"])
        page = browser.new_page()
        for name, path in PAGES.items():
            rounds = [[measure(page, url + path) for url in urls] for _ in range(ROUNDS)]
            print(name)
            for index, what in enumerate(["server, ms", "on screen, ms", "size, KB"]):
                small, large = (statistics.median(both[side][index] for both in rounds) for side in (0, 1))
                print(f"  {what}: {large:.1f} over {small:.1f} at ten nodes: {large / small:.2f}")


if __name__ == "__main__":
    main()
