"""Behind nginx with TLS: two replicas under /gpu/, and another fleet under /other/."""

import ssl
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import pytest
from fleets import ADMIN, Server, read
from playwright.sync_api import expect
from processes import background, eventually, free_port, run
from replicas import Replicas
from test_docs import authorize, try_it_out
from test_plan import shell, targets
from test_tokens import sign_in

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  upstream gpufleet {{ server {first}; server {second}; }}
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate cert.pem;
    ssl_certificate_key key.pem;
    add_header Replica $upstream_addr always;
    location /gpu/ {{ proxy_pass http://gpufleet/; }}
    location /other/ {{ proxy_pass {other}/; }}
    location / {{ return 404; }}
  }}
}}
"""


@dataclass
class Proxy:
    url: str
    certificate: Path
    replicas: list[Server]


@pytest.fixture(scope="module")
def proxy(binaries, guarded, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", "key.pem", "-out", "cert.pem"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files, cwd=folder)
    with Replicas(binaries) as replicas:
        servers = [replicas.first.holding(read("examples/fleet.json")), replicas.add()]
        first, second = (server.url.removeprefix("http://") for server in servers)
        configuration = folder / "nginx.conf"
        configuration.write_text(CONFIGURATION.format(first=first, second=second, port=port, other=guarded.url))
        with background("nginx", "-p", folder, "-c", configuration, "-e", "stderr"):
            url = f"https://127.0.0.1:{port}"
            https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=folder / "cert.pem"))
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
            eventually(lambda: opener.open(f"{url}/gpu/readyz").read())
            yield Proxy(url, folder / "cert.pem", servers)


@pytest.fixture
def page(open_page, proxy):
    """A request that leaves the prefixes fails the test."""
    page, requests = open_page(ignore_https_errors=True), []
    page.on("request", lambda request: requests.append(request.url))
    yield page
    inside = (f"{proxy.url}/gpu", f"{proxy.url}/other/", "data:")
    assert [url for url in requests if not url.startswith(inside)] == []


def test_signing_in_sets_a_secure_cookie_that_both_replicas_accept(page, proxy):
    page.goto(f"{proxy.url}/gpu/ui/nodes/volta-01")
    sign_in(page, proxy.replicas[0].call("POST", "/tokens", {"role": "read"})["token"])
    expect(page.locator("h1")).to_have_text("volta-01")
    (cookie,) = page.context.cookies()
    assert cookie["secure"] and cookie["httpOnly"]
    ask = "() => fetch(location.href).then(response => [response.headers.get('Replica'), response.status])"
    answers = {tuple(page.evaluate(ask)) for _ in range(4)}
    assert answers == {(server.url.removeprefix("http://"), 200) for server in proxy.replicas}
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert (page.url, page.context.cookies()) == (f"{proxy.url}/gpu/", [])


def test_the_pages_and_their_curl_lines_work_under_the_path(page, proxy):
    page.goto(f"{proxy.url}/gpu/ui")
    sign_in(page, ADMIN)
    page.get_by_label("Selector").fill("pool=train")
    page.get_by_role("tab", name="torch").click()
    expect(targets(page)).to_have_text(["sm_80", "sm_90"])
    line = page.locator(".curl code").text_content()
    assert shell(line, GPUFLEET_TOKEN=ADMIN, CURL_CA_BUNDLE=str(proxy.certificate)).stdout == "8.0;9.0+PTX\n"
    page.locator("h1 .count").click()
    expect(page.locator("h1")).to_have_text("7 nodes")
    page.get_by_role("link", name="ampere-01").click()
    expect(page.locator("h1")).to_have_text("ampere-01")
    page.get_by_role("link", name="Artifacts").click()
    expect(page.locator("h1")).to_have_text("No artifact is stored")
    page.goto(f"{proxy.url}/gpu/?drop=pool%3Dtrain")
    page.locator("h1 .count").click()
    expect(page.locator(".node-list tbody th")).to_have_count(5)


def test_the_api_is_tried_out_under_the_path(page, proxy):
    page.goto(f"{proxy.url}/gpu/docs")
    assert page.url == f"{proxy.url}/gpu/docs/"
    authorize(page, ADMIN)
    assert try_it_out(page, "plan_targets") == (200, proxy.replicas[0].call("GET", "/fleet/targets"))
    expect(page.locator(".request-url pre")).to_have_text(f"{proxy.url}/gpu/fleet/targets")
    page.get_by_role("link", name="Dashboard").click()
    expect(page.locator("h1")).to_have_text("Sign in")


def test_fleets_under_two_paths_both_stay_signed_in(page, proxy, guarded):
    for path, server in [("gpu", proxy.replicas[0]), ("other", guarded)]:
        page.goto(f"{proxy.url}/{path}/")
        sign_in(page, server.call("POST", "/tokens", {"role": "read"})["token"])
        expect(page.locator("h1")).to_contain_text("12 GPU nodes")
    assert page.goto(f"{proxy.url}/gpu/").status == 200
