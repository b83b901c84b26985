"""The keyword arguments. Each is the command's flag of the same name, and None leaves it out."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict, Union

StrPath = Union[str, "os.PathLike[str]"]


class FleetOptions(TypedDict, total=False):
    server: str | None
    token: str | None
    inventory: StrPath | Sequence[StrPath] | None
    selector: str | None
    vendor: str | None
    host_arch: str | None
    seen_within: str | None
    features: str | None
    allow_stale: bool


class PlanOptions(FleetOptions, total=False):
    toolkit: str | None
    llvm: str | None
    coverage: str | None
    ptx: str | None
    allow_incomplete: bool


class CheckOptions(FleetOptions, total=False):
    strict: bool
    policy: StrPath | None
    exclude: str | Sequence[str] | None
    allow_partial: str | Sequence[str] | None


def refuse_unknown(options: Mapping[str, object], known: type) -> None:
    for name in options:
        if name not in known.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")


def flags(options: Mapping[str, Any]) -> Iterator[str]:
    # With no flag, the command would answer for the fleet of its variables.
    if options.get("inventory") in ([], ()):
        raise ValueError("inventory is an empty list")
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        if given is True:
            yield flag
        elif given is not None and given is not False:
            # With the equals sign, a value that starts with a hyphen is no flag.
            yield from (f"{flag}={text}" for text in _texts(name, given))


def _texts(name: str, given: object) -> Iterator[str]:
    for item in given if isinstance(given, Sequence) and not isinstance(given, str) else [given]:
        # A number is refused, since the toolkit 12.10 would become 12.1.
        if not isinstance(item, (str, os.PathLike)):
            raise TypeError(f"{name} must be a string, not {type(item).__name__}")
        yield os.fspath(item)
