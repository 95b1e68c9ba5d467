"""Choosing ashift. Too large wastes a little room; too small slows the pool for its whole life."""

from typing import NamedTuple

from zinstall.model.smart import Ashift, Confidence, SmartReport

_FLOOR = 4096
# Larger claims are stripe or erase block sizes, which would waste much of the pool.
_PLAUSIBLE = (512, 1024, 2048, 4096, 8192, 16384)


class _Claim(NamedTuple):
    source: str
    kind: str
    size: int


def detect_ashift(
    smart: SmartReport | None,
    kernel_logical: int | None = None,
    kernel_physical: int | None = None,
    usb: bool = False,
) -> Ashift:
    """Follow the largest plausible sector size that any source gives, but at least 4096 bytes."""
    report = smart or SmartReport()
    from_smartctl = _claims("smartctl", report.logical_sector, report.physical_sector)
    from_kernel = _claims("the kernel", kernel_logical, kernel_physical)
    claims = from_smartctl + from_kernel
    # Of equal sizes a physical one says more, and smartctl is nearer to the disk.
    best = max(
        (claim for claim in claims if claim.size in _PLAUSIBLE),
        key=lambda claim: (claim.size, claim.kind == "physical"),
        default=None,
    )
    value = max(best.size if best else 0, _FLOOR).bit_length() - 1
    mismatch = len({claim.size for claim in claims if claim.kind == "logical"}) > 1
    # Only when smartctl speaks the disk's own protocol has it seen past a USB bridge.
    hidden = usb and not (from_smartctl and report.protocol in ("ATA", "NVMe"))
    confidence, origin = _origin(best, value, bool(claims), report.protocol == "NVMe")
    doubts = _doubts(claims, mismatch, hidden)
    evidence = []
    if smart is not None:
        evidence.append(_evidence("smartctl", from_smartctl))
    if from_kernel:
        evidence.append(_evidence("kernel", from_kernel))
    if hidden:
        evidence.append("USB: the bridge may hide the disk's own sector size")
    return Ashift(
        value=value,
        confidence=confidence,
        reason=" ".join(_sentence(part) for part in (origin, "; ".join(doubts)) if part),
        evidence=tuple(evidence),
        sector_mismatch=mismatch,
    )


def _claims(source: str, logical: int | None, physical: int | None) -> list[_Claim]:
    sizes = (("logical", logical), ("physical", physical))
    return [_Claim(source, kind, size) for kind, size in sizes if size and size > 0]


def _origin(best: _Claim | None, value: int, any_claim: bool, nvme: bool) -> tuple[Confidence, str]:
    if best is None:
        missing = "a plausible sector size" if any_claim else "a sector size"
        return "assumed", f"no source gave {missing}, so ashift 12 is assumed; it suits most disks"
    said = f"{best.source} reports {best.size}-byte {best.kind} sectors"
    if best.size >= _FLOOR:
        return "reported", f"{said}, which ashift {value} matches"
    if nvme:
        why = "NVMe disks do not tell their physical size, and flash pages are 4096 bytes or more"
    elif best.kind == "logical":
        why = "the physical size is not known, and is 4096 bytes on most disks"
    else:
        why = "many disks that say so use 4096 bytes inside, as a later replacement will"
    return "inferred", f"{said}, but ashift 12 is safer: {why}"


def _doubts(claims: list[_Claim], mismatch: bool, hidden: bool) -> list[str]:
    doubts = []
    if implausible := [claim for claim in claims if claim.size not in _PLAUSIBLE]:
        claim = max(implausible, key=lambda claim: claim.size)
        why = "is not a power of two" if claim.size.bit_count() > 1 else "is implausible"
        doubts.append(
            f"{claim.source}'s {claim.kind} size of {_size_text(claim.size)} {why} "
            "and was not followed"
        )
    if mismatch:
        doubts.append(
            "smartctl and the kernel disagree on the logical size, so the partition table "
            "may not be found if the disk is attached another way"
        )
    if hidden:
        doubts.append("a USB bridge can hide the disk's real sector size")
    return doubts


def _evidence(source: str, claims: list[_Claim]) -> str:
    sizes = ", ".join(f"{_size_text(claim.size)} {claim.kind}" for claim in claims)
    return f"{source}: {sizes or 'no sector size'}"


def _size_text(size: int) -> str:
    if size > 2**32:
        return "over 4 GiB"
    return f"{size // 1024} KiB" if size > _PLAUSIBLE[-1] and size % 1024 == 0 else f"{size} B"


def _sentence(words: str) -> str:
    return f"{words}." if words.startswith("smartctl") else f"{words[0].upper()}{words[1:]}."
