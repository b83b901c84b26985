"""The alert rules, with promtool, and with a real Prometheus that scrapes a real server."""

import json
import re
import urllib.request
from pathlib import Path

from processes import background, eventually, free_port, run

REPOSITORY = Path(__file__).resolve().parents[2]
RULES = REPOSITORY / "packaging/prometheus/alerts.yaml"


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
        return response.read().decode()


def test_each_rule_fires_when_it_should_and_not_before():
    run("promtool", "check", "rules", RULES)
    run("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml"))


def test_prometheus_sees_a_failing_artifact_on_a_real_server(start_server, binaries, tmp_path):
    url = start_server()
    gpufleet = [binaries / "gpufleet", "--server", url]
    run(*gpufleet, "import", REPOSITORY / "examples/fleet.json")
    run(*gpufleet, "artifacts", "add", "hopper:1", "--targets", "sm_90", "--toolkit", "12.2")
    run(*gpufleet, "artifacts", "add", "all", "--targets", "sm_70 sm_80 sm_90", "--toolkit", "12.2")
    served = {line.split("{")[0].split()[0] for line in get(f"{url}/metrics").splitlines()}
    assert set(re.findall(r"gpufleet_\w+", RULES.read_text())) <= served

    job = {"job_name": "gpufleet", "static_configs": [{"targets": [url.removeprefix("http://")]}]}
    every_second = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = tmp_path / "prometheus.yaml"
    config.write_text(json.dumps({"global": every_second, "rule_files": [str(RULES)], "scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"]
    with background("prometheus", *flags):
        alerts = eventually(lambda: json.loads(get(f"http://{address}/api/v1/alerts"))["data"]["alerts"])
    assert [alert["annotations"]["summary"] for alert in alerts] == ["hopper:1 fails its check; failing nodes: 8"]
