"""What the conversion's nodes share during one start of the worker."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Iterable

from steps.convert import journal_copies
from steps.convert.target import Target
from zinstall.engine.events import EventWriter
from zinstall.engine.node import PassphraseNeeded, Run, Waiting
from zinstall.engine.state import State
from zinstall.model.answers import Source
from zinstall.model.command import Command, command
from zinstall.model.errors import Refused
from zinstall.model.event import Event, Request
from zinstall.model.finding import Finding, warning
from zinstall.model.journal import Choice, Journal, Private, Question
from zinstall.model.machine import Machine
from zinstall.model.plan import Layout
from zinstall.model.transfer import Volume
from zinstall.planner.mounts import plan_mounts, select
from zinstall.planner.plan import root_uuid
from zinstall.planner.volumes import plan_volumes, source_views
from zinstall.probe.machine import probe_machine
from zinstall.system import zfs
from zinstall.system.host import Host
from zinstall.system.mounts import mounted
from zinstall.system.threads import in_thread

WATCH_SECONDS = 2
MIRROR_SECONDS = 20
# udev takes a partition's link away for a moment whenever it reads the table again.
ABSENT_SECONDS = 15
REBOOT_ADVICE = (
    "ZFS cannot let go of it until a reboot. The old system and everything copied so far are "
    "safe. Attach the disk firmly, reboot, and `zinstall resume` goes on. "
    "If the reboot hangs on the "
    "missing disk, give it a few minutes, then switch the machine off."
)
_EXCLUSIONS_LOST = Question(
    key="exclusions-lost",
    text=(
        "The list of excluded paths was lost with the state folder. "
        "Name them again, or go on without."
    ),
    choices=(
        Choice(key="exclude", text="Exclude the paths that I name"),
        Choice(key="continue", text="Copy everything"),
    ),
)


def require_live_pools(host: Host, journal: Journal) -> None:
    """To be asked before any ZFS command, since those would hang."""
    if suspended := set(zfs.suspended_pools(host)) & journal.pool_guids.keys():
        raise Refused(f"The disk of the pool {min(suspended)} stopped answering. {REBOOT_ADVICE}")


def require_source(machine: Machine, layout: Layout) -> None:
    if root_uuid(machine) != layout.source_uuid:
        raise Refused("This is not the system that was being copied. Boot the old one to do that.")


class Conversion(Run):
    machine: Machine
    """As it was when this start of the worker began."""

    def __init__(
        self, state: State, journal: Journal, request: Request, events: EventWriter
    ) -> None:
        super().__init__(state, journal, request, events)
        self.layout: Layout = journal.layout
        self.target = Target(self.host, self.layout)
        self.scopes = contextlib.AsyncExitStack()
        self.holds_apt_lock = False
        self._views_bound = self._disk_lost = False

    @property
    def private(self) -> Private:
        return self.journal.private or Private()

    @property
    def passphrase(self) -> bytes:
        secret = self.request.passphrase
        return f"{secret.get_secret_value()}\n".encode() if secret else b""

    async def open(self) -> None:
        if self.layout.encrypted and not self.request.passphrase:
            raise PassphraseNeeded("The pool is encrypted, so its passphrase is needed.")
        self.machine = await probe_machine(self.host, with_smart=False)
        require_source(self.machine, self.layout)
        self._require_usable_kernel()
        if self.machine.session.on_battery:
            self.warn("The machine is running on its battery. Plug it in.")
        await self._inhibit_sleep()

    def _require_usable_kernel(self) -> None:
        """One that came since the plan would fail the audit, after the loaders were taken off."""
        planned = {*self.layout.packages.host, *self.layout.packages.target}
        for kernel in self.machine.kernels[-1:]:
            if not kernel.has_zfs and not planned & {"zfs-dkms", f"linux-headers-{kernel.version}"}:
                raise Refused(
                    f"The newest kernel, {kernel.version}, has no ZFS module. "
                    f"Install linux-headers-{kernel.version}, then try again."
                )

    async def _inhibit_sleep(self) -> None:
        inhibit = command(
            *("systemd-inhibit", "--what=sleep:handle-lid-switch", "--who=zinstall"),
            *("--why=Moving this system to ZFS", "sleep", "infinity"),
        )
        holder = asyncio.create_task(self.host.runner.run(inhibit, ok=None))
        await asyncio.sleep(0)

        async def end() -> None:
            holder.cancel()
            await asyncio.wait([holder])

        self.scopes.push_async_callback(end)

    async def close(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self.scopes.aclose)
            stack.push_async_callback(self.target.close_efi)
            await self.target.release()

    async def abandon(self) -> None:
        await self.scopes.aclose()

    async def watch(self) -> str:
        """Commands on a suspended pool hang for good, so something else has to notice."""
        last_seen = time.monotonic()
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            in_use = self.target.efi_open
            if not in_use or self.host.path(self.target.plan.partition("rpool").path).exists():
                last_seen = time.monotonic()
            suspended = in_use and {p.name for p in self.layout.pools} & set(
                zfs.suspended_pools(self.host)
            )
            if suspended or time.monotonic() - last_seen > ABSENT_SECONDS:
                self._disk_lost = True
                return (
                    f"The target disk ({self.target.plan.description}) was unplugged or stopped "
                    f"answering. {REBOOT_ADVICE}"
                )

    async def mirror(self) -> None:
        if self._disk_lost or not self.target.efi_open:
            return
        try:
            async with asyncio.timeout(MIRROR_SECONDS):
                await in_thread(
                    lambda _: journal_copies.write_copies(self.host, self.target, self.journal)
                )
        except OSError as error:
            self.warn(
                f"The journal's copy on the target is behind: {error.strerror or 'no answer'}."
            )

    async def execute(self, *commands: Command) -> None:
        for each in commands:
            await self.host.runner.run(
                each, stdin=self.passphrase if each.wants_passphrase else b""
            )

    def warn(self, text: str) -> None:
        self.events.emit(Event(kind="warning", text=text))

    async def remember(self, findings: Iterable[Finding], replacing: tuple[str, ...] = ()) -> None:
        """Log findings, and keep them for the final report in place of earlier ones like them."""
        fresh = tuple(findings)
        for finding in fresh:
            (self.note if finding.level == "note" else self.warn)(str(finding))
        codes = {*replacing, *(finding.code for finding in fresh)}
        kept = tuple(finding for finding in self.private.findings if finding.code not in codes)
        if self.journal.private and kept + fresh != self.private.findings:
            await self.update(private=self.private.but(findings=kept + fresh))

    async def exclude(self, paths: Iterable[str]) -> None:
        selection = self.private.selection
        exclude = tuple(dict.fromkeys((*selection.exclude, *paths)))
        await self.update(
            private=self.private.but(selection=selection.but(exclude=exclude)),
            has_exclusions=bool(exclude),
        )

    def forget_inventories(self) -> None:
        """Make the next pass compare the content of every file that it would otherwise trust."""
        shutil.rmtree(self.state.inventories, ignore_errors=True)

    async def mount_target(self) -> None:
        if not self.target.is_mounted:
            await self.target.import_pools(self.journal.pool_guids)
            await self.target.unlock(self.passphrase)
            await self.target.mount()
        if self.journal.private is None and (private := journal_copies.read_private(self.target)):
            await self.update(private=private)

    async def recover_selection(self) -> None:
        """With both private copies gone, work the selection out again, and ask for the rest."""
        if self.journal.private is not None:
            return
        if self.journal.has_exclusions and not self.take_answer(_EXCLUSIONS_LOST.key):
            raise Waiting(_EXCLUSIONS_LOST)
        defaults = plan_mounts(self.machine, Source())
        choices = {m.target: "keep" for m in defaults if m.treatment == "copy"}
        choices |= dict.fromkeys(self.layout.copied_mounts, "copy")
        selection = select(self.machine, Source(exclude=self.request.exclude, mounts=choices))
        await self.update(private=Private(selection=selection))

    async def volumes(self) -> list[Volume]:
        if not self._views_bound:
            for place, view in source_views(self.layout).items():
                if self.machine.mount_at(place) is None:
                    raise Refused(
                        f"{place} is to be copied, but is not mounted. Mount it, then resume."
                    )
                await self.scopes.enter_async_context(
                    mounted(self.host, place, view, "--bind", "--make-private", "-o", "ro")
                )
            self._views_bound = True
            await self._check_new_mounts()
        # An accepted folder is excused only for itself, so that its files are still copied.
        accepted = tuple(p for p in self.private.accepted if not os.path.isdir(self.host.path(p)))
        return [
            volume.but(
                source=str(self.host.path(volume.source)), target=str(self.host.path(volume.target))
            )
            for volume in plan_volumes(self.layout, self.private.selection, accepted)
        ]

    async def _check_new_mounts(self) -> None:
        known = {mount.target for mount in self.private.selection.mounts}
        mounts = plan_mounts(self.machine, Source())
        new = [
            m.target
            for m in mounts
            if m.target not in known and not m.virtual and not m.target.startswith("/run/")
        ]
        if new and known:
            advice = "They are not copied; lines for them in /etc/fstab are kept."
            await self.remember(
                [
                    warning(
                        "new-mounts", f"Mounted since the plan was made: {', '.join(new)}.", advice
                    )
                ]
            )
