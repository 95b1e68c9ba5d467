"""What stands between any command and a disk that it would erase, and the consents that lift it."""

from collections.abc import Collection, Iterable, Iterator

from zinstall.model.answers import Target
from zinstall.model.disk import Disk
from zinstall.model.errors import Refused
from zinstall.model.finding import Finding, blocker, gravest_first
from zinstall.model.job import Job
from zinstall.model.journal import Journal, Private
from zinstall.model.layout import TargetDisk
from zinstall.model.leftovers import Kind, Leftover
from zinstall.model.plan import Plan
from zinstall.model.system_record import Known
from zinstall.model.text import some_of

# The codes of blockers that the user can lift. The journal has them under these names.
FAILING, UNCOPIED, OTHER_SYSTEM = "disk-failing", "uncopied", "other-system"
_WAYS_PAST = {
    FAILING: ("Use another disk. To use this one all the same", "allow_failing"),
    UNCOPIED: ("Fetch what you need from it first. To erase it all the same", "erase_uncopied"),
    OTHER_SYSTEM: ("If that is to be erased too", "erase_other_systems"),
}
_KINDS: dict[Kind, str] = {
    "filesystem": "filesystems that were not copied",
    "volume": "volumes that were never copied",
    "subvolume": "btrfs subvolumes that were not mounted",
    "snapshot": "btrfs snapshots",
    "hidden": "files hidden under a mount",
    "excluded": "excluded paths",
    "lost": "files that could not be copied",
    "newer": "files that changed after they were copied",
    "unknown": "whatever was excluded or skipped, of which this journal has no record",
    "unseen": "any work done in the old system since the copy, as it is locked or does not mount",
}
_SHOWN_NAMES = 20


def consents_of(
    allow_failing: bool, erase_uncopied: bool, erase_other_systems: bool
) -> frozenset[str]:
    given = {FAILING: allow_failing, UNCOPIED: erase_uncopied, OTHER_SYSTEM: erase_other_systems}
    return frozenset(code for code, is_given in given.items() if is_given)


def answered(target: Target) -> frozenset[str]:
    return consents_of(target.allow_failing, target.erase_uncopied, target.erase_other_systems)


def is_failing(disk: Disk) -> bool:
    return disk.smart is not None and disk.smart.health == "failing"


def _uuids(disk: Disk | TargetDisk) -> set[str]:
    return {signature.partition(":")[2] for signature in disk.signatures} - {""}


def leftovers_on(disk: Disk | TargetDisk, known: Known) -> list[Leftover]:
    uuids = _uuids(disk)
    return [leftover for leftover in known.leftovers if uuids.intersection(leftover.uuids)]


def leftover_lines(leftovers: Collection[Leftover]) -> Iterator[str]:
    for kind, words in _KINDS.items():
        alike = [leftover for leftover in leftovers if leftover.kind == kind]
        names = list(dict.fromkeys(name for leftover in alike for name in leftover.names))
        total = len(names) + sum(leftover.unlisted for leftover in alike)
        if alike:
            yield f"{words}: {some_of(names, _SHOWN_NAMES, total)}" if names else words


def is_the_way_back(disk: Disk | TargetDisk, known: Known) -> bool:
    """Until the commit, every disk that the old system needs."""
    return known.awaits_commit and holds_old_system(disk, known)


def holds_old_system(disk: Disk | TargetDisk, known: Known) -> bool:
    return known.system is not None and not known.system.old_uuids.isdisjoint(_uuids(disk))


def uncommitted(device: str) -> Finding:
    return blocker(
        "uncommitted",
        f"{device} holds the old system, and the new one is not committed.",
        "Run `zinstall commit` first, which checks it.",
    )


def uncopied(device: str, leftovers: Collection[Leftover]) -> Finding:
    listed = "; ".join(leftover_lines(leftovers))
    return blocker(UNCOPIED, f"Only {device} has these: {listed}.", "")


def _old_disk_findings(job: Job, known: Known, consents: Collection[str]) -> Iterator[Finding]:
    for disk in job.erased_disks:
        if is_the_way_back(disk, known) or (job.workflow == "reclaim" and known.awaits_commit):
            yield uncommitted(disk.device)
        if leftovers := leftovers_on(disk, known):
            # Released scripts confirm such volumes, and nothing else, as another system.
            is_confirmed = OTHER_SYSTEM in consents and {x.kind for x in leftovers} == {"volume"}
            given = [UNCOPIED] if is_confirmed else consents
            yield judged(uncopied(disk.device, leftovers), given, job.workflow == "convert")


def judged(finding: Finding, consents: Collection[str], by_answers: bool = False) -> Finding:
    """Lifts a blocker that has its consent, or says how that is given."""
    if finding.code not in _WAYS_PAST or finding.level != "blocker":
        return finding
    if finding.code in consents:
        return finding.but(level="warning", advice="You have agreed to go ahead.")
    advice, key = _WAYS_PAST[finding.code]
    way = (
        f"say so in the wizard, or with `{key} = true` under [target]"
        if by_answers
        else f"add --{key.replace('_', '-')}"
    )
    return finding.but(advice=f"{advice}, {way}.")


def guarded(plan: Plan, known: Known, consents: Collection[str]) -> Plan:
    """With what is known of the disks, and without the blockers that were lifted."""
    if (job := plan.job) is None:
        return plan
    findings = [judged(finding, consents, job.workflow == "convert") for finding in plan.findings]
    return plan.but(findings=gravest_first([*findings, *_old_disk_findings(job, known, consents)]))


def consents_used(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(sorted({f.code for f in findings if f.code in _WAYS_PAST}))


def refuse_unconsented(journal: Journal, known: Known) -> None:
    """As a run begins, whatever its plan was made from."""
    for finding in _old_disk_findings(journal.job, known, journal.consents):
        if finding.level == "blocker":
            raise Refused(str(finding))


def with_other_disks_leftovers(journal: Journal, known: Known) -> Journal:
    """As a run begins. The old disks are still there, but a conversion looks at its source anew."""
    is_conversion = journal.workflow == "convert"
    own = journal.origin.root_uuids if is_conversion else set()
    others = tuple(each for each in known.leftovers if own.isdisjoint(each.uuids))
    sources = known.system.sources if known.system else {}
    private = journal.private or Private()
    return journal.but(private=private.but(leftovers=others, sources=sources))
