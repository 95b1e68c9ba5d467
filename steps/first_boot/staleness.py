"""Whether the old system has written past a finished copy, asked before the machine turns to it."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from pydantic import SecretStr

from steps.common.system_record import described_by, save_own_record
from steps.convert.left_behind import LeftBehind, find_left_behind, with_left_behind
from zinstall.engine.state import State, read_as
from zinstall.model.errors import Refused, SourceLocked, Stale, Unreadable, UserError
from zinstall.model.finding import Finding, blocker, note
from zinstall.model.journal import SOURCE_PASSPHRASE, Journal, Private
from zinstall.model.machine import Machine
from zinstall.model.paths import STATE_FOLDER, is_within_any
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import some_of
from zinstall.planner.source.leftovers import grouped, old_stacks, source_stacks, unseen_system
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
    host, origin, private = system.host, journal.origin, journal.private or Private()
    machine = await probe_machine(host, quick=True, system=system)
    omitted = (*private.selection.omitted, *omitted_paths(machine, origin.copied_mounts))
    selection = private.selection.but(omitted=omitted)
    views = {place: view for place, view in source_views(origin).items() if machine.mount_at(place)}
    volumes = [
        volume.but(source=str(host.path(volume.source)))
        for volume in plan_volumes(journal.job, selection)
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
    return left, [place for place in origin.copied_mounts if place not in views]


async def check_before_trial(
    state: State, journal: Journal, passphrases: Sequence[SecretStr], even_if_stale: bool
) -> LeftBehind:
    """From where the run was made. The result is what the user thereby leaves behind."""
    host, origin = state.host, journal.origin
    if origin.rescue and journal.quiet_boot_id == host.boot_id:
        return LeftBehind()  # the old system has not been started since
    async with contextlib.AsyncExitStack() as stack:
        system = Installation(host)
        try:
            if origin.rescue:
                opened = open_system(host, *origin.source, passphrases)
                system = await stack.enter_async_context(opened)
        except (Refused, SourceLocked) as error:
            if isinstance(error, SourceLocked) and not even_if_stale:
                raise
            left, unseen, cause = LeftBehind(), list(origin.copied_mounts), str(error)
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


class OldSystem:
    """As the new one sees it, before the commit and before an erase. It may have run again."""

    def __init__(self, state: State, system: SystemRecord, last: Journal | None) -> None:
        self._state, self._system = state, system
        self._journal = last if last and last.pool_guids == system.pool_guids else None
        self._sources = system.sources
        """The first release did not record them, so a check finds them."""

    async def check(
        self, machine: Machine, passphrases: Sequence[SecretStr]
    ) -> tuple[LeftBehind, list[Finding]]:
        state, origin, stacks = self._state, self._system.origin, self._system.sources
        attached = {device.uuid for _, device in machine.devices()}
        if origin.root_uuids.isdisjoint(attached):
            return LeftBehind(), []
        root = f"/dev/disk/by-uuid/{origin.source_uuid}"
        subvolume = origin.rescue.subvolume if origin.rescue else ""
        try:
            # This machine is at work, so its other arrays and volumes are left alone.
            only = self._system.old_uuids
            async with open_system(state.host, root, subvolume, passphrases, only) as old:
                own = self._journal_in(old)
                journal = own or self._journal
                if journal is None or journal.workflow != "convert":
                    return LeftBehind(), [_unseen("The conversion's journal is gone.")]
                inventories = old.tree.path(f"{STATE_FOLDER}/{state.inventories.name}")
                left, unseen = await _look(old, journal, inventories if own else None)
                if not stacks:
                    found = source_stacks(await probe_machine(state.host, True, old), origin)
                    self._sources = {place: uuids for place, uuids in found.items() if uuids}
        except SourceLocked:
            message = "The old disk is locked, and may have changed since it was copied."
            advice = "Type its passphrase, or give --source-passphrase-file."
            return LeftBehind(), [blocker(SOURCE_PASSPHRASE, message, advice)]
        except UserError as error:
            return LeftBehind(), [_unseen(str(error))]
        unseen = [place for place in unseen if not stacks.get(place) or attached & {*stacks[place]}]
        findings = [_unseen(f"The old {some_of(unseen)} cannot be mounted.")] if unseen else []
        message = f"The old system has changed these since it was copied: {left.text()}."
        if left.unlisted or set(left.paths).difference((journal.private or Private()).left_behind):
            findings.append(blocker("stale", message, "Boot it, and run `zinstall sync` there."))
        elif left.paths:
            findings.append(note("stale", message, "You agreed to leave them behind."))
        return left, findings

    def _journal_in(self, old: Installation) -> Journal | None:
        """Its own account of the conversion, which knows what was agreed since the export."""
        with contextlib.suppress(Unreadable):
            name = self._state.journal_path.name
            own = read_as(Journal, old.tree.path(f"{STATE_FOLDER}/{name}"))
            if own and own.finished and own.pool_guids == self._system.pool_guids:
                return own
        return None

    def note(self, left: LeftBehind, is_unseen: bool, consent: str | None = None) -> None:
        """Puts what a check found on record, for every later erase."""
        system, journal = self._system.but(sources=self._sources), self._journal
        if journal:
            if private := journal.private:
                private = private.but(is_old_system_unseen=is_unseen, sources=self._sources)
                journal = journal.but(private=private)
            journal = with_left_behind(journal, left)
            self._state.save(journal.with_consent(consent) if consent else journal)
            system = described_by(journal)
        else:
            stacks = old_stacks(system.origin, system.sources)
            kept = (each for each in system.leftovers if each.kind != "unseen")
            newer = grouped("newer", left.paths, stacks, left.unlisted)
            found = (*kept, *newer, *[unseen_system(stacks)] * is_unseen)
            system = system.but(leftovers=tuple(dict.fromkeys(found)))
        save_own_record(self._state.host, system)


def _unseen(cause: str) -> Finding:
    message = f"It is not known whether the old system has changed since it was copied. {cause}"
    return blocker("stale-unknown", message, "Mend that, or detach the old disk.")
