"""Which disks can become a rescue stick, and whose keys may log in to one."""

import re
from collections.abc import Collection

from zinstall.model.disk import Disk
from zinstall.model.errors import BadInput
from zinstall.model.finding import Finding, blocker, gravest_first, warning
from zinstall.model.machine import Machine
from zinstall.model.system_record import Known
from zinstall.model.text import size_text
from zinstall.planner.checks.target import health_findings, other_system_findings
from zinstall.planner.storage import erasing
from zinstall.planner.storage.disks import occupations, wrong_kind

SMALLEST_STICK = 500_000_000
_PUBLIC_KEY = re.compile(r"(?:.+\s)?(?:ssh|ecdsa|sk)-\S+\s+AAAA[A-Za-z0-9+/]{40,}={0,2}(?:\s.*)?")


def stick_obstacles(machine: Machine, disk: Disk, known: Known) -> list[str]:
    """Each completes "it ..."."""
    reasons = occupations(machine, disk)
    if not reasons and _holds_new_system(disk, known):
        reasons.append("holds the converted system")
    reasons += wrong_kind(disk)
    if (sector := disk.logical_sector or 512) != 512:
        reasons.append(f"has {sector}-byte sectors, and the image is laid out for 512")
    if disk.size < SMALLEST_STICK:
        least = size_text(SMALLEST_STICK)
        reasons.append(f"is too small: {size_text(disk.size)}, where {least} is the least")
    return reasons


def _holds_new_system(disk: Disk, known: Known) -> bool:
    """Seen from the old one, its pools are exported, and nothing else would guard it."""
    planned = known.system.layout.disks if known.system else ()
    own = {partition.guid for each in planned for partition in each.partitions}
    return any(part.partition_uuid in own for part in disk.partitions)


def stick_findings(
    machine: Machine, disk: Disk, known: Known, consents: Collection[str]
) -> tuple[Finding, ...]:
    if machine.unknown:
        cause = f"No disk is erased while a probe fails: {'; '.join(machine.unknown.values())}"
        return (blocker("probe-failed", cause, ""),)
    if reasons := stick_obstacles(machine, disk, known):
        cause = f"{disk.path} cannot become the stick: it {' and '.join(reasons)}."
        return (blocker("disk-unusable", cause, ""),)
    found = [*other_system_findings(disk), *health_findings(disk)]
    if erasing.is_the_way_back(disk, known):
        found.append(erasing.uncommitted(disk.path))
    if leftovers := erasing.leftovers_on(disk, known):
        found.append(erasing.uncopied(disk.path, leftovers))
    if disk.bus != "usb":
        found.append(warning("not-usb", f"{disk.path} is not on USB.", "Check that you mean it."))
    return gravest_first(erasing.judged(finding, consents) for finding in found)


def is_unchanged(confirmed: Disk, present: Disk) -> bool:
    """Another stick in the same port gets the same name."""
    marks = ("path", "serial", "wwn", "size", "table_uuid", "signatures")
    return all(getattr(confirmed, mark) == getattr(present, mark) for mark in marks)


def public_keys(text: str, path: str) -> list[str]:
    """The lines of an authorized_keys file. A message never quotes one, as it may be a secret."""
    if "PRIVATE KEY" in text or text.startswith("PuTTY-User-Key-File"):
        raise BadInput(f"{path} is a private key. Name its public half, which ends in .pub.")
    keys = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if not _PUBLIC_KEY.fullmatch(line):
            raise BadInput(
                f"{path}, line {number}: this is not a public key in OpenSSH's form, which is one "
                "line that begins like `ssh-ed25519 AAAA`. `ssh-keygen -i` converts other forms."
            )
        keys.append(line)
    if not keys:
        raise BadInput(f"{path} holds no key.")
    return keys
