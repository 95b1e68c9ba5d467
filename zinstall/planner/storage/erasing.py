"""What stands between any command and a disk that it would erase, and the consents that lift it."""

from collections.abc import Collection, Iterable, Iterator

from zinstall.model.answers import Target
from zinstall.model.disk import Disk
from zinstall.model.errors import Refused
from zinstall.model.finding import Finding, blocker, gravest_first
from zinstall.model.journal import Journal, Private, RunStatus
from zinstall.model.leftovers import Kind, Leftover
from zinstall.model.plan import Layout, Plan, TargetDisk
from zinstall.model.text import some_of
from zinstall.planner.source.leftovers import left_on_old_disks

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


def leftovers_on(disk: Disk | TargetDisk, last: RunStatus | None) -> list[Leftover]:
    record, uuids = left_on_old_disks(last.journal) if last else (), _uuids(disk)
    return [leftover for leftover in record if uuids.intersection(leftover.uuids)]


def leftover_lines(leftovers: Collection[Leftover]) -> Iterator[str]:
    for kind, words in _KINDS.items():
        alike = [leftover for leftover in leftovers if leftover.kind == kind]
        names = list(dict.fromkeys(name for leftover in alike for name in leftover.names))
        total = len(names) + sum(leftover.unlisted for leftover in alike)
        if alike:
            yield f"{words}: {some_of(names, _SHOWN_NAMES, total)}" if names else words


def is_the_way_back(disk: Disk | TargetDisk, last: RunStatus | None) -> bool:
    """Until the commit, every disk that the old system needs."""
    return last is not None and last.awaits_commit and holds_old_system(disk, last.journal)


def holds_old_system(disk: Disk | TargetDisk, journal: Journal) -> bool:
    layout, sources = journal.layout, (journal.private or Private()).sources
    needed = {layout.source_uuid, *layout.source_stack}.union(*sources.values())
    return not needed.isdisjoint(_uuids(disk))


def _old_disk_findings(
    layout: Layout, last: RunStatus | None, consents: Collection[str]
) -> Iterator[Finding]:
    is_later_backup = layout.replica_of and not layout.replica_of.is_first_backup
    for disk in () if is_later_backup else layout.new_disks:
        if is_the_way_back(disk, last):
            yield blocker(
                "uncommitted",
                f"{disk.device} holds the old system, and the new one is not committed.",
                "Run `zinstall commit` first, which checks it.",
            )
        if leftovers := leftovers_on(disk, last):
            listed = "; ".join(leftover_lines(leftovers))
            finding = blocker(UNCOPIED, f"Only {disk.device} has these: {listed}.", "")
            # Released scripts confirm such volumes, and nothing else, as another system.
            is_confirmed = OTHER_SYSTEM in consents and {x.kind for x in leftovers} == {"volume"}
            yield _judged(finding, layout, [UNCOPIED] if is_confirmed else consents)


def _judged(finding: Finding, layout: Layout, consents: Collection[str]) -> Finding:
    if finding.code not in _WAYS_PAST or finding.level != "blocker":
        return finding
    if finding.code in consents:
        return finding.but(level="warning", advice="You have agreed to go ahead.")
    advice, key = _WAYS_PAST[finding.code]
    way = (
        f"say so in the wizard, or with `{key} = true` under [target]"
        if layout.workflow == "convert"
        else f"add --{key.replace('_', '-')}"
    )
    return finding.but(advice=f"{advice}, {way}.")


def guarded(plan: Plan, last: RunStatus | None, consents: Collection[str]) -> Plan:
    """With what the last run knows of the disks, and without the blockers that were lifted."""
    if (layout := plan.layout) is None:
        return plan
    findings = [_judged(finding, layout, consents) for finding in plan.findings]
    return plan.but(
        findings=gravest_first([*findings, *_old_disk_findings(layout, last, consents)])
    )


def consents_used(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(sorted({f.code for f in findings if f.code in _WAYS_PAST}))


def refuse_unconsented(journal: Journal, last: RunStatus | None) -> None:
    """As a run begins, whatever its plan was made from."""
    for finding in _old_disk_findings(journal.layout, last, journal.consents):
        if finding.level == "blocker":
            raise Refused(str(finding))


def with_earlier_leftovers(journal: Journal, last: Journal | None) -> Journal:
    """A new journal replaces the last one, but the old disks are still there."""
    earlier = left_on_old_disks(last) if last else ()
    sources = last.private.sources if last and last.private else {}
    private = journal.private or Private()
    return journal.but(private=private.but(leftovers=earlier, sources=sources))


def with_other_disks_leftovers(journal: Journal, last: Journal | None) -> Journal:
    """As a run begins. A conversion makes the record of its own source anew."""
    journal = with_earlier_leftovers(journal, last)
    assert journal.private
    if journal.workflow != "convert":
        return journal
    own = {journal.layout.source_uuid, *journal.layout.source_stack}
    others = tuple(x for x in journal.private.leftovers or () if own.isdisjoint(x.uuids))
    return journal.but(private=journal.private.but(leftovers=others))
