"""Makes one message of a finding or a cause, whose parts the command has worded."""

from __future__ import annotations

from ._answers import Cause, Finding, NodeSet


def of_finding(finding: Finding) -> str:
    return _sentences(finding["message"], finding["nodes"], finding["fix"], finding["code"])


def of_cause(cause: Cause) -> str:
    culprits = ", ".join(cause["packages"] + cause["files"])
    message = f"{culprits}: {cause['message']}" if culprits else cause["message"]
    return _sentences(message, cause["nodes"], cause["fix"], cause["code"] or cause["verdict"])


def _sentences(message: str, nodes: NodeSet, fix: str | None, code: str) -> str:
    where = f" ({_names(nodes)})" if nodes["count"] else ""
    advice = f" {fix}." if fix else ""
    return f"{message}{where}.{advice} ({code})"


def _names(nodes: NodeSet) -> str:
    names = ", ".join(nodes["sample"])
    others = nodes["count"] - len(nodes["sample"])
    return f"{names} and {others} more" if others else names
