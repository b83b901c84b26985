"""The RPMs, under a real rpm and systemd. The system is a Debian, so rpm's database lacks what they require."""

import re
import shutil

import pytest
from machine import AGENT, SERVER, booted
from processes import eventually, run
from support import PROGRAMS, REPOSITORY, VERSION, codes, deb, rpm

PREFIXES = REPOSITORY / "target/x86_64-unknown-linux-gnu/release/prefix"
NAMES = " ".join(PROGRAMS)


def query(program, *flags):
    return run("rpm", "--query", "--package", *flags, rpm(program)).stdout.splitlines()


@pytest.mark.parametrize("program", PROGRAMS)
def test_it_requires_only_what_rhel_8_has(program):
    requires = "\n".join(query(program, "--requires"))
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", requires)) <= 28
    of_glibc = r"(libc|libm|libdl|libpthread|libutil|librt|ld-linux-x86-64)\.so.*|rtld\(GNU_HASH\)"
    of_rpm = r"rpmlib\((CompressedFileNames|FileDigests|PayloadFilesHavePrefix|PayloadIsXz|TildeInVersions)\).*"
    others = {line for line in requires.splitlines() if not re.fullmatch(f"{of_glibc}|{of_rpm}|config.*", line)}
    assert others == (set() if program == "gpufleet" else {"/bin/sh", "/usr/sbin/useradd"})


@pytest.mark.parametrize("program", PROGRAMS)
def test_it_has_the_debs_files_and_owns_no_folder_of_the_system(program):
    listing = [line.split() for line in run("dpkg-deb", "--contents", deb(program)).stdout.splitlines()]
    of_deb = {(words[0], words[1], words[-1][1:]) for words in listing if words[0].startswith("-")}
    entries = query(program, "--queryformat", "[%{FILEMODES:perms} %{FILEUSERNAME}/%{FILEGROUPNAME} %{FILENAMES}\n]")
    of_rpm = {tuple(entry.split()) for entry in entries}
    assert {path for _, _, path in of_deb - of_rpm} == {
        f"/usr/share/doc/{program}/copyright",
        f"/usr/share/zsh/vendor-completions/_{program}",
    }
    assert all("gpufleet" in path for _, _, path in of_rpm)


def pack_next_version(folder):
    for program in PROGRAMS:
        script = 'source scripts/lib/system-packages.sh; pack_rpm "$@"'
        arguments = [PREFIXES / program, f"{VERSION}.1", "x86_64", folder]
        run("bash", "-euc", script, "bash", *arguments, cwd=REPOSITORY)


def test_install_run_upgrade_and_remove(folder):
    """One test, since each step needs the one before."""
    with booted(folder, "rpm") as machine:
        for program in PROGRAMS:
            shutil.copy(rpm(program), machine.root / "root")
        machine("rpm --install --nodeps /root/*.rpm")
        assert machine(f"rpm --verify --nodeps {NAMES}") == ""
        machine.enable_services()
        assert codes(machine.node()) == []
        assert machine.ask("targets --format torch --toolkit 12.4") == "8.0;8.9+PTX"
        assert machine("stat -c %a /etc/gpufleet/*.env").split() == ["600"] * 2
        assert "video" in machine("groups gpufleet-agent").split()

        kept = "cat /etc/gpufleet/*.env* /var/lib/gpufleet-agent/key.json"
        before = machine(kept)
        old_processes = machine.service_processes()
        machine.ask("nodes label n rack=7")
        pack_next_version(machine.root / "opt")
        machine("rpm --upgrade --nodeps /opt/*.rpm")
        assert machine(f"rpm --query {NAMES}").count(".1-1.x86_64") == 3
        assert eventually(machine.node)["labels"] == {"rack": "7"}
        assert machine(kept) == before
        assert machine.service_processes().isdisjoint({"0", *old_processes})
        assert machine(f"systemctl is-enabled {SERVER} {AGENT}").split() == ["enabled"] * 2

        machine(f"rpm --erase {NAMES}")
        assert machine("grep -l gpufleet /proc/[0-9]*/comm", status=None) == ""
        assert machine(kept) == before
        left = machine("find /etc /usr /var/lib -maxdepth 4 -name '*gpufleet*' | sort").split()
        assert left == ["/etc/gpufleet", "/var/lib/gpufleet", "/var/lib/gpufleet-agent"]
        assert machine("ls /etc/gpufleet").split() == ["agent.env.rpmsave", "server.env.rpmsave"]
