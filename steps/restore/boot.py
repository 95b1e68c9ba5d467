import contextlib
from collections.abc import Iterable
from dataclasses import replace

from steps.backup.records import REPLICAS, change_list, read_replicas
from steps.boot import initramfs
from steps.boot.audit import audit
from steps.boot.image_keys import hidden_keys
from steps.boot.kernels import started_kernel
from steps.boot.new_disks import bootable_commands, chain_of, make_bootable
from steps.boot.pool_files import enabling_commands, write_mount_cache
from steps.common import swap
from steps.common.moving_in import move_in, record_of, with_own_settings
from steps.common.run import DiskNode
from steps.restore.run import Restoration
from zinstall.model.command import Command
from zinstall.model.errors import Failure, Unreadable
from zinstall.model.finding import note
from zinstall.model.job import RestoreJob
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.plan import Plan
from zinstall.planner.backup.replication import moment_of, snapshot_prefix
from zinstall.planner.backup.restore import NO_MIRRORED_SWAP
from zinstall.planner.backup.takeover import Move
from zinstall.planner.boot.boot_modes import HELD
from zinstall.planner.boot.tables import swap_source
from zinstall.system.chroot import chroot_mounts
from zinstall.system.kernels import installed_kernels
from zinstall.system.tree import Tree


class Boot(DiskNode[Restoration]):
    name = "boot"
    title = "Make it bootable"
    needs = ("datasets",)

    def commands(self, job: RestoreJob, plan: Plan) -> Iterable[Command]:
        yield from enabling_commands(TARGET_ROOT)
        yield from swap.creating_commands(job.layout, TARGET_ROOT)
        yield from swap.stopping_commands(job.layout, TARGET_ROOT)
        yield from initramfs.building_commands(job.layout, plan, TARGET_ROOT)
        yield from bootable_commands(job, plan, TARGET_ROOT, job.restoring.boots_here)

    def commands_if_needed(self, job: RestoreJob, plan: Plan) -> Iterable[Command]:
        return initramfs.drafting_commands(job.layout, TARGET_ROOT)

    async def perform(self, run: Restoration) -> None:
        system, tree, restoring = run.new_system, run.target.tree, run.job.restoring
        if restoring.source.far:
            await run.update(job=with_own_settings(tree, run.job))
        # The plan knows the packages of the latest backup only.
        if swap_source(run.layout) and run.layout.disks[1:] and not tree.exists("/sbin/mdadm"):
            await run.update(job=run.job.but(layout=run.layout.but(swap=None)))
            await run.remember([NO_MIRRORED_SWAP])
        layout = run.layout
        for pool in layout.pools:
            await write_mount_cache(system, pool.name, pool.name)
        _note_last_backup(tree, restoring.snapshot)
        tree.remove(HELD)
        record = record_of(tree, layout, run.origin, run.journal.pool_guids)
        async with chroot_mounts(run.host, TARGET_ROOT):
            move = Move(restoring.pools, restoring.swap, layout)
            await run.remember(await move_in(system, move, record))
            await swap.stop_array(run.host, layout, TARGET_ROOT)
            keys = await hidden_keys(system, layout.initramfs)
            for kernel in (kernel for kernel in installed_kernels(tree) if kernel.has_zfs):
                await initramfs.build(run, kernel, keys)
            await make_bootable(run, restoring.boots_here)


def _note_last_backup(tree: Tree, snapshot: str) -> None:
    """The list in a backup is from before that backup was finished."""
    with contextlib.suppress(Unreadable):
        if replicas := read_replicas(path := tree.path(REPLICAS)):
            noted = (
                each.but(
                    last_backup=moment_of(snapshot), holds=each.original.taken_along, trouble=""
                )
                if snapshot.startswith(snapshot_prefix(each.job.tag))
                else each
                for each in replicas
            )
            change_list(path, disks=tuple(noted))


class Audit(DiskNode[Restoration]):
    name = "audit"
    title = "Audit the boot chain"
    needs = ("boot",)

    async def perform(self, run: Restoration) -> None:
        # The plan has warned of Secure Boot, and the disks may be for another machine.
        chain = replace(await chain_of(run), needs_shim=False, checks_modules=False)
        async with chroot_mounts(run.host, TARGET_ROOT):
            faults = await audit(chain)
        started = [kernel.version for kernel in started_kernel(chain)]
        if grave := [fault.message for fault in faults if fault.kernel in ("", *started)]:
            advice = "Its files are all there, and `zinstall recover repair` may mend it."
            raise Failure("\n".join(["The restored system would not boot.", *grave, advice]))
        await run.remember([note("audited", "Boot loader, kernel and initramfs passed the audit.")])
