"""Follows docs/getting-started.md in a fresh clone of the last commit, in one shell, as a reader does.

The README's first example needs the same environment, so it runs at the end.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

from processes import run

REPOSITORY = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"(?:Save this as `(?P<file>[^`]+)`:\n\n)?```(?P<kind>\w+)\n(?P<text>.*?)```", re.DOTALL)
END_OF_STEP = "-- end of step, with status "


def steps_of(guide):
    """Each shell line, with what it prints. That is None where the guide shows nothing."""
    for block in BLOCK.finditer(guide):
        if block["file"]:
            yield f"printf %s {shlex.quote(block['text'])} > {block['file']}", None
        elif block["kind"] == "sh":
            yield from ((line, None) for line in block["text"].splitlines())
        else:
            assert block["kind"] == "console", block[0]
            yield from (step.split("\n", 1) for step in re.split(r"^\$ ", block["text"], flags=re.MULTILINE)[1:])


def pattern_of(shown):
    """A `…` stands for any text within a line, and for any lines if it stands alone."""
    lines = [r"(.*\n)*" if line == "…" else re.escape(line).replace("…", ".*") + r"\n" for line in shown.splitlines()]
    return "".join(lines)


def test_each_command_of_the_guide_prints_what_stands_below_it(tmp_path):
    clone = tmp_path / "gpufleet"
    run("git", "clone", "--quiet", REPOSITORY, clone)
    # Podman's usual storage is the user's own, and its driver does not work in every container.
    storage = tmp_path / "storage.conf"
    storage.write_text(f'[storage]\ndriver = "vfs"\ngraphroot = "{tmp_path}/images"\nrunroot = "{tmp_path}/run"\n')
    python = Path(os.environ["GPUFLEET_TOOLS"]) / "prebuilt-python/bin"
    variables = {"CONTAINERS_STORAGE_CONF": str(storage), "PATH": f"{python}:{os.environ['PATH']}"}

    steps = list(steps_of((REPOSITORY / "docs/getting-started.md").read_text()))
    readme = (REPOSITORY / "README.md").read_text()
    steps += [("ln -s ../examples", None), next(step for step in steps_of(readme) if "check .venv" in step[0])]
    script = "".join(f'{line}\necho "{END_OF_STEP}$?"\n' for line, _ in steps)
    done = run("bash", "-c", script, cwd=clone, timeout=3600, PIP_NO_CACHE_DIR="1", **variables)
    shutil.rmtree(clone)

    outcomes = re.findall(rf"(.*?){END_OF_STEP}(\d+)\n", done.stdout, re.DOTALL)
    assert len(outcomes) == len(steps) > 15
    for (line, shown), (printed, status) in zip(steps, outcomes, strict=True):
        assert int(status) == ("FAILS" in (shown or "")), f"{line}\n{printed}\n{done.stderr}"
        assert shown is None or re.fullmatch(pattern_of(shown), printed), f"{line}\n{printed}"
