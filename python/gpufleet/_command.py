"""Finds the program that was installed with this module, runs it, and reads its messages."""

from __future__ import annotations

import json
import logging
import os
import subprocess
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from ._errors import Error
from ._options import flags

_log = logging.getLogger("gpufleet")


class Message(NamedTuple):
    level: str
    code: str | None
    text: str


class Outcome(NamedTuple):
    status: int
    output: str
    messages: list[Message]

    def of_level(self, *levels: str) -> list[Message]:
        return [message for message in self.messages if message.level in levels]


def find_program() -> Path:
    """Never the one on PATH, which may be of another release."""
    for distribution in metadata.distributions(name="gpufleet"):
        # `pip install --target` moves the program to the first place, and leaves a wrong path in its record.
        places = ["bin/gpufleet", *(str(file) for file in distribution.files or [] if file.name == "gpufleet")]
        for place in places:
            program = Path(str(distribution.locate_file(place)))
            if program.is_file():
                return program.resolve()
    raise Error("The gpufleet program is missing from this Python environment. Install gpufleet again.")


def run(command: Sequence[str], options: Mapping[str, Any], paths: Sequence[str] = ()) -> Outcome:
    options = dict(options)
    environment = dict(os.environ)
    # Other users can read a command line.
    token = options.pop("token", None)
    if token is not None:
        environment["GPUFLEET_TOKEN"] = token
    program = find_program()
    try:
        done = subprocess.run(
            [str(program), *command, "--messages=json", *flags(options), "--", *paths],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise Error(f"Cannot run {program}: {error}") from error
    # Not splitlines(), which also splits at characters that a node's name may hold.
    outcome = Outcome(done.returncode, done.stdout, [_read(line) for line in done.stderr.split("\n") if line])
    for note in outcome.of_level("note"):
        _log.info("%s", note.text)
    return outcome


def _read(line: str) -> Message:
    try:
        fields = json.loads(line)
        return Message(fields["level"], fields["code"], fields["message"])
    except (ValueError, KeyError, TypeError):
        # The command refuses a wrong value as text, before it knows the form of its messages.
        return Message("error", None, line)
