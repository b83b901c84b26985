"""What the module's three functions return, warn of and raise."""

import json
import logging
import pickle
import re
import shutil
import typing
import warnings
from pathlib import Path

import pytest
from processes import free_port, run

REPOSITORY = Path(__file__).resolve().parents[2]
ADMIN = "admin-token-of-the-tests"
FILE = {"inventory": "fleet.json"}
HOPPER = {**FILE, "selector": "gpu.capability=9.0"}

pytestmark = pytest.mark.filterwarnings("error")


def codes(caught):
    return [each.message.code for each in caught]


def write_fleet(*nodes):
    Path("fleet.json").write_text(json.dumps({"nodes": nodes}))


def node(name, capability, **more):
    return {"id": name, "driver": {"version": "580.178.04"}, "devices": [{"capability": capability}]} | more


def test_the_plan_is_the_commands(gpufleet, binaries):
    plan = gpufleet.plan(inventory=Path("fleet.json"), selector="pool=train", toolkit=None, allow_incomplete=False)
    printed = run(binaries / "gpufleet", "targets", "--json", "--inventory=fleet.json", "--selector=pool=train").stdout
    assert plan == json.loads(printed)
    assert plan["builds"][0]["targets"] == ["sm_80", "sm_90"]


def test_a_value_follows_its_options_and_the_variables(gpufleet, monkeypatch):
    monkeypatch.setenv("GPUFLEET_INVENTORY", "fleet.json")
    assert gpufleet.value("cmake", selector="pool=train", ptx="none") == "80-real;90-real"
    assert gpufleet.value("torch", selector="gpu.capability=9.0", features="arch") == "9.0a"


def test_several_inventories_are_joined(gpufleet):
    Path("more.json").write_text(json.dumps({"nodes": [node("new", "8.6")]}))
    assert gpufleet.plan(inventory=["fleet.json", Path("more.json")])["node_count"] == 13


@pytest.mark.parametrize("function", ["plan", "value"])
def test_a_warning_has_its_code_and_the_callers_line(gpufleet, function):
    formats = ["torch"] if function == "value" else []
    with pytest.warns(gpufleet.FleetWarning, match="ada-01") as caught:
        getattr(gpufleet, function)(*formats, **FILE, toolkit="12.9", selector="zone=b")
    assert codes(caught) == ["minor_version_compatibility"]
    assert caught[0].filename == __file__


def test_the_warnings_of_a_format_and_of_a_file_are_kept(gpufleet):
    write_fleet(node("b200", "10.0"))
    with pytest.warns(gpufleet.FleetWarning) as caught:
        assert gpufleet.value("torch", **FILE, features="family") == "10.0a"
    assert codes(caught) == ["family_expanded"]

    Path("sheet.csv").write_text("host,gpu,driver\na,H100,580.178.04\nb,Voodoo 9,580.178.04\n")
    with pytest.warns(gpufleet.FleetWarning) as caught:
        gpufleet.plan(inventory="sheet.csv", allow_incomplete=True)
    assert codes(caught) == [None, "device_unknown"]
    assert "Voodoo 9" in str(caught[0].message)


def test_a_note_is_logged(gpufleet, monkeypatch, caplog):
    nvcc = Path("nvcc").absolute()
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 12.8, V12.8.93'\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("CUDACXX", str(nvcc))
    with caplog.at_level(logging.INFO, "gpufleet"):
        assert gpufleet.plan(**HOPPER, toolkit="auto")["builds"][0]["toolkit"] == "12.8"
    assert caplog.messages == [f"{nvcc} is CUDA 12.8"]


def test_a_node_is_left_out_only_on_request_and_with_a_warning(gpufleet):
    with pytest.raises(gpufleet.PlanIncomplete, match="volta-01") as raised:
        gpufleet.plan(**FILE, toolkit="13.0")
    assert raised.value.codes == ("device_dropped", "driver_too_old")
    with pytest.raises(gpufleet.PlanIncomplete, match="volta-01.*allow_incomplete=true") as raised:
        gpufleet.value("cmake", **FILE, toolkit="13.0")
    assert raised.value.codes == ("plan_incomplete",)

    with pytest.warns(gpufleet.FleetWarning) as caught:
        assert gpufleet.value("cmake", **FILE, toolkit="13.0", allow_incomplete=True) == "90-real;90-virtual"
    assert list(dict.fromkeys(codes(caught))) == ["device_dropped", "driver_too_old"]
    with pytest.warns(gpufleet.FleetWarning) as caught:
        assert not gpufleet.plan(**FILE, toolkit="13.0", allow_incomplete=True)["complete"]
    assert list(dict.fromkeys(codes(caught))) == ["device_dropped", "driver_too_old"]


def test_no_node_is_no_plan(gpufleet):
    for ask in [gpufleet.plan, lambda **options: gpufleet.value("torch", **options)]:
        with pytest.raises(gpufleet.PlanIncomplete) as raised:
            ask(**FILE, selector="pool=none")
        assert raised.value.codes == ("no_nodes",)


def test_one_of_several_builds_is_chosen_by_name(gpufleet):
    write_fleet(node("x", "8.0"), node("arm", "9.0", host={"arch": "aarch64"}))
    with pytest.raises(gpufleet.Error, match="nvidia-aarch64-cuda13") as raised:
        gpufleet.value("torch", **FILE)
    assert (type(raised.value), raised.value.codes) == (gpufleet.Error, ("several_builds",))
    assert gpufleet.value("torch", **FILE, build="nvidia-aarch64-cuda13") == "9.0+PTX"


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"inventory": "absent.json"}, "absent.json"),
        ({**FILE, "toolkit": "12"}, "12.8"),
        ({**FILE, "selector": "--help"}, "--help"),
        ({"inventory": "-"}, "standard input"),
    ],
)
def test_bad_input_is_an_error_without_a_code(gpufleet, options, text):
    with pytest.raises(gpufleet.Error, match=re.escape(text)) as raised:
        gpufleet.plan(**options)
    assert (type(raised.value), raised.value.codes) == (gpufleet.Error, ())


@pytest.mark.parametrize("options", [{"toolkit": 12.10}, {"lock": "file"}, {"selecter": "a=b"}, {"strict": True}])
def test_a_wrong_argument_is_a_type_error(gpufleet, options):
    with pytest.raises(TypeError, match=next(iter(options))):
        gpufleet.plan(**FILE, **options)


def test_an_empty_list_of_inventories_does_not_mean_another_fleet(gpufleet, monkeypatch):
    monkeypatch.setenv("GPUFLEET_INVENTORY", "fleet.json")
    with pytest.raises(ValueError, match="inventory"):
        gpufleet.plan(inventory=[])


def test_a_servers_refusal_has_its_code(gpufleet, binaries, start_server):
    server = start_server("--admin-token", ADMIN)
    run(binaries / "gpufleet", "import", "fleet.json", "--server", server, GPUFLEET_TOKEN=ADMIN)
    assert gpufleet.value("torch", server=server, token=ADMIN, selector="pool=train") == "8.0;9.0+PTX"
    with pytest.raises(gpufleet.Error) as raised:
        gpufleet.check("libhopper.so", server=server)
    assert raised.value.codes == ("unauthorized",)
    with pytest.raises(gpufleet.Error, match="cannot reach"):
        gpufleet.plan(server=f"127.0.0.1:{free_port()}")


def test_a_check_returns_its_answer_or_raises_it(gpufleet):
    shutil.copy("libhopper.so", "--strict")
    answer = gpufleet.check(Path("libhopper.so"), "--strict", **HOPPER)
    assert {(each["binary"], each["verdict"]) for each in answer["results"]} == {
        ("libhopper.so", "native"),
        ("--strict", "native"),
    }

    write_fleet(node("h100", "9.0"), node("a100", "8.0"))
    with pytest.raises(gpufleet.CheckFailed, match=r"(?s)FAILS.*libhopper.so.*\(a100\).*sm_80") as raised:
        gpufleet.check("libhopper.so", **FILE)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.codes, copy.check["runs_on"]["sample"]) == (("no_kernel_image",), ["h100"])
    assert str(copy) == str(raised.value)


def test_a_check_warns_of_what_it_cannot_tell_or_leaves_out(gpufleet):
    write_fleet(node("h100", "9.0"), node("odd", "9.0", driver=None), node("mi300", "gfx942", driver=None))
    with pytest.warns(gpufleet.FleetWarning) as caught:
        assert gpufleet.check("libhopper.so", **FILE)["ok"]
    assert {"vendor_unchecked", "driver_unknown"} <= set(codes(caught))
    with warnings.catch_warnings(action="ignore"), pytest.raises(gpufleet.CheckFailed) as raised:
        gpufleet.check("libhopper.so", **FILE, strict=True)
    assert raised.value.codes == ("driver_unknown",)


def test_a_check_of_nothing_does_not_pass(gpufleet):
    Path("empty").mkdir()
    with pytest.raises(gpufleet.CheckFailed, match="GPU code"):
        gpufleet.check("empty", **FILE)
    with pytest.raises(gpufleet.Error, match="absent.so"):
        gpufleet.check("absent.so", **FILE)


def test_the_types_have_the_apis_fields(gpufleet):
    schemas = json.loads((REPOSITORY / "openapi/openapi.json").read_text())["components"]["schemas"]
    for name in ["NodeSet", "Finding", "Ptx", "Build", "Plan", "Cause", "CheckResult", "Check"]:
        for field, hint in typing.get_type_hints(getattr(gpufleet._answers, name)).items():
            schema = schemas[name]["properties"][field]
            kinds = [each.get("type") for each in schema.get("oneOf", [schema])]
            is_nullable = any(kind and "null" in kind for kind in kinds)
            assert (type(None) in typing.get_args(hint)) == is_nullable, f"{name}.{field}"


def test_each_option_is_a_flag_and_is_in_the_manual(gpufleet, binaries):
    manual = (REPOSITORY / "docs/python.md").read_text()
    for command, options in [("targets", gpufleet._options.PlanOptions), ("check", gpufleet._options.CheckOptions)]:
        flags = run(binaries / "gpufleet", command, "--help").stdout.split()
        for name in options.__annotations__:
            assert "--" + name.replace("_", "-") in flags
            assert f"`{name}`" in manual


def test_the_wheel_says_that_it_is_typed(gpufleet):
    assert Path(gpufleet.__file__).with_name("py.typed").exists()
