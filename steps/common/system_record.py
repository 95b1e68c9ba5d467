"""The record that a system on ZFS has of itself."""

from zinstall.engine.formats import encode
from zinstall.engine.state import State, read_as
from zinstall.model.job import AttachJob, GrowJob, ReclaimJob
from zinstall.model.journal import Journal, Private
from zinstall.model.layout import Layout
from zinstall.model.nameless import nameless_leftovers
from zinstall.model.paths import STATE_FOLDER
from zinstall.model.recovery import pool_of
from zinstall.model.system_record import Known, SystemRecord
from zinstall.planner.boot.boot_modes import UNCOMMITTED
from zinstall.planner.environments.places import as_mounted
from zinstall.planner.source.leftovers import left_on_old_disks
from zinstall.system.host import Host
from zinstall.system.mounts import list_mounts
from zinstall.system.tree import Tree

RECORD = f"{STATE_FOLDER}/system.json"


def described_by(journal: Journal) -> SystemRecord:
    """The system as this run leaves it."""
    job, layout = journal.job, journal.layout
    replaced = job.attachment.replaces if isinstance(job, AttachJob) else None
    if isinstance(job, ReclaimJob) and not journal.finished:
        # The pools are on one set of partitions, then on both, and then on the other.
        has_moved = journal.has_done("boot")
        layout = layout if has_moved else job.layout_before
        replaced = (job.reclaiming.disk if has_moved else job.home) if job.moves else None
    elif isinstance(job, AttachJob) and journal.has_done("detach"):
        layout = job.layout_after
    elif isinstance(job, GrowJob) and not journal.finished:
        layout = job.layout_before
    return SystemRecord(
        layout=layout,
        origin=job.origin,
        pool_guids=journal.pool_guids,
        former_disks=(replaced,) if replaced else (),
        leftovers=left_on_old_disks(journal),
        sources=(journal.private or Private()).sources,
    )


def write_record(tree: Tree, record: SystemRecord) -> None:
    tree.write(RECORD, encode(record), 0o600)


def save_own_record(host: Host, record: SystemRecord) -> None:
    if State(host).keeps_names_in_memory:
        mounts = record.origin.copied_mounts
        record = record.but(leftovers=nameless_leftovers(record.leftovers, mounts))
    write_record(Tree(host.root), record)


def _is_running(host: Host, layout: Layout) -> bool:
    roots = (mount for mount in list_mounts(host) if mount.target == "/")
    return any(pool_of(root.source) == layout.root_pool.name for root in roots)


def has_own_record(host: Host) -> bool:
    stored = read_as(SystemRecord, host.path(RECORD))
    return stored is not None and _is_running(host, stored.layout)


def _as_it_runs(host: Host, record: SystemRecord) -> SystemRecord:
    sources = {mount.target: mount.source for mount in list_mounts(host)}
    return record.but(layout=as_mounted(record.layout, sources))


def known(host: Host, last: Journal | None) -> Known:
    """A run on the system's own pools is ahead of its record, which the first release lacks."""
    records = [described_by(last)] if last else []
    if not (last and _is_running(host, last.layout)):
        stored = read_as(SystemRecord, host.path(RECORD))
        records = [stored, *records] if stored else records
    return Known(
        system=_as_it_runs(host, records[0]) if records else None,
        leftovers=tuple(dict.fromkeys(each for record in records for each in record.leftovers)),
        awaits_commit=awaits_commit(Tree(host.root)),
    )


def keep_record(host: Host, journal: Journal | None) -> None:
    """Call when a run ends, and before another takes the place of its journal."""
    if journal and _is_running(host, journal.layout):
        save_own_record(host, _as_it_runs(host, described_by(journal)))


def awaits_commit(tree: Tree) -> bool:
    return any(map(tree.exists, UNCOMMITTED))
