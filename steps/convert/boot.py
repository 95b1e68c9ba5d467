from steps.boot import initramfs
from steps.boot.image_keys import KeyInImage
from steps.boot.images import image_of
from steps.boot.loaders import configure_grub, install_loaders, loaders_installed
from steps.boot.pool_files import enable_pool_units, write_mount_cache
from steps.common import swap
from steps.convert import signing
from steps.convert.boot_modes import install_boot_modes
from steps.convert.exclusions import restore_work_folders
from steps.convert.exposure import guarded_keys
from steps.convert.install_self import install_zinstall
from steps.convert.packages import install_in_copy
from steps.convert.restrictions import lift_restrictions, restrict
from steps.convert.run import Conversion
from steps.convert.tables import replace_old_storage
from steps.convert.upkeep import set_up_upkeep
from zinstall.engine.node import Node
from zinstall.model import zfs_commands
from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.model.paths import TARGET_ROOT
from zinstall.planner.boot import bootfiles
from zinstall.system import grub, zfs
from zinstall.system.chroot import chroot_mounts
from zinstall.system.kernels import installed_kernels


class Boot(Node[Conversion]):
    name = "boot"
    title = "Make it bootable"

    async def is_present(self, run: Conversion) -> bool:
        return loaders_installed(run, await run.target.disks())

    async def perform(self, run: Conversion) -> None:
        tree = run.target.tree
        signing_key = signing.kept_key(run)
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
                await run.execute(command("zgenhostid", "-f", root=TARGET_ROOT))
            await enable_pool_units(run.new_system, run.layout, run.journal.pool_guids)
            await set_up_upkeep(run)
            initramfs.configure(tree, run.layout)
            await _build_images(run)
            install_boot_modes(tree)
            tree.remove(grub.DROP_IN)  # one that came with the source is about other storage
            await configure_grub(run)
            await install_loaders(run)
        await install_zinstall(run)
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
    if run.journal.node(Boot.name).attempts > 1:
        await run.target.destroy_snapshots("install")
        datasets = run.layout.mounted_datasets.values()
        await run.execute(*(zfs_commands.roll_back(f"{dataset}@copied") for dataset in datasets))
        await lift_restrictions(run)
