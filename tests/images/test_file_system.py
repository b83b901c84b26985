"""The files are those that a container sees, and damage never gives a verdict."""

import gzip
import io
import json
import os
import random
import subprocess
import tarfile
import zipfile

import pytest
from builders import BUILT, FOLDER, MANIFEST, HardLink, Link, elf, ptx, tar

GOOD, BAD = ptx("sm_70"), ptx("sm_120", "8.7")
NAMES = ["a", "b", "c", "d.ptx", "e.ptx"]
TARGETS = ["sm_50", "sm_52", "sm_60", "sm_61", "sm_70", "sm_75", "sm_80"]


def random_layer(chance, root):
    """Entries that are valid on top of what `root` has: each name is written once, and only into a folder."""
    entries, written = [], set()
    lower_files = sorted(
        os.path.relpath(f"{folder}/{name}", root)
        for folder, _, names in os.walk(root)
        for name in names
        if not os.path.islink(f"{folder}/{name}")
    )

    def fill(folder, depth):
        for name in chance.sample(NAMES + [".wh..wh..opq"], chance.randint(1, 4)):
            path = folder + name
            kind = chance.choice(["file", "file", "folder", "folder", "folder", "link", "hard", "whiteout"])
            if name.startswith(".wh."):
                entries.extend([(path, "")] if folder else [])
            elif kind == "whiteout":
                entries.append((f"{folder}.wh.{name}", ""))
            elif kind == "folder" and depth < 3 and "." not in name:
                entries.append((path, FOLDER))
                fill(f"{path}/", depth + 1)
            elif kind == "link":
                target = "/".join(chance.choices(NAMES + [".."], k=chance.randint(1, 3)))
                entries.append((path, Link(chance.choice(["", "/"]) + target)))
            elif kind == "hard" and (own := sorted(file for file in written if file[-4:] == path[-4:])):
                entries.append((path, HardLink(chance.choice(own))))
            else:
                entries.append((path, ptx(chance.choice(TARGETS))))
                written.add(path)

    # A file of a lower layer under a new name, before anything can have removed it.
    if lower_files and chance.random() < 0.5:
        target = chance.choice(lower_files)
        entries.append((f"kept{chance.getrandbits(32)}" + target[-4:] * target.endswith(".ptx"), HardLink(target)))
    fill("", 0)
    return entries


def unpack(image, bundle):
    subprocess.run(["umoci", "unpack", "--rootless", "--image", f"{image}:1", bundle], check=True)
    return bundle / "rootfs"


def listing(root):
    lines = []
    for folder, folders, files in os.walk(root):
        for path in (f"{folder}/{name}" for name in folders + files):
            ending = f" -> {os.readlink(path)}" if os.path.islink(path) else "/" * os.path.isdir(path)
            lines.append(path.removeprefix(str(root)) + ending)
    return sorted(lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("IMAGE_SEEDS", "40"))))
def test_random_stacks_of_layers_have_the_files_that_umoci_unpacks(user, seed):
    chance = random.Random(seed)
    layers, root = [], user.folder / "nothing"
    for number in range(chance.randint(2, 6)):
        layers.append(random_layer(chance, root))
        image = user.image(*layers)
        root = unpack(image, user.folder / f"bundle{number}")
        assert sorted(user.files(image)) == listing(root), layers

    # Each file also has the content that umoci gives it.
    binaries = json.loads(user.output("inspect", "--json", image))["binaries"]
    found = {binary["name"].removeprefix(str(image)): binary for binary in binaries}
    real = [line for line in listing(root) if line.endswith(".ptx") and " -> " not in line]
    inodes = {os.stat(f"{root}{path}").st_ino for path in real}
    assert {os.stat(f"{root}{path}").st_ino for path in found} == inodes
    for path, binary in found.items():
        target = binary["fatbins"][0]["images"][0]["target"].replace("compute", "sm")
        assert (root / path[1:]).read_text() == ptx(target)


@pytest.mark.parametrize(
    "layers",
    [
        # Through a link to a folder, as in a system with /lib in /usr.
        [{"usr/lib/old": "", "lib": Link("usr/lib")}, {"lib/new": "", "lib/.wh.old": ""}],
        [{"real": FOLDER, "a": Link("/b"), "b": Link("../../real")}, {"a/deep/file": ""}],
        # Neither kind of whiteout touches its own layer, wherever it stands.
        [{"a/old": "", "a/sub/old": ""}, [("a/new", ""), ("a/sub/new", ""), ("a/.wh..wh..opq", "")]],
        [{"a/old": ""}, [("a/new", ""), (".wh.a", "")]],
        [{"a/old": ""}, [(".wh.a", ""), ("a/new", "")]],
        # A folder takes the place of a link, and leaves the link's target alone.
        [{"b/keep": "", "a": Link("b")}, [("a", FOLDER), ("a/.wh..wh..opq", "")]],
        [{"../../up": "", "/absolute": "", "./x/../y": "", "caf\u00e9 \u2603": ""}],
    ],
)
def test_awkward_stacks_have_the_files_that_umoci_unpacks(user, layers):
    image = user.image(*layers)
    assert sorted(user.files(image)) == listing(unpack(image, user.folder / "bundle"))


def test_a_hard_link_outlives_its_first_name(user):
    first = {"pkgs/k.ptx": BAD, "env/k.ptx": HardLink("pkgs/k.ptx")}
    [cause, *_] = user.check(user.image(first, {"pkgs/k.ptx": GOOD}))["causes"]
    assert cause["code"] == "no_kernel_image" and cause["files"][0].endswith("/env/k.ptx")
    assert "hard link" in user.refusal(user.image({"k.ptx": HardLink("/etc/passwd")}))


def test_no_path_in_a_layer_reaches_this_machine(user):
    outside = user.write("outside/bad.ptx", BAD)
    links = {"app/bad.ptx": Link(str(outside)), "out": Link(str(outside.parent)), "loop": Link("loop")}
    image = user.image({"k.ptx": GOOD} | links, {"out/new.ptx": GOOD, f"../../../../..{outside}.new": GOOD})
    before = listing(user.folder)
    assert user.causes(image, "--cache-mib=0") == {}
    assert listing(user.folder) == before


def test_names_that_are_no_utf8_stay_apart(user):
    image = user.image([("\udcfe.ptx", BAD), ("\udcff.ptx", GOOD)])
    assert user.files(image) == ["/\\xfe.ptx", "/\\xff.ptx"]
    assert not user.check(image)["ok"]


DAMAGE = {
    "cut": lambda data: data[:-9],
    "empty": lambda data: b"",
    "longer": lambda data: data + gzip.compress(b""),
    "flipped": lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:],
    # gzip does not cover the time in its header, so only the digest shows this.
    "dated": lambda data: data[:4] + b"\1" + data[5:],
}


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_layer_gives_no_verdict(user, damage, is_cached):
    image = user.image({"k.ptx": GOOD}, {"other.txt": "text" * 500})
    if is_cached:
        assert user.check(image)["ok"]
    blob = image.blob_path(image.layers[1])
    whole = blob.read_bytes()
    blob.write_bytes(DAMAGE[damage](whole))
    for _ in range(2):
        assert f"layer 2 of 2, {image.layers[1]['digest']}" in user.refusal(image)
    blob.write_bytes(whole)
    assert user.check(image)["ok"]


def test_damage_elsewhere_gives_no_verdict(user, copy):
    image = user.image({"k.ptx": GOOD}, env=["NVIDIA_REQUIRE_CUDA=cuda>=13.0"])
    saved = user.folder / "saved.tar"
    copy(f"oci:{image}:1", f"docker-archive:{saved}")
    whole = saved.read_bytes()
    assert not user.check(saved)["ok"]
    altered = [(b"sm_70", b"sm_75"), (b"=13.0", b"=11.0"), (b'"Layers":', b'"Layers"?')]
    unfinished = whole[: whole.index(b"sm_70") // 512 * 512 + 1536].ljust(len(whole), b"\0")
    for damaged in [*(whole.replace(*change) for change in altered), whole[:1200], whole[:-3000], unfinished]:
        assert damaged != whole
        saved.write_bytes(damaged)
        user.refusal(saved)

    # Within a folder it is named, and its layers are not taken for loose files.
    saved.write_bytes(whole)
    saved.rename(user.write("dist/k.ptx", GOOD).with_name("saved.tar"))
    assert "container image" in user.check("dist")["unread"][0]["reason"]

    config = image.blob_path(image.config)
    config.write_bytes(config.read_bytes().replace(b"13.0", b"11.0"))
    assert "altered" in user.refusal(image)
    (image.path / "index.json").unlink()
    assert "index.json" in user.refusal(image)
    assert "tar archive" in user.refusal(user.image(tar({"k.ptx": GOOD, "data": "x" * 5000})[:3000]))


def test_only_damaged_gpu_code_is_fatal(user):
    others = {"usr/lib/libnvidia-ml.so.1": "", "go/testdata/cut.so": elf()[:200], "usr/share/man/man8/ld.so.8.gz": "x"}
    packages = {"cuda-keyring.deb": "!<arch>\n", "python/test/recursion.tar": tar({"a": "x" * 600})[:516]}
    check = user.check(user.image({"k.ptx": GOOD, "notes.o": "text"} | others | packages))
    assert check["ok"] and [file["name"].rsplit("/")[-1] for file in check["unread"]] == ["cut.so"]

    cut = {"app/cut.so": (BUILT / "libhopper.so").read_bytes()[:-900]}
    assert "/app/cut.so" in user.refusal(user.image({"k.ptx": GOOD} | cut))
    assert user.check(user.image({"k.ptx": GOOD} | cut), "--exclude", "/app")["ok"]
    assert user.check(user.image({"k.ptx": GOOD} | cut, {".wh.app": ""}))["ok"]


def test_the_limits_are_refused(user):
    assert "limit of 512 layers" in user.refusal(user.image(*[{"a": ""}] * 513))
    assert "limit of 4096 bytes" in user.refusal(user.image({"a/" * 2100 + "b": ""}))
    huge = tarfile.TarInfo("weights")
    huge.size = 2 << 40
    assert "limit of 1024 GiB" in user.refusal(user.image(huge.tobuf()))

    layout = user.layout()
    chart = {"config": layout.blob({}, "application/vnd.cncf.helm.config.v1+json"), "layers": []}
    assert "it is not a container image" in user.refusal(layout.tag(layout.blob(chart, MANIFEST)))


def test_a_full_temporary_folder_is_an_error_that_is_not_remembered(user):
    inner = tar({"big.so": elf(kernels=True) + bytes(2 << 20)})
    image = user.image({"k.ptx": GOOD, "app/kernels.tar.gz": gzip.compress(inner)})
    assert "TMPDIR" in user.refusal(image, TMPDIR=str(user.folder / "missing"))
    assert user.check(image)["unread"] == []


def test_a_data_set_in_a_zip_file_is_named_and_not_opened(user):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for number in range(100_001):
            archive.writestr(str(number), "")
    check = user.check(user.image({"k.ptx": GOOD, "data.zip": data.getvalue()}))
    assert check["ok"] and "100,000 members" in check["unread"][0]["reason"]
