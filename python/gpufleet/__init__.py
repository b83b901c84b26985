"""Asks what to build for a GPU fleet, and checks what was built. The `gpufleet` command gives every answer."""

from ._answers import Check, Plan
from ._calls import check, plan, value
from ._errors import CheckFailed, Error, FleetWarning, PlanIncomplete

__all__ = ["Check", "CheckFailed", "Error", "FleetWarning", "Plan", "PlanIncomplete", "check", "plan", "value"]
