"""The fleets that the pages are tried with, and the API as a second opinion."""

import json
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
ADMIN = "s3cret"
MODELS = [("Tesla T4", "7.5"), ("NVIDIA A100-SXM4-80GB", "8.0"), ("NVIDIA L4", "8.9"), ("NVIDIA H200", "9.0")]
DRIVERS = ["550.127.08", "570.124.06", "580.178.04"]


def read(path):
    return json.loads((REPOSITORY / path).read_text())


def many(count):
    def node(number):
        rack = number // 20
        name, capability = MODELS[rack % len(MODELS)]
        return {
            "id": f"node-{number:06}",
            "labels": {"pool": f"p{rack % 5}", "rack": f"r{rack}"},
            "driver": {"version": DRIVERS[rack % len(DRIVERS)]},
            "devices": [{"name": name, "capability": capability, "count": 8}],
        }

    return {"nodes": [node(number) for number in range(count)]}


def ship(server, name, targets, toolkit, query=""):
    server.call("PUT", f"/artifacts/{name}{query}", {"targets": targets, "toolkit": toolkit})


@dataclass
class Server:
    url: str

    def send(self, method, path, body=None):
        """Returns the status and the text."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Authorization": f"Bearer {ADMIN}"}, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=600) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def call(self, method, path, body=None):
        status, text = self.send(method, path, body)
        assert status < 300, text
        return json.loads(text) if text else None

    def holding(self, inventory):
        self.call("POST", "/nodes/import", inventory)
        return self
