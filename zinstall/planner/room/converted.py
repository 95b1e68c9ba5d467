"""What a reclaim and a growth both need of the system that they change."""

from zinstall.model.finding import Finding, blocker
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan, Selection
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import some_of
from zinstall.planner.attach import Members, pool_members
from zinstall.planner.storage.identity import runs_on


def refusal(finding: Finding) -> Plan:
    return Plan(findings=(finding,), selection=Selection())


def sound_members(machine: Machine, system: SystemRecord) -> Members | Finding:
    if not runs_on(machine, system.layout):
        message = "This system is not running from the pools that zinstall made."
        return blocker("not-converted", message, "Boot the converted system, and do that there.")
    if machine.unknown:
        probe, cause = next(iter(machine.unknown.items()))
        message = f"The machine's {probe} could not be read: {cause}"
        return blocker("probe-failed", message, "Mend that.")
    members = pool_members(machine, system)
    if isinstance(members, Finding):
        return members
    if ailing := [
        m.path for roles in members.values() for m in roles.values() if m.state != "ONLINE"
    ]:
        message = f"The pools are not whole: {some_of(ailing)} is not online."
        return blocker("pool-degraded", message, "`zinstall health` says what to do.")
    return members
