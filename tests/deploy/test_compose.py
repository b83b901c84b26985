"""The Compose files, as Compose itself reads them."""

import json

import pytest
from processes import run
from support import DOCKER, REPOSITORY, TOOLS

COMPOSE = TOOLS / "compose/bin/docker-compose"
SECRETS = {"POSTGRES_PASSWORD": "p@ss/word", "GPUFLEET_ADMIN_TOKEN": "token"}


def config(*flags, status=0, **variables):
    command = [COMPOSE, "--env-file", "/dev/null", "-f", DOCKER / "compose.yaml", *flags, "config", "--format", "json"]
    return run(*command, status=status, **variables)


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    unset = {name: value for name, value in SECRETS.items() if name != missing}
    empty = SECRETS | {missing: ""}
    for variables in [unset, empty]:
        error = config(status=1, **variables).stderr
        assert missing in error
        assert "openssl rand" in error


def test_the_server_is_built_from_the_checkout_and_shares_the_password():
    services = json.loads(config(**SECRETS).stdout)["services"]
    assert sorted(services) == ["postgres", "server"]
    server = services["server"]
    postgres = services["postgres"]
    assert server["build"]["context"] == str(REPOSITORY)
    assert server["build"]["target"] == "server"
    assert server["environment"]["PGPASSWORD"] == postgres["environment"]["POSTGRES_PASSWORD"] == "p@ss/word"
    assert "ports" not in postgres


def test_the_agent_gets_every_gpu_and_the_build_arguments():
    flags = ["-f", DOCKER / "compose.nvidia.yaml", "--profile", "agent"]
    agent = json.loads(config(*flags, BINARIES="release", GPUFLEET_ID="n", **SECRETS).stdout)["services"]["agent"]
    assert agent["build"]["args"] == {"BINARIES": "release"}
    assert agent["environment"]["GPUFLEET_ID"] == "n"
    assert agent["deploy"]["resources"]["reservations"]["devices"][0]["count"] == -1


def test_compose_refuses_a_misspelt_field(tmp_path):
    (tmp_path / "typo.yaml").write_text("services: {server: {readonly: true}}")
    assert "readonly" in config("-f", tmp_path / "typo.yaml", status=1, **SECRETS).stderr
