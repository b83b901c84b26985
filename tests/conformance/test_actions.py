"""The GitHub actions and the workflows: under actionlint, under act, and step by step against a real server."""

import json
import re
import shutil

import pytest
import yaml
from recipes import ON_13_5, recipe
from support import PROJECT, REPOSITORY, TOOLS, images, inventory, run
from wheels import debug_wheel, path_without_rust

ADMIN = "admin-token-of-the-tests"
ODD_NAME = "a b$(touch ran)`touch ran`\"'; <b>%0A``` ##[error]"


@pytest.fixture
def repository(project):
    """A user's repository, with the actions where the manual puts them."""
    shutil.copytree(REPOSITORY / "actions", project / ".github/gpufleet")
    (project / ".github/workflows").mkdir()
    (project / "fleet.json").write_text(inventory("8.0 9.0 12.0"))
    shutil.copy(REPOSITORY / "tests/fixtures/built/libhopper.so", project)
    run("git", "init", cwd=project)
    return project


def lint(repository, workflow):
    (repository / ".github/workflows/build.yml").write_text(workflow)
    return run("actionlint", cwd=repository, status=None)


def act(repository, workflow, *flags, status=0, **variables):
    """Runs the workflow on this machine, with no Docker. Returns act's events."""
    linted = lint(repository, workflow)
    assert linted.returncode == 0, linted.stdout
    home = repository.with_name("home")
    home.mkdir(exist_ok=True)
    # act reaches for the internet and for Docker as it starts, so it gets a network with nothing in it.
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    settings = {"HOME": str(home), "DOCKER_HOST": f"unix://{home}/none", "ACT_DISABLE_VERSION_CHECK": "1"}
    command = [TOOLS / "act/bin/act", "--json", "--no-cache-server", "--platform", "self-hosted=-self-hosted", *flags]
    done = run(*alone, *command, cwd=repository, status=status, **settings, **variables)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def commands(events, name, field="content"):
    return [event[field] for event in events if event.get("command") == name]


def run_action(name, folder, inputs, status=0, **variables):
    """Runs the action's step as a runner does. Returns its log, its summary and its outputs."""
    action = yaml.safe_load((REPOSITORY / f"actions/{name}/action.yml").read_text())
    values = {key: inputs.get(key, about.get("default", "")) for key, about in action["inputs"].items()}
    (step,) = action["runs"]["steps"]
    assert "${{" not in step["run"]
    variables |= {key: values[value.strip("${} ").removeprefix("inputs.")] for key, value in step["env"].items()}
    files = {"GITHUB_STEP_SUMMARY": folder / "summary", "GITHUB_OUTPUT": folder / "outputs"}
    for key, file in files.items():
        file.write_text("")
        variables[key] = str(file)
    variables |= {"GITHUB_ACTION_PATH": str(REPOSITORY / "actions" / name), "RUNNER_TEMP": str(folder)}
    log = run("bash", "-e", "-c", step["run"], cwd=folder, status=status, no_proxy="127.0.0.1", **variables).stdout
    outputs = re.findall(r"(\w+)<<(\w+)\n(.*?)\n\2\n", (folder / "outputs").read_text(), re.DOTALL)
    return log, (folder / "summary").read_bytes().decode(), {key: value for key, _, value in outputs}


def test_actionlint_takes_the_release_workflow_and_reads_the_actions(repository):
    run("actionlint", REPOSITORY / ".github/workflows/release.yml", cwd=REPOSITORY)
    assert 'input "pathz" is not defined' in lint(repository, recipe("One build").replace("paths:", "pathz:")).stdout


def test_the_recipe_for_one_build_runs(repository, tmp_path):
    built = tmp_path / "libkernel.a"
    workflow = recipe("One build") + f"      - run: cp build/libkernel.a {built}\n"
    events = act(repository, workflow, "--env", "GPUFLEET_INVENTORY=fleet.json")
    assert images(built, "13.5") == ON_13_5
    summary = "".join(commands(events, "summary"))
    assert re.search(r"(?s)The plan is complete.*80-real;90-real;120-real;120-virtual.*The check passes", summary)

    (repository / "fleet.json").write_text(inventory("7.0 9.0").replace("n0", "volta"))
    events = act(repository, workflow, "--env", "GPUFLEET_INVENTORY=fleet.json", status=1)
    assert re.search(r"(?s)no usable plan.*volta", "".join(commands(events, "summary")))


def test_a_runner_gets_inputs_as_text_and_installs_the_package(repository):
    shutil.copy(repository / "libhopper.so", repository / ODD_NAME)
    inputs = {"inventory": "fleet.json", "paths": ODD_NAME, "package": str(debug_wheel())}
    steps = [
        {"uses": "actions/checkout@v4"},
        {"uses": "./.github/gpufleet/check", "with": inputs},
        {"if": "failure()", "run": "test ! -e ran && echo nothing ran"},
    ]
    workflow = {"on": "push", "jobs": {"check": {"runs-on": "self-hosted", "steps": steps}}}
    path = path_without_rust(TOOLS / "python/bin")
    events = act(repository, yaml.safe_dump(workflow), status=1, PATH=path)
    assert f"\n    {ODD_NAME}: fails (no_kernel_image)" in commands(events, "summary")[0]
    assert any(event["msg"].strip() == "nothing ran" for event in events)


def test_the_recipe_for_several_builds_runs_against_a_server(server, repository):
    assert lint(repository, recipe("Several builds")).returncode == 0
    server.load(inventory("8.0 10.7 12.0"))
    server.load(inventory("7.0", "580.178.04").replace("n0", "volta"))
    jobs = yaml.safe_load(recipe("Several builds"))["jobs"]
    inputs = jobs["plan"]["steps"][-1]["with"] | {"server": server.url, "token": ""}
    _, _, outputs = run_action("plan", repository, inputs)
    step = jobs["build"]["steps"][-1]
    built = {}
    for entry in json.loads(outputs["value"])["include"]:
        toolkit = entry["toolkit"]
        checkout = shutil.copytree(PROJECT, repository / toolkit)
        variables = {name: entry[value.strip("${} ").removeprefix("matrix.")] for name, value in step["env"].items()}
        run("bash", "-e", "-c", step["run"], cwd=checkout, toolkit=toolkit, **variables)
        built[toolkit] = images(checkout / "build/libkernel.a", toolkit)
    assert built == {"13.5": ["compute_120 9.5", "sm_107", "sm_120", "sm_80"], "12.9": ["compute_70 8.8", "sm_70"]}


def test_a_token_is_an_input_or_a_variable(start_server, repository):
    url = start_server("--admin-token", ADMIN)
    run("gpufleet", "import", "fleet.json", "--server", url, cwd=repository, GPUFLEET_TOKEN=ADMIN)
    inputs = {"server": url, "format": "torch"}
    assert run_action("plan", repository, inputs | {"token": ADMIN})[2] == {"value": "8.0;9.0;12.0+PTX"}
    assert run_action("plan", repository, inputs, GPUFLEET_TOKEN=ADMIN)[2] == {"value": "8.0;9.0;12.0+PTX"}
    _, summary, outputs = run_action("plan", repository, inputs, status=2)
    assert ("(unauthorized)" in summary, outputs) == (True, {})


def test_a_value_keeps_its_lines_and_its_warnings(repository):
    inputs = {"inventory": "fleet.json", "format": "github-env", "flags": "--features=family\n\n  --ptx=none\n"}
    log, summary, outputs = run_action("plan", repository, inputs)
    assert "\nCUDAARCHS=80-real;90a-real;120f-real\n" in outputs["value"]
    assert "(family_expanded)" in summary
    assert re.search(r"^::warning title=gpufleet::.*\(family_expanded\)$", log, re.MULTILINE)


@pytest.mark.parametrize("text", [ODD_NAME, "(\n```\n# title\r::error::mine\n::warning::mine"])
def test_users_text_is_no_markdown_and_no_workflow_command(repository, text):
    log, summary, _ = run_action("plan", repository, {"inventory": "fleet.json", "toolkit": text}, status=2)
    heading, *lines = re.split(r"[\r\n]", summary)
    assert heading == "### gpufleet: no usable plan"
    assert "```" in summary
    assert all(line == "" or line.startswith("    ") for line in lines)
    obeyed = re.sub(r"::stop-commands::(\w+)\n.*\n::\1::\n", "", log, flags=re.DOTALL)
    assert re.fullmatch(r"::error title=gpufleet::[^\r\n]*\n", obeyed)
    assert not (repository / "ran").exists()


def test_a_long_answer_is_cut_to_fit_the_summary(repository):
    (repository / "many").mkdir()
    for number in range(1000):
        shutil.copy(repository / "libhopper.so", repository / f"many/{number:0200}.so")
    log, summary, _ = run_action("check", repository, {"inventory": "fleet.json", "paths": "many"}, status=1)
    assert len(summary.encode()) < 310_000 < len(log)
    assert summary.endswith("\nThe log has the rest.\n\n")


def test_no_paths_and_no_command_are_errors(repository):
    assert "could not check" in run_action("check", repository, {"inventory": "fleet.json"}, status=2)[1]
    _, summary, _ = run_action("plan", repository, {"inventory": "fleet.json"}, status=2, PATH=path_without_rust())
    assert "gpufleet is not on PATH" in summary
