"""Pointing a system that comes from a backup at the disks and pools that it is on now."""

import contextlib
import re
from collections.abc import Mapping

from steps.boot import initramfs
from steps.boot.loaders import prepare_upgrades, write_grub_defaults
from steps.boot.pool_files import MOUNT_CACHES, enable_pool_units
from steps.common import swap
from steps.common.install_self import has_copy, install_zinstall, newer_release
from steps.common.system_record import RECORD, described_by, write_record
from zinstall.engine.state import read_as
from zinstall.model.environments import Start
from zinstall.model.errors import Unreadable
from zinstall.model.finding import Finding, warning
from zinstall.model.job import RestoreJob
from zinstall.model.journal import Journal
from zinstall.model.layout import Layout
from zinstall.model.leftovers import Leftover
from zinstall.model.origin import Origin
from zinstall.model.paths import BACKUP_FOLDER, STATE_FOLDER
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import some_of
from zinstall.planner.backup.takeover import Move, rewritten_tables, with_new_names
from zinstall.planner.boot import tables
from zinstall.planner.environments import places
from zinstall.planner.text.sheet import KEPT_SHEET, recovery_sheet
from zinstall.planner.upkeep import SANOID, ZED, mail_address
from zinstall.system import block, zfs
from zinstall.system.installation import Installation
from zinstall.system.tree import Tree
from zinstall.system.zfs import POOL_CACHE

_JOURNAL = f"{STATE_FOLDER}/journal.json"
_TIMERS = "/etc/systemd/system/timers.target.wants"
_OLD_ZINSTALL = warning(
    "old-zinstall",
    "The zinstall in this system may be too old to know its new pools.",
    "Upgrade it before you run `zinstall attach` or `zinstall backup` there.",
)


async def move_in(system: Installation, move: Move, record: SystemRecord) -> list[Finding]:
    """Call inside the chroot's mounts. Safe to repeat. The images and GRUB are still to build."""
    tree, layout = system.tree, move.layout
    paths = ("/etc/fstab", "/etc/crypttab", tables.ARRAYS)
    files = rewritten_tables({path: tree.read(path) for path in paths}, move)
    files[SANOID] = with_new_names(tree.read(SANOID), move)
    for path, text in files.items():
        if text != tree.read(path):
            tree.write(path, text)
    findings = _forget_old_pools(tree, move.names)
    await enable_pool_units(system, layout, record.pool_guids)
    swap.start_array_at_boot(tree, layout)
    await swap.create_swap(system.host, layout, system.root)
    initramfs.configure(tree, layout)
    if layout.has_environments:
        # The other states are set up for the original's pools.
        tree.write(places.START, places.start_text(Start(start=places.name_of(layout.environment))))
        tree.write(places.MENU, "")
    write_grub_defaults(tree, layout, record.origin)
    await prepare_upgrades(system, layout, await block.list_disks(system.host))
    # Its zinstall has to know the record and the guards that it gets now.
    is_due = has_copy(tree) and not await newer_release(system)
    if not (is_due and install_zinstall(tree, was_copied=False)) and not tree.exists(RECORD):
        findings.append(_OLD_ZINSTALL)
    write_record(tree, record)
    tree.write(KEPT_SHEET, recovery_sheet(record.layout, record.pool_guids))
    # Those runs were the original's. The snapshot caught the backup that made it under way.
    for journal in (_JOURNAL, f"{BACKUP_FOLDER}/journal.json"):
        tree.remove(journal)
    return findings


def _forget_old_pools(tree: Tree, names: dict[str, str]) -> list[Finding]:
    """Or else the old disk, if it ever came back, would be mounted over this one."""
    cached, findings = {pool.name for pool in zfs.cached_pools(zfs.pool_cache(tree))}, []
    if cached & names.keys():
        if others := sorted(cached - names.keys()):
            message = f"The pool cache is set aside, and with it {some_of(others)}."
            advice = "After the first boot, import that once with `zpool import`."
            findings.append(warning("data-pools", message, advice))
        tree.path(POOL_CACHE).replace(tree.entry(f"{POOL_CACHE}.before-repair"))
    renamed = {old: new for old, new in names.items() if old != new}
    for old in renamed:
        tree.remove(f"{MOUNT_CACHES}/{old}")
    for unit in tree.names(_TIMERS):
        if (timer := re.fullmatch(r"(zfs-[\w-]+@)(.+)\.timer", unit)) and timer[2] in renamed:
            path = f"{_TIMERS}/{timer[1]}{renamed[timer[2]]}.timer"
            tree.entry(f"{_TIMERS}/{unit}").replace(tree.entry(path))
    return findings


def with_own_settings(tree: Tree, job: RestoreJob) -> RestoreJob:
    """Those that a description on another machine leaves out."""
    found: list[SystemRecord | Journal | None] = []
    # The record comes first, since the journal may be that of a restore which lacked them too.
    with contextlib.suppress(Unreadable):
        found.append(read_as(SystemRecord, tree.path(RECORD)))
    with contextlib.suppress(Unreadable):
        found.append(read_as(Journal, tree.path(_JOURNAL)))
    for own in found:
        if own and own.origin.source_uuid == job.origin.source_uuid:
            origin = own.origin.but(rescue=None, has_handover_menu=False)
            return job.but(layout=job.layout.but(upkeep=own.layout.upkeep), origin=origin)
    # @install is older than both.
    upkeep = job.layout.upkeep.but(mail=job.layout.upkeep.mail or mail_address(tree.read(ZED)))
    return job.but(layout=job.layout.but(upkeep=upkeep))


def record_of(tree: Tree, layout: Layout, origin: Origin, guids: Mapping[str, str]) -> SystemRecord:
    """The original's old disks may still be there, with what only they hold."""
    earlier = None
    with contextlib.suppress(Unreadable):
        earlier = read_as(SystemRecord, tree.path(RECORD))
    with contextlib.suppress(Unreadable):
        last = read_as(Journal, tree.path(_JOURNAL))
        if last and last.origin.source_uuid == origin.source_uuid:
            earlier = described_by(last)
    unknown = Leftover(kind="unknown", names=(), uuids=tuple(sorted(origin.root_uuids)))
    return SystemRecord(
        layout=layout,
        origin=origin,
        pool_guids=dict(guids),
        leftovers=earlier.leftovers if earlier else (unknown,),
        sources=earlier.sources if earlier else {},
    )
