"""What the conversion's nodes share during one start of the worker."""

import asyncio
import contextlib
import os
import uuid
from collections.abc import Iterable

from steps.common.run import DiskRun
from steps.common.watch import REBOOT_ADVICE, lost_disks
from steps.convert import journal_copies
from steps.convert.essentials import essential_findings
from steps.convert.outlook import Outlook
from zinstall.engine.events import EventWriter
from zinstall.engine.node import Waiting
from zinstall.engine.state import State
from zinstall.model.answers import Source
from zinstall.model.errors import Damaged, Failure, Refused
from zinstall.model.event import Request
from zinstall.model.finding import warning
from zinstall.model.job import Job
from zinstall.model.journal import Choice, Journal, Private, Question
from zinstall.model.machine import Machine, Mount
from zinstall.model.nameless import with_names_again
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.progress import Progress
from zinstall.model.switch import SetUp
from zinstall.model.transfer import Volume
from zinstall.planner.checks.source import subvolume_findings
from zinstall.planner.kernel_packages import headers_of
from zinstall.planner.packages import for_present_kernels
from zinstall.planner.source.mounts import omitted_paths, plan_mounts, select
from zinstall.planner.source.volumes import plan_volumes, source_views
from zinstall.planner.storage.identity import can_run_here
from zinstall.probe.filesystems import probe_subvolumes
from zinstall.probe.initramfs import probe_boot_images
from zinstall.probe.rescue.opening import open_system
from zinstall.system.confined import remove_tree
from zinstall.system.installation import Installation
from zinstall.system.mounts import list_mounts, mounted
from zinstall.transfer.inventory import PassState, file_time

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


def require_source(machine: Machine, job: Job) -> None:
    if not can_run_here(machine, job):
        raise Refused(
            "That run was begun in a rescue shell. Start a rescue system to do that."
            if job.origin.rescue
            else "This is not the system that was being copied. Boot the old one to do that."
        )


class Conversion(DiskRun):
    def __init__(
        self, state: State, journal: Journal, request: Request, events: EventWriter
    ) -> None:
        super().__init__(state, journal, request, events)
        self.new_system = Installation(self.host, TARGET_ROOT)
        self.apt_lock: int | None = None
        self.scopes.callback(self.release_apt_lock)
        self.set_up: SetUp | None = None
        """Of a prepared copy, for as long as it fits the source."""
        self.set_ups_made = 0
        self.set_up_began = 0, PassState()
        self.is_attempt_open = False
        self.is_frozen = False
        """The machine is shutting down for a switch, and the source is read-only."""
        self._disk_lost = False
        self._bound: dict[str, Mount] = {}
        self.holder = uuid.uuid4().hex
        """The same while only the passes write to the target, which only this worker can see."""
        self.outlook = Outlook(self)

    async def open(self) -> None:
        self.require_passphrase()
        self.machine = await self.probe()
        require_source(self.machine, self.job)
        if self.job.origin.rescue:
            await self._open_source()
        else:
            self._require_usable_kernel()
        await self.inhibit_sleep()
        self.scopes.callback(asyncio.create_task(self.outlook.keep_current()).cancel)

    def report(self, progress: Progress) -> None:
        super().report(progress if self.is_frozen else self.outlook.added_to(progress))

    @property
    def only_prepares(self) -> bool:
        return self.origin.switches and not self.is_frozen

    def release_apt_lock(self) -> None:
        if self.apt_lock is not None:
            os.close(self.apt_lock)
            self.apt_lock = None

    async def look_again(self) -> None:
        """After a long wait, in which the running system may have been upgraded."""
        self.machine = await self.probe()
        self._require_usable_kernel()
        await self._check_new_mounts()

    def require_same_mounts(self) -> None:
        """The passes go on reading what was mounted when they first looked."""
        now = self.machine.but(mounts=tuple(list_mounts(self.host)))
        for place, then in self._bound.items():
            mount = now.mount_at(place)
            if not mount or (mount.number, mount.subtree) != (then.number, then.subtree):
                raise Failure(f"What is mounted on {place} has changed meanwhile. Switch again.")

    async def _open_source(self) -> None:
        self.source = await self.scopes.enter_async_context(
            open_system(self.host, *self.job.origin.source, self.request.source_passphrases)
        )
        self.machine = await self.probe()
        if self.journal.private is None:
            await self.update(job=journal_copies.within_consent(self.job, self.machine))

    def _require_usable_kernel(self) -> None:
        """One that came since the plan would fail the audit, after the loaders were taken off."""
        packages = for_present_kernels(self.job, self.machine)
        planned = {*packages.host, *packages.target}
        for kernel in self.machine.kernels[-1:]:
            if not kernel.has_zfs and not planned & {"zfs-dkms", headers_of(kernel.version)}:
                raise Refused(
                    f"The newest kernel, {kernel.version}, has no ZFS module. "
                    f"Install linux-headers-{kernel.version}, then try again."
                )

    async def close(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(super().close)
            await self.target.release()

    async def watch(self) -> str:
        disks = await lost_disks(self)
        self._disk_lost = True
        return f"The target disk ({disks}) was unplugged or stopped answering. {REBOOT_ADVICE}"

    async def mirror(self) -> None:
        # Each copy costs several flushes, for which a machine that serves nothing would wait.
        can_wait = self.is_frozen and not self.journal.is_switched
        if self._disk_lost or can_wait or not self.target.efi_open:
            return
        await journal_copies.renew_copies(self, self.journal)

    async def change_options(self, **changes: str) -> None:
        """For the rest of the run, however often a node is repeated."""
        origin = self.origin.but(run=self.origin.run.but(**changes))
        await self.update(job=self.job.but(origin=origin))

    async def exclude(self, paths: Iterable[str]) -> None:
        selection = self.private.selection
        exclude = tuple(dict.fromkeys((*selection.exclude, *paths)))
        await self.update(
            private=self.private.but(selection=selection.but(exclude=exclude)),
            has_exclusions=bool(exclude),
        )

    def forget_inventories(self) -> None:
        """Make the next pass compare the content of every file that it would otherwise trust."""
        remove_tree(self.state.inventories)

    def end_hold(self) -> None:
        """Before other nodes write to the target, so that a later pass looks at all of it."""
        self.holder = uuid.uuid4().hex

    def begin_set_up(self) -> None:
        self.end_hold()
        self.set_up_began = file_time(), PassState.now()

    async def mount_target(self) -> None:
        if not self.target.is_mounted:
            await self.target.import_pools(self.journal.pool_guids)
            await self.target.unlock(self.passphrase)
            await self.target.mount()
            await self._recover_names()
        if self.journal.private is None:
            try:
                if private := journal_copies.read_private(self.target):
                    await self.update(private=private)
            except Damaged as error:
                self.warn(f"{error} What is to be copied is worked out again.")

    async def _recover_names(self) -> None:
        """Those that a reboot took out of memory. Any update would overwrite the pool's copy."""
        if self.state.keeps_names_in_memory and self.journal.private:
            try:
                in_pool = journal_copies.read_private(self.target)
            except Damaged as error:
                self.warn(f"{error} Files that gave trouble are asked about again.")
                in_pool = None
            await self.update(private=with_names_again(self.private, in_pool or Private()))

    async def recover_selection(self) -> None:
        """With both private copies gone, work the selection out again, and ask for the rest."""
        if self.journal.private is not None:
            return
        if self.journal.has_exclusions and not self.take_answer(_EXCLUSIONS_LOST.key):
            raise Waiting(_EXCLUSIONS_LOST)
        if essential := await essential_findings(self.source, self.request.exclude):
            raise Waiting(
                _EXCLUSIONS_LOST.but(text=f"{essential[0].message} Name the paths again.")
            )
        defaults = plan_mounts(self.machine, Source())
        choices = {m.target: "keep" for m in defaults if m.treatment == "copy"}
        choices |= dict.fromkeys(self.job.origin.copied_mounts, "copy")
        selection = select(self.machine, Source(exclude=self.request.exclude, mounts=choices))
        await self.update(private=Private(selection=selection))

    async def volumes(self) -> list[Volume]:
        if not self._bound:
            bound = {}
            for place, view in source_views(self.job.origin).items():
                if (mount := self.machine.mount_at(place)) is None:
                    rescue = self.machine.rescue
                    cause = rescue.unmounted.get(place) if rescue else None
                    raise Refused(
                        f"{place} is to be copied, but {cause}."
                        if cause
                        else f"{place} is to be copied, but is not mounted. Mount it, then resume."
                    )
                outside, bound[place] = self.source.outside(place), mount
                await self.scopes.enter_async_context(
                    mounted(self.host, outside, view, "--bind", "--make-private", "-o", "ro")
                )
            self._bound = bound
            await self._check_new_mounts()
        if not self.is_frozen:
            await self._update_omitted()
        # An accepted folder is excused only for itself, so that its files are still copied.
        root = self.source.tree.root
        accepted = tuple(p for p in self.private.accepted if not os.path.isdir(f"{root}{p}"))
        spared = (*accepted, *(self.set_up.kept if self.set_up else ()))
        return [
            volume.but(
                source=str(self.host.path(volume.source)), target=str(self.host.path(volume.target))
            )
            for volume in plan_volumes(self.job, self.private.selection, spared)
        ]

    async def _update_omitted(self) -> None:
        """Snapshots and initramfs images come and go while the system runs."""
        machine = self.machine.but(
            subvolumes=await probe_subvolumes(self.source),
            boot_images=probe_boot_images(self.source.tree),
        )
        omitted, private = omitted_paths(machine, self.job.origin.copied_mounts), self.private
        if self.journal.private and omitted != private.selection.omitted:
            await self.update(private=private.but(selection=private.selection.but(omitted=omitted)))
        findings = subvolume_findings(machine, self.job.origin.copied_mounts)
        await self.remember(finding for finding in findings if finding not in private.findings)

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
