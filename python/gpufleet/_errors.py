"""The exceptions and the warning. Their other arguments are optional, so that they survive pickling."""

from __future__ import annotations

from collections.abc import Iterable

from ._answers import Check


class Error(Exception):
    """gpufleet gave no usable answer. `codes` is empty if the cause has no code, as for a missing file."""

    def __init__(self, message: str, codes: Iterable[str | None] = ()) -> None:
        super().__init__(message)
        self.codes: tuple[str, ...] = tuple(dict.fromkeys(code for code in codes if code))


class PlanIncomplete(Error):
    """Some node could not run the build, or no node matches."""


class CheckFailed(Error):
    """The check does not pass. `check` is the whole answer."""

    check: Check


class FleetWarning(UserWarning):
    """A fact that does not stop the answer. `code` is None if it has none."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


# A traceback shows the name that a user can import.
for _class in (Error, PlanIncomplete, CheckFailed, FleetWarning):
    _class.__module__ = "gpufleet"
