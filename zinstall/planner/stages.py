"""Each node's commands, as the review shows them. Capitals stand for what is not yet known."""

from collections.abc import Sequence

from zinstall.model.command import Command, command
from zinstall.model.disk import Disk
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.plan import Layout, Selection, Stage
from zinstall.model.transfer import rsync_command, shard_options
from zinstall.planner import commands
from zinstall.planner.source.mount_options import restrictions
from zinstall.planner.source.volumes import plan_volumes
from zinstall.planner.upkeep import upkeep_commands


def plan_stages(
    layout: Layout, selection: Selection, disks: Sequence[Disk], kernels: list[str]
) -> tuple[Stage, ...]:
    copy = [
        rsync_command(volume, commands.RULES_FILE, shard_options("linked"), ["PATHS"])
        for volume in plan_volumes(layout, selection)
    ]
    names = layout.packages.target + layout.packages.target_optional
    files = [f"{commands.PACKAGE_FOLDER}/{name}_VERSION.deb" for name in names]
    stops_services = layout.run.quiesce == "services" and not layout.rescue
    return _stages(
        {
            "prerequisites": [*_install(layout), command("modprobe", "zfs")],
            "partition": _partition(layout, disks),
            "pools": _create_pools(layout),
            "datasets": [commands.create_dataset(dataset) for dataset in layout.datasets],
            "copy": copy,
            "quiesce": [command("systemctl", "stop", "--", "WRITING_SERVICES")] * stops_services,
            "final-copy": copy,
            "verify": [commands.snapshot(pool, "copied") for pool in layout.pools],
            "boot": [
                *([commands.install_in_copy(layout, files)] if files else []),
                *_swap(layout, TARGET_ROOT),
                *upkeep_commands(layout),
                *(commands.build_initramfs(layout, kernel) for kernel in kernels),
                commands.update_grub(),
                *_loaders(layout, disks, TARGET_ROOT),
                *restrictions(layout, selection),
            ],
            "audit": [],
            "snapshot": [commands.snapshot(pool, "install") for pool in layout.pools],
            "export": [commands.export(pool) for pool in reversed(layout.pools)],
        }
    )


def attach_stages(layout: Layout, disk: Disk, kernels: list[str]) -> tuple[Stage, ...]:
    return _stages(
        {
            "prerequisites": _install(layout),
            "partition": _partition(layout, [disk]),
            "encrypt": _encrypt(layout),
            "swap": _swap(layout, None),
            "initramfs": [
                commands.build_initramfs(layout, kernel, None) for kernel in kernels if layout.luks
            ],
            "pools": [commands.join_pool(layout, pool) for pool in layout.pools],
            "resilver": [],
            "boot": [commands.update_grub(None), *_loaders(layout, [disk], None)],
        }
    )


def backup_stages(
    layout: Layout, erased: Disk | None, snapshots: list[Command], sends: list[Command]
) -> tuple[Stage, ...]:
    return _stages(
        {
            "prerequisites": _install(layout),
            "partition": _partition(layout, [erased]) if erased else [],
            "pools": _create_pools(layout) if erased else [],
            "check": [],
            "snapshot": snapshots,
            "replicate": sends,
            "verify": [],
            "prune": [],
            "export": [commands.export(pool) for pool in reversed(layout.pools)],
        }
    )


def _create_pools(layout: Layout) -> list[Command]:
    return [*_encrypt(layout), *(commands.create_pool(layout, pool) for pool in layout.pools)]


def _stages(by_node: dict[str, list[Command]]) -> tuple[Stage, ...]:
    return tuple(Stage(node=node, commands=tuple(listed)) for node, listed in by_node.items())


def _install(layout: Layout) -> list[Command]:
    return [commands.install_on_host(layout)] if layout.packages.host else []


def _partition(layout: Layout, disks: Sequence[Disk]) -> list[Command]:
    return [
        each
        for target, disk in zip(layout.new_disks, disks, strict=True)
        for each in (
            *commands.erase(disk),
            commands.create_partitions(target, disk.path),
            *commands.prepare_partitions(target),
        )
    ]


def _encrypt(layout: Layout) -> list[Command]:
    return [
        each
        for target in (layout.new_disks if layout.luks else ())
        for each in (commands.format_luks(layout, target), commands.open_luks(layout, target))
    ]


def _swap(layout: Layout, root: str | None) -> list[Command]:
    has_partition = layout.swap and layout.swap.kind == "partition"
    return commands.create_swap(layout, layout.disks, "/dev/mdN", root) if has_partition else []


def _loaders(layout: Layout, disks: Sequence[Disk], root: str | None) -> list[Command]:
    listed = []
    loader = f"/EFI/{layout.efi_name}/LOADER.efi"
    for target, disk in zip(layout.new_disks, disks, strict=True):
        folder = "/boot/efi" if root else "ITS_EFI_PARTITION"
        listed += commands.install_loaders(layout, disk.path, folder, root)
        if layout.firmware == "uefi":
            listed.append(commands.create_firmware_entry(layout, target, disk.path, loader, root))
    return listed
