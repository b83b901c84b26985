"""The manual's recipes, and a server to run them against."""

import re
import urllib.request

from support import REPOSITORY, inventory

# What CUDA 13.5 must build for the fleet of the fixture `server`.
ON_13_5 = ["compute_120 9.5", "sm_120", "sm_80", "sm_90"]


def recipe(heading, page="pipelines"):
    """The first block of code below the heading."""
    text = (REPOSITORY / f"docs/{page}.md").read_text()
    return re.search(rf"^##+ {heading}\n.*?```\w+\n(.*?)```", text, re.DOTALL | re.MULTILINE)[1]


class Server:
    def __init__(self, url):
        self.url = url

    def load(self, fleet):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(f"{self.url}/nodes/import", fleet.encode(), timeout=30).close()

    def add_kepler(self):
        """No recipe's toolkit can serve it, so each must now fail."""
        self.load(inventory("3.7", "470.256.02").replace("n0", "kepler"))
