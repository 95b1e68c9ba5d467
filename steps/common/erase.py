from zinstall.model.command import Command, command
from zinstall.model.disk import Disk
from zinstall.model.errors import Failure
from zinstall.planner import commands
from zinstall.system.host import Host

# int 18h, on which a BIOS tries its next disk, and a halt. Mere zeros it would run, and hang.
_NEXT_DISK = bytes.fromhex("cd18 f4 ebfd").ljust(commands.BOOT_CODE_BYTES, b"\0")


def writing_boot_code(disk: Disk) -> Command:
    return command("dd", f"of={disk.path}", "conv=notrunc,fsync", "status=none")


async def send_bios_onwards(host: Host, disk: Disk) -> None:
    await host.runner.run(writing_boot_code(disk), stdin=_NEXT_DISK)


async def erase(host: Host, disk: Disk) -> None:
    """Removes every label and partition table, and judges that by what is on the disk afterwards.

    sgdisk reports a table that it found damaged as an error, although it has removed it.
    """
    clear_labels, clear_table = commands.erase(disk)
    await host.runner.run(clear_labels)
    result = await host.runner.run(clear_table, ok=None)
    # wipefs overlooks a damaged table, and sgdisk does not.
    is_gone = result.ok or (await host.attempt("sgdisk", "--print", disk.path)).ok
    left = (await host.query("wipefs", "--noheadings", disk.path)).strip()
    if left or not is_gone:
        raise Failure(
            f"{disk.path} could not be erased, and may be faulty or write-protected.\n"
            f"{left or result.err.strip()}"
        )
