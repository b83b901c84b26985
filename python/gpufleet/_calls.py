"""The three functions. Each returns when the command exits 0, and raises an exception otherwise."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

from . import _wording
from ._answers import Cause, Check, Finding, Plan
from ._command import Outcome, run
from ._errors import CheckFailed, Error, FleetWarning, PlanIncomplete
from ._options import CheckOptions, PlanOptions, StrPath, refuse_unknown

if TYPE_CHECKING:
    from typing_extensions import Unpack

_YES, _NO = 0, 1


def plan(**options: Unpack[PlanOptions]) -> Plan:
    """What to build, as `gpufleet targets --json` gives it. Raises PlanIncomplete if a node is left out."""
    refuse_unknown(options, PlanOptions)
    outcome = run(["targets", "--json"], options)
    _warn(_warnings_of_command(outcome))
    _require_answer(outcome)
    answer: Plan = json.loads(outcome.output)
    findings = answer["uncovered"] + answer["warnings"]
    if outcome.status == _NO:
        lines = ["The plan is not complete.", *map(_wording.of_finding, findings)]
        raise PlanIncomplete("\n".join(lines), [finding["code"] for finding in findings])
    _warn(map(_warning_of_finding, findings))
    return answer


def value(format: str, *, build: str | None = None, **options: Unpack[PlanOptions]) -> str:
    """The plan in a build tool's syntax, such as "8.0;9.0+PTX" for "torch". Raises PlanIncomplete as `plan` does."""
    refuse_unknown(options, PlanOptions)
    outcome = run(["targets", f"--format={format}"], {"build": build, **options})
    _warn(_warnings_of_command(outcome))
    _require_answer(outcome)
    if outcome.status == _NO:
        refusals = outcome.of_level("refusal")
        raise PlanIncomplete("\n".join(refusal.text for refusal in refusals), [refusal.code for refusal in refusals])
    return outcome.output.removesuffix("\n")


def check(path: StrPath, /, *more: StrPath, **options: Unpack[CheckOptions]) -> Check:
    """Checks built files, wheels, environments or images, as `gpufleet check --json` does. Raises CheckFailed."""
    refuse_unknown(options, CheckOptions)
    outcome = run(["check", "--json"], options, [os.fspath(each) for each in (path, *more)])
    _warn(_warnings_of_command(outcome))
    _require_answer(outcome)
    answer: Check = json.loads(outcome.output)
    _warn(map(_warning_of_finding, answer["warnings"]))
    _warn(FleetWarning(_wording.of_cause(cause), cause["code"]) for cause in answer["causes"] if _is_doubt(cause))
    if outcome.status == _NO:
        raise _failure(answer)
    return answer


def _require_answer(outcome: Outcome) -> None:
    if outcome.status not in (_YES, _NO):
        errors = outcome.of_level("error")
        text = "\n".join(error.text for error in errors) or f"gpufleet ended with the status {outcome.status}"
        raise Error(text, [error.code for error in errors])


def _is_doubt(cause: Cause) -> bool:
    """An unknown verdict passes, but the caller must hear of it."""
    return cause["passes"] and cause["verdict"] == "unknown" and "accepted" not in cause


def _failure(answer: Check) -> CheckFailed:
    causes = [cause for cause in answer["causes"] if not cause["passes"] or _is_doubt(cause)]
    lines = [answer["message"] + ".", *map(_wording.of_cause, causes)]
    # A server of the first release lists no causes, but its results have the codes.
    codes = [cause["code"] for cause in causes] + [each["code"] for each in answer["results"] if not each["passes"]]
    failure = CheckFailed("\n".join(lines), codes)
    failure.check = answer
    return failure


def _warnings_of_command(outcome: Outcome) -> list[FleetWarning]:
    return [FleetWarning(message.text, message.code) for message in outcome.of_level("warning")]


def _warning_of_finding(finding: Finding) -> FleetWarning:
    return FleetWarning(_wording.of_finding(finding), finding["code"])


def _warn(found: Iterable[FleetWarning]) -> None:
    for warning in found:
        # The line that called plan, value or check.
        warnings.warn(warning, stacklevel=3)
