"""Whether the old system has written past a finished copy, asked before the machine turns to it."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from pydantic import SecretStr

from steps.convert.left_behind import LeftBehind, find_left_behind, with_left_behind
from zinstall.engine.state import State, read_as
from zinstall.model.errors import Refused, SourceLocked, Stale, Unreadable, UserError
from zinstall.model.finding import Finding, blocker, note
from zinstall.model.journal import SOURCE_PASSPHRASE, Journal, Private
from zinstall.model.machine import Machine
from zinstall.model.paths import STATE_FOLDER, is_within_any
from zinstall.model.text import some_of
from zinstall.planner.source.mounts import omitted_paths
from zinstall.planner.source.volumes import plan_volumes, source_views
from zinstall.probe.machine import probe_machine
from zinstall.probe.rescue.opening import open_system
from zinstall.system.installation import Installation
from zinstall.system.mounts import mounted


async def _look(
    system: Installation, journal: Journal, inventories: Path | None
) -> tuple[LeftBehind, list[str]]:
    """The result also names the copied filesystems that are not mounted, and so not looked at."""
    host, layout, private = system.host, journal.layout, journal.private or Private()
    machine = await probe_machine(host, with_smart=False, system=system)
    omitted = (*private.selection.omitted, *omitted_paths(machine, layout.copied_mounts))
    selection = private.selection.but(omitted=omitted)
    views = {place: view for place, view in source_views(layout).items() if machine.mount_at(place)}
    volumes = [
        volume.but(source=str(host.path(volume.source)))
        for volume in plan_volumes(layout, selection)
        if is_within_any(volume.source, views.values())
    ]
    async with contextlib.AsyncExitStack() as stack:
        for place, view in views.items():
            bound = mounted(
                host, system.outside(place), view, "--bind", "--make-private", "-o", "ro"
            )
            await stack.enter_async_context(bound)
        journal = journal.but(private=private.but(selection=selection))
        left = await find_left_behind(journal, volumes, inventories)
    return left, [place for place in layout.copied_mounts if place not in views]


async def check_before_trial(
    state: State, journal: Journal, passphrases: Sequence[SecretStr], even_if_stale: bool
) -> LeftBehind:
    """From where the run was made. The result is what the user thereby leaves behind."""
    host, layout = state.host, journal.layout
    if layout.rescue and journal.quiet_boot_id == host.boot_id:
        return LeftBehind()  # the old system has not been started since
    async with contextlib.AsyncExitStack() as stack:
        system = Installation(host)
        try:
            if layout.rescue:
                opened = open_system(host, *layout.source, passphrases)
                system = await stack.enter_async_context(opened)
        except (Refused, SourceLocked) as error:
            if isinstance(error, SourceLocked) and not even_if_stale:
                raise
            left, unseen, cause = LeftBehind(), list(layout.copied_mounts), str(error)
        else:
            left, unseen = await _look(system, journal, state.inventories)
            cause = "Mount what is not mounted."
    if left.paths and not even_if_stale:
        raise Stale(
            f"The old system has changed these since it was copied: {left.text()}. The new one "
            "would start without that. `zinstall sync` brings the copy up to date."
        )
    if unseen and not even_if_stale:
        raise Stale(
            f"{some_of(unseen)} may have changed since it was copied, and cannot be looked at. "
            f"{cause} `zinstall sync` brings the copy up to date."
        )
    return left


async def check_old_disk(
    state: State, machine: Machine, journal: Journal, passphrases: Sequence[SecretStr]
) -> tuple[LeftBehind, list[Finding]]:
    """From the new system, before the commit and before an erase. The old one may have run."""
    layout = journal.layout
    stacks = (journal.private or Private()).sources
    attached = {device.uuid for _, device in machine.devices()}
    old_devices = set(filter(None, (layout.source_uuid, *layout.source_stack)))
    if old_devices.isdisjoint(attached):
        return LeftBehind(), []
    root = f"/dev/disk/by-uuid/{layout.source_uuid}"
    subvolume = layout.rescue.subvolume if layout.rescue else ""
    try:
        # This machine is at work, so its other arrays and volumes are left alone.
        only = old_devices.union(*stacks.values())
        async with open_system(state.host, root, subvolume, passphrases, only) as old:
            own = _own_journal(old, state, journal)
            if layout.attachment and not own:
                return LeftBehind(), [_unseen("The conversion's journal is gone.")]
            inventories = old.tree.path(f"{STATE_FOLDER}/{state.inventories.name}")
            left, unseen = await _look(old, own or journal, inventories if own else None)
    except SourceLocked:
        message = "The old disk is locked, and may have changed since it was copied."
        advice = "Type its passphrase, or give --source-passphrase-file."
        return LeftBehind(), [blocker(SOURCE_PASSPHRASE, message, advice)]
    except UserError as error:
        return LeftBehind(), [_unseen(str(error))]
    unseen = [place for place in unseen if not stacks.get(place) or attached & {*stacks[place]}]
    findings = [_unseen(f"The old {some_of(unseen)} cannot be mounted.")] if unseen else []
    message = f"The old system has changed these since it was copied: {left.text()}."
    agreed = ((own or journal).private or Private()).left_behind
    if left.unlisted or set(left.paths).difference(agreed):
        findings.append(blocker("stale", message, "Boot it, and run `zinstall sync` there."))
    elif left.paths:
        findings.append(note("stale", message, "You agreed to leave them behind."))
    return left, findings


def with_old_disks_changes(journal: Journal, left: LeftBehind, found: list[Finding]) -> Journal:
    is_unseen = any(finding.code != "stale" for finding in found)
    private = (journal.private or Private()).but(is_old_system_unseen=is_unseen)
    return with_left_behind(journal.but(private=private), left) if journal.private else journal


def _own_journal(old: Installation, state: State, journal: Journal) -> Journal | None:
    """The old system's account of the conversion, which knows what was agreed since the export."""
    with contextlib.suppress(Unreadable):
        own = read_as(Journal, old.tree.path(f"{STATE_FOLDER}/{state.journal_path.name}"))
        if own and own.finished and own.pool_guids == journal.pool_guids:
            return own
    return None


def _unseen(cause: str) -> Finding:
    message = f"It is not known whether the old system has changed since it was copied. {cause}"
    return blocker("stale-unknown", message, "Mend that, or detach the old disk.")
