"""Swap, and how much of the memory ZFS may use as its cache."""

import uuid

from zinstall.model.answers import SwapOptions
from zinstall.model.layout import SwapPlan
from zinstall.model.machine import Machine
from zinstall.model.sizes import GIB, MIB, parse_size

SMALL_MACHINE = 4 * GIB
SMALLEST_SWAP = 16 * MIB
_STEP = 256 * MIB


def swap_uuid(run_id: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{run_id}/swap"))


def swap_size(machine: Machine, options: SwapOptions) -> int:
    if options.size:
        return -(-parse_size(options.size) // MIB) * MIB
    wanted = machine.memory // 2 if options.kind == "zram" else machine.memory
    return min(max(-(-wanted // _STEP) * _STEP, _STEP), 4 * GIB)


def plan_swap(machine: Machine, options: SwapOptions, run_id: str) -> SwapPlan | None:
    if options.kind is None or options.kind == "none":
        return None
    identity = swap_uuid(run_id)
    return SwapPlan(kind=options.kind, size=swap_size(machine, options), uuid=identity)


def suggested_arc_limit(machine: Machine) -> int | None:
    if not 0 < machine.memory <= SMALL_MACHINE:
        return None
    return max(round(machine.memory / 4 / _STEP) * _STEP, _STEP)


def smallest_arc_limit(machine: Machine) -> int:
    """ZFS ignores a limit that is not above its own minimum."""
    return (max(machine.memory // 32, 64 * MIB) // MIB + 1) * MIB
