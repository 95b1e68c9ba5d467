from collections.abc import Iterable

from steps.boot import initramfs
from steps.boot.audit import loader_faults
from steps.boot.image_keys import KeyInImage
from steps.boot.images import image_of
from steps.boot.new_disks import bootable_commands, chain_of, make_bootable
from steps.boot.pool_files import enable_pool_units, enabling_commands, write_mount_cache
from steps.common import swap
from steps.common.install_self import install_zinstall
from steps.common.run import DiskNode
from steps.common.target import destroying_commands, disabling_commands
from steps.convert.boot_modes import install_boot_modes
from steps.convert.exclusions import restore_work_folders
from steps.convert.exposure import guarded_keys
from steps.convert.restrictions import lift_restrictions, restrict
from steps.convert.run import Conversion
from steps.convert.software import signing
from steps.convert.software.in_copy import PACKAGES_IN_COPY, install_in_copy
from steps.convert.switch.new_system import install_arrival
from steps.convert.tables import replace_old_storage
from steps.convert.upkeep import set_up_upkeep
from zinstall.model import zfs_commands
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.finding import note
from zinstall.model.job import Job
from zinstall.model.layout import Layout
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.boot import bootfiles
from zinstall.planner.source.mount_options import restrictions
from zinstall.planner.upkeep import upkeep_commands
from zinstall.system import grub, zfs
from zinstall.system.chroot import chroot_mounts
from zinstall.system.kernels import installed_kernels

_NEW_HOST_ID = command("zgenhostid", "-f", root=TARGET_ROOT)


class Boot(DiskNode[Conversion]):
    name = "boot"
    title = "Make it bootable"
    needs = ("verify",)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        if names := job.packages.target + job.packages.target_optional:
            files = (f"{PACKAGES_IN_COPY}/{name}_VERSION.deb" for name in names)
            yield commands.install_in_copy(files)
        yield from swap.creating_commands(job.layout, TARGET_ROOT)
        yield from swap.stopping_commands(job.layout, TARGET_ROOT)
        yield from enabling_commands(TARGET_ROOT)
        yield from upkeep_commands(job.layout)
        yield from initramfs.building_commands(job.layout, plan, TARGET_ROOT)
        yield from bootable_commands(job, plan, TARGET_ROOT)
        yield from restrictions(job, plan.selection)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        yield from disabling_commands(plan)
        yield from destroying_commands(job.layout, "install")
        yield from _rolling_back(job.layout)
        yield from restrictions(job, plan.selection, lifted=True)
        yield commands.build_zfs("KERNEL")
        yield _NEW_HOST_ID
        yield from initramfs.drafting_commands(job.layout, TARGET_ROOT)

    async def is_present(self, run: Conversion) -> bool:
        return not await loader_faults(await chain_of(run))

    async def perform(self, run: Conversion) -> None:
        if run.set_up:
            await restrict(run)
            return
        tree = run.target.tree
        signing_key = signing.kept_key(run)
        run.begin_set_up()
        await _start_from_the_copy(run)
        restore_work_folders(tree)
        signing.restore_key(run, signing_key)
        for pool in run.layout.pools:
            await write_mount_cache(run.new_system, pool.name, pool.name)
        async with chroot_mounts(run.host, TARGET_ROOT):
            await install_in_copy(run)
            signing.keep_key(run)
            # Only now, so that a package's own crypttab or mdadm.conf is the one that is edited.
            replace_old_storage(run)
            for path, text in bootfiles.memory_settings(run.layout).items():
                tree.write(path, text)
            swap.start_array_at_boot(tree, run.layout)
            await swap.create_swap(run.host, run.layout, TARGET_ROOT)
            await swap.stop_array(run.host, run.layout, TARGET_ROOT)
            if not zfs.stored_host_id(tree):
                await run.execute(_NEW_HOST_ID)
            await enable_pool_units(run.new_system, run.layout, run.journal.pool_guids)
            await set_up_upkeep(run)
            initramfs.configure(tree, run.layout)
            if run.origin.switches:
                install_arrival(tree, run.layout)
            await _build_images(run)
            install_boot_modes(tree, run.layout, run.machine)
            tree.remove(grub.DROP_IN)  # one that came with the source is about other storage
            await make_bootable(run)
        if not install_zinstall(tree, was_copied=not run.origin.rescue):
            message = "zinstall ran from a place that is not copied, so the new system lacks it."
            await run.remember([note("not-installed", message)])
        await restrict(run)


async def _build_images(run: Conversion) -> None:
    keys = await guarded_keys(run)
    for kernel in installed_kernels(run.target.tree):
        run.target.tree.remove(image_of(kernel.version))
        try:
            await initramfs.build(run, kernel, keys)
        except KeyInImage as error:
            advice = "Mend that on the old system, then run `zinstall sync`."
            raise Failure(f"{error} {advice}") from None


async def _start_from_the_copy(run: Conversion) -> None:
    await run.target.disable_loaders()
    # A prepared copy comes here only straight from a pass, which has undone the last set-up.
    if run.journal.node(Boot.name).attempts > 1 and not run.origin.switches:
        await run.target.destroy_snapshots("install")
        await run.execute(*_rolling_back(run.layout))
        await lift_restrictions(run)


def _rolling_back(layout: Layout) -> list[Command]:
    return [zfs_commands.roll_back(f"{name}@copied") for name in layout.mounted_datasets.values()]
