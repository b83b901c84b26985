"""The Debian packages, the tarballs and their units, under systemd."""

import re
import shutil

import pytest
from machine import ADDRESS, AGENT, SERVER, booted
from processes import eventually
from support import ADMIN, PROGRAMS, REPOSITORY, codes, deb, tarball, write


@pytest.fixture(scope="module")
def machine(folder):
    with booted(folder, "sudo") as machine:
        for program in PROGRAMS:
            shutil.copy(deb(program), machine.root / f"root/{program}.deb")
        yield machine


@pytest.fixture(scope="module")
def installed(machine):
    machine("apt-get install -y --no-install-recommends /root/*.deb")
    machine.enable_services()
    return machine


@pytest.fixture(autouse=True)
def journal(machine):
    """pytest shows it if the test fails."""
    yield
    print(machine("journalctl --lines=40 --unit='gpufleet*'"))


def test_the_agents_unit_sees_everything_and_reports_to_the_servers(installed):
    node = installed.node()
    assert codes(node) == []
    assert installed.ask("targets --format torch --toolkit 12.4") == "8.0;8.9+PTX"
    libraries = [(library["environment"], library["version"]) for library in node["libraries"]]
    assert libraries == [("/home/someone/env", "2.32.7")]
    assert node["devices"][0]["selftest"]["max_ptx_isa"] == "8.4"
    for unit, user in [(AGENT, "gpufleet-agent"), (SERVER, "gpufleet")]:
        process = f"/proc/{installed.show(unit, 'MainPID')}"
        assert installed(f"stat -c %U {process}/") == user
        status = set(installed(f"cat {process}/status").splitlines())
        assert {"Seccomp:\t2", "NoNewPrivs:\t1", "CapBnd:\t" + "0" * 16} <= status
    assert installed("stat -c %a /etc/gpufleet/*.env /var/lib/gpufleet-agent/key.json").split() == ["600"] * 3


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ("PrivateDevices=yes", "probe_crashed"),
        ("ProcSubset=pid", "probe_crashed"),
        ("MemoryDenyWriteExecute=yes", "probe_crashed"),
        ("ProtectHome=yes", "library_search_failed"),
    ],
)
def test_more_hardening_would_blind_the_agent(installed, setting, code):
    def restart():
        installed(f"systemctl daemon-reload; systemctl stop {AGENT}; rm /var/lib/gpufleet-agent/probe.json")
        installed(f"systemctl reset-failed; systemctl start {AGENT}")

    drop_in = installed.root / f"etc/systemd/system/{AGENT}.d/test.conf"
    write(drop_in, f"[Service]\n{setting}\n")
    restart()
    eventually(lambda: code in codes(installed.node()))
    drop_in.unlink()
    restart()
    eventually(lambda: codes(installed.node()) == [])


def test_systemd_finds_no_fault_in_the_units(installed):
    verify = "systemd-analyze verify --man=no"
    assert installed(f"{verify} /usr/lib/systemd/system/gpufleet*") == ""
    installed(f"sed s/ProtectHome/ProtectHouse/ /usr/lib/systemd/system/{SERVER} >/root/typo.service")
    assert "ProtectHouse" in installed(f"{verify} /root/typo.service", status=None)
    for unit, most in [(SERVER, 1.5), (AGENT, 2.5)]:
        rating = installed(f"systemd-analyze security {unit} | tail -1")
        print(rating)
        assert float(re.search(r": ([\d.]+) ", rating)[1]) <= most


def test_the_server_stops_its_postgres_cleanly(installed):
    installed(f"systemctl stop {SERVER}")
    assert installed.show(SERVER, "Result") == "success"
    assert installed("tail -1 /var/lib/gpufleet/postgres.log").endswith("database system is shut down")
    installed(f"systemctl start {SERVER}")
    assert eventually(installed.node)["id"] == "n"


def test_the_manuals_backup_comes_back_into_an_empty_database(installed):
    manual = (REPOSITORY / "docs/server.md").read_text()
    section = manual.split("## Backup")[1].split("\n## ")[0]
    back_up, restore = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    installed.ask("nodes label n saved=yes")
    installed(f"cd /tmp; {back_up}")
    installed(f"systemctl stop {SERVER}; mv /var/lib/gpufleet/postgres /root/aside; systemctl start {SERVER}")
    eventually(lambda: installed.ask("token list --json"))
    assert "saved" not in installed.ask("export")
    installed(f"cd /tmp; {restore}")
    assert eventually(installed.node)["labels"] == {"saved": "yes"}
    installed.ask("nodes label n saved-")


def test_upgrade_remove_and_purge(installed):
    """One test, and the last with the packages, since each step needs the one before."""
    kept = "cat /etc/gpufleet/*.env /var/lib/gpufleet-agent/key.json"
    before = installed(kept)
    old_processes = installed.service_processes()
    installed.ask("nodes label n rack=7")
    for program in PROGRAMS:
        installed(f"cd /root; dpkg-deb -R {program}.deb {program}; sed -i '/^Version/s/$/+1/' {program}/DEBIAN/control")
        installed(f"cd /root; dpkg-deb -Znone --build {program} {program}.deb")
    assert installed("apt-get install -y --no-install-recommends /root/*.deb").count("+1) over (") == 3
    assert eventually(installed.node)["labels"] == {"rack": "7"}
    assert installed(kept) == before
    assert installed.service_processes().isdisjoint({"0", *old_processes})

    installed(f"apt-get remove -y {' '.join(PROGRAMS)}")
    assert installed("grep -l gpufleet /proc/[0-9]*/comm", status=None) == ""
    assert installed(kept) == before

    assert "/var/lib/gpufleet is kept" in installed("apt-get purge -y gpufleet-agent gpufleet-server")
    installed(f"rm -rf /etc/systemd/system/{AGENT}.d")
    left = installed("find /etc /usr /var/lib -maxdepth 4 -name '*gpufleet*' -not -path '*/timers/*'")
    assert left == "/var/lib/gpufleet"


def test_the_tarballs_units_run_from_usr_local(machine):
    for program, user in [("gpufleet-server", "gpufleet"), ("gpufleet-agent", "gpufleet-agent")]:
        shutil.copy(tarball(program), machine.root / "root/tarball")
        machine("tar -xzf /root/tarball -C /usr/local --strip-components=1 --no-overwrite-dir")
        machine(f"id {user} || useradd --system --user-group --shell /usr/sbin/nologin {user}")
        machine(f"install -D -m 600 -t /etc/gpufleet /usr/local/share/doc/{program}/*.env")
    machine.configure("server", GPUFLEET_LISTEN=ADDRESS, GPUFLEET_ADMIN_TOKEN=ADMIN)
    machine.configure("agent", GPUFLEET_SERVER=ADDRESS, GPUFLEET_TOKEN=ADMIN, GPUFLEET_ID="unpacked")
    machine(f"systemctl daemon-reload; systemctl enable --now {SERVER} {AGENT}")
    eventually(lambda: "reported unpacked with 2 GPUs" in machine(f"journalctl --unit={AGENT}"))
