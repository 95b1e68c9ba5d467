"""Under a BIOS: other images of the old system's GRUB, for when its own would not do."""

import shlex
from collections.abc import Iterable
from functools import partial

from steps.room.table import write_sectors
from zinstall.model.command import Command, command
from zinstall.model.disk import Disk
from zinstall.model.errors import Refused
from zinstall.model.paths import GRUB_FOLDER, RUNTIME_FOLDER
from zinstall.system import boot_code, sectors
from zinstall.system.host import Host

_PACKAGED = "/usr/lib/grub/i386-pc"
_IMAGE, _EARLY = f"{RUNTIME_FOLDER}/core.img", f"{RUNTIME_FOLDER}/core.cfg"
_ALWAYS = ("biosdisk", "part_gpt", "part_msdos", "search_fs_uuid")
_FOR_A_MENU = ("normal", "configfile", "linux", "boot", "loadenv", "search", "test", "fat")


def check(host: Host, disk: Disk, is_replaced: bool) -> None:
    with sectors.opened(host.path(disk.path), 512) as device:
        boot_code.require_grub(device)
    installed, packaged = (
        host.read(f"{folder}/normal.mod") for folder in (f"{GRUB_FOLDER}/i386-pc", _PACKAGED)
    )
    if is_replaced and installed != packaged:
        raise Refused(
            f"The GRUB on {disk.path} is not the one that is installed as a package. Run "
            f"`grub-install {disk.path}`, then resume."
        )


async def _probed(host: Host, target: str) -> list[str]:
    return (await host.query("grub-probe", f"--target={target}", GRUB_FOLDER)).split()


async def finding_its_folder(host: Host) -> str:
    """GRUB's commands, by the UUID, which outlasts a change of the partition table."""
    (uuid,) = await _probed(host, "fs_uuid")
    folder = (await host.query("grub-mkrelpath", GRUB_FOLDER)).strip()
    return _finding(uuid, folder)


def _finding(uuid: str, folder: str) -> str:
    return f"search.fs_uuid {uuid} root\nset prefix=($root){shlex.quote(folder)}\n"


def _making(modules: Iterable[str]) -> Command:
    return command(
        *("grub-mkimage", "--format=i386-pc", f"--directory={_PACKAGED}", "--prefix="),
        *(f"--config={_EARLY}", f"--output={_IMAGE}", *modules),
    )


async def _turn_to(host: Host, disk: Disk, early: str, modules: Iterable[str] = ()) -> None:
    own = [*await _probed(host, "fs"), *await _probed(host, "abstraction")]
    host.path(_EARLY).write_text(early)
    await host.runner.run(_making((*_ALWAYS, *own, *modules)))
    write_sectors(host, disk, partial(boot_code.turning_to, image=host.path(_IMAGE).read_bytes()))


async def start_old_menu(host: Host, disk: Disk) -> None:
    await _turn_to(host, disk, await finding_its_folder(host))


async def start_menu_on(host: Host, disk: Disk, uuid: str, folder: str) -> None:
    """One on FAT, with no help from the old /boot."""
    await _turn_to(host, disk, _finding(uuid, folder), _FOR_A_MENU)
