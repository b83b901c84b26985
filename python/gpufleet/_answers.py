"""The types of the command's JSON. openapi/openapi.json describes each field, and a test compares the two."""

from __future__ import annotations

from typing import Any, TypedDict


class NodeSet(TypedDict):
    count: int
    sample: list[str]
    selector: str | None


class Finding(TypedDict):
    code: str
    message: str
    fix: str | None
    nodes: NodeSet


class Ptx(TypedDict):
    target: str
    isa: str | None


class Build(TypedDict):
    name: str
    vendor: str
    host_arch: str
    toolkit: str | None
    toolkit_range: dict[str, str] | None
    host_compilers: dict[str, str] | None
    targets: list[str]
    ptx: list[Ptx]
    groups: list[dict[str, Any]]
    limits: list[dict[str, Any]]


class Plan(TypedDict):
    """What to build for a fleet, and why."""

    complete: bool
    digest: str
    node_count: int
    builds: list[Build]
    portable_ptx: Ptx | None
    uncovered: list[Finding]
    warnings: list[Finding]
    advice: list[dict[str, Any]]


class Judgement(TypedDict):
    verdict: str
    passes: bool
    code: str | None
    message: str
    fix: str | None
    nodes: NodeSet


class Cause(Judgement):
    packages: list[str]
    files: list[str]


class CheckResult(Judgement):
    binary: str
    capability: str | None
    image: str | None


class Check(TypedDict):
    """Whether built files, an environment or an image will run on a fleet."""

    ok: bool
    message: str
    node_count: int
    runs_on: NodeSet
    causes: list[Cause]
    results: list[CheckResult]
    packages: list[dict[str, Any]]
    warnings: list[Finding]
    no_gpu_code: list[str]
    not_judged: list[dict[str, Any]]
    unread: list[dict[str, Any]]
    unused: list[dict[str, Any]]
