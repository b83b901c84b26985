"""The files in dist/."""

import gzip
import json
import re
import shutil

import pytest
from processes import background, eventually, free_port, run
from support import DIST, DOCKER, PACKAGING, PROGRAMS, REPOSITORY, TOOLS, VERSION, deb, get, tarball

OLD_ROOT = TOOLS / "old-glibc/x86_64-conda-linux-gnu/sysroot"


@pytest.fixture(scope="module")
def prefix(folder):
    """The tarballs, unpacked as docs/deploy.md does."""
    for program in PROGRAMS:
        run("tar", "-xzf", tarball(program), "-C", folder, "--strip-components=1")
    return folder


def test_the_sums_cover_every_archive():
    listed = run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=DIST).stdout
    archives = [file for file in DIST.iterdir() if file.is_file() and file.name != "SHA256SUMS"]
    assert len(archives) >= 10
    assert sorted(listed.splitlines()) == sorted(f"{file.name}: OK" for file in archives)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_tarball_has_its_manual_completions_and_unit(prefix, program):
    assert run(prefix / "bin" / program, "--version").stdout.split() == [program, VERSION]
    assert "SYNOPSIS" in run("man", "-M", prefix / "share/man", program).stdout
    script = prefix / "share/bash-completion/completions" / program
    assert run("bash", "-c", f"source {script} && complete -p {program}").stdout.split()[-1] == program
    assert (prefix / f"share/zsh/site-functions/_{program}").read_text().startswith(f"#compdef {program}\n")
    assert f"complete -c {program} " in (prefix / f"share/fish/vendor_completions.d/{program}.fish").read_text()
    if program != "gpufleet":
        assert f"ExecStart=/usr/local/bin/{program}" in (prefix / f"lib/systemd/system/{program}.service").read_text()


def test_every_variable_and_version_in_docker_and_packaging_is_a_real_one(prefix):
    manual = "".join(gzip.decompress(page.read_bytes()).decode() for page in prefix.glob("share/man/man1/*"))
    files = [*DOCKER.rglob("*"), *PACKAGING.rglob("*")]
    text = "".join(file.read_text() for file in files if file.is_file() and file.name != ".env")
    unknown = set(re.findall(r"GPUFLEET_\w+", text)) - set(re.findall(r"GPUFLEET_[A-Z_]+", manual))
    assert unknown == {"GPUFLEET_PUBLISH"}, "which only Compose reads"
    assert re.findall(r"(?:image: gpufleet-\w+:|newTag: )([^\s}]+)", text) == [VERSION] * 4


def test_the_glibc_bound_holds_and_its_guard_can_fail(prefix):
    def guard(binary, status):
        script = f"source scripts/lib/packaging.sh; ensure_glibc {binary} 2.28"
        return run("bash", "-c", script, cwd=REPOSITORY, status=status)

    for program in PROGRAMS:
        guard(prefix / "bin" / program, 0)
    assert "newer than 2.28" in guard(TOOLS / "debian/usr/bin/ls", 1).stderr


def test_the_programs_do_their_job_on_glibc_2_28(prefix):
    root = prefix / "old"
    shutil.copytree(OLD_ROOT / "lib64", root / "lib64", symlinks=True)
    shutil.copytree(prefix / "bin", root / "bin")
    shutil.copy(TOOLS / "debian/usr/bin/true", root / "bin")
    shutil.copy(REPOSITORY / "examples/fleet.json", root)
    (root / "proc").mkdir()
    (root / "lib").symlink_to("lib64")
    old = ["unshare", f"--root={root}", "--mount-proc"]
    assert "version 2.28" in run(*old, "/lib64/libc.so.6").stdout
    assert "GLIBC_2.34' not found" in run(*old, "/bin/true", status=1).stderr

    address = f"127.0.0.1:{free_port()}"
    url = f"http://{address}"
    # Postgres needs this machine's files, so the server gets only the old loader and libraries.
    loader = [root / "lib64/ld-linux-x86-64.so.2", "--library-path", root / "lib64"]
    with background(*loader, root / "bin/gpufleet-server", "--listen", address, "--data-dir", prefix / "data"):
        eventually(lambda: get(f"{url}/readyz"))
        run(*old, "/bin/gpufleet-agent", "run", "--once", "--id", "old", "--server", url)
        run(*old, "/bin/gpufleet", "import", "/fleet.json", "--server", url)
        ask = [*old, "/bin/gpufleet", "--server", url]
        assert run(*ask, "targets", "--selector", "pool=train", "--format", "torch").stdout == "8.0;9.0+PTX\n"
        assert json.loads(run(*ask, "nodes", "show", "old", "--json").stdout)["host"]["agent_version"] == VERSION


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_package_suits_a_system_with_glibc_2_28(program):
    depends = run("dpkg-deb", "--field", deb(program), "Depends").stdout
    assert "libc6 (>= 2.28)" in depends
    members = run("ar", "t", deb(program)).stdout.split()
    assert members == ["debian-binary", "control.tar.xz", "data.tar.xz"], "its dpkg cannot read zstd"


@pytest.mark.parametrize("program", PROGRAMS)
def test_lintian_finds_nothing_else(program):
    accepted = {
        # The packages come from no archive, and whoever releases them gives the address.
        "no-changelog",
        "malformed-contact",
        # The settings hold a token.
        "non-standard-file-perm",
        # The services are enabled by hand, so debhelper's record of them would be wrong.
        "maintainer-script-calls-systemctl",
    }
    if program == "gpufleet":
        # It reads dpkg's lists in the images that it checks, where dpkg-query cannot be run.
        accepted.add("uses-dpkg-database-directly")
    found = run("lintian", "--fail-on", "none", deb(program)).stdout
    tags = {line.split()[2] for line in found.splitlines() if line.startswith(("E:", "W:"))}
    assert "no-changelog" in tags
    assert tags <= accepted, found
