import asyncio
import os
from typing import TypeVar

from zinstall.model.command import command
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import UserError
from zinstall.model.smart import SmartReport
from zinstall.probe.smart import parse_smartctl
from zinstall.system import block
from zinstall.system.host import Host
from zinstall.system.threads import in_thread

SMART_SECONDS = 20
SMART_AT_ONCE = 8

Device = TypeVar("Device", bound=BlockDevice)


async def probe_disks(host: Host, with_smart: bool = True) -> tuple[Disk, ...]:
    limit = asyncio.Semaphore(SMART_AT_ONCE)

    async def complete(disk: Disk) -> Disk:
        async with limit:
            smart = await probe_smart(host, disk) if with_smart else None
            if not host.path(f"/run/udev/data/b{disk.number}").exists():
                disk = await _examined(host, disk)
            # Opening a dying disk can hang, and must not take the caller's screen with it.
            held = await in_thread(lambda _: block.is_held(host, disk.path))
        return disk.but(smart=smart, held=held)

    return tuple(await asyncio.gather(*map(complete, await block.list_disks(host))))


async def _examined(host: Host, disk: Disk) -> Disk:
    """lsblk repeats what udev found. Where udev has not looked, it shows a full disk as blank."""
    if not os.access(host.path(disk.path), os.R_OK):
        return disk.but(examined=False)

    async def identified(device: Device) -> Device:
        found = await block.signature(host, device.path)
        return device.but(
            filesystem=found.get("TYPE"),
            label=found.get("LABEL"),
            uuid=found.get("UUID"),
            partition_uuid=found.get("PART_ENTRY_UUID"),
            partition_label=found.get("PART_ENTRY_NAME"),
            partition_type=found.get("PART_ENTRY_TYPE"),
            children=tuple([await identified(child) for child in device.children]),
        )

    table = await block.signature(host, disk.path)
    return (await identified(disk)).but(table=table.get("PTTYPE"), table_uuid=table.get("PTUUID"))


async def probe_smart(host: Host, disk: Disk) -> SmartReport:
    if not host.has_program("smartctl"):
        return SmartReport(error="smartctl is not installed (package smartmontools)")
    report = await _smartctl(host, disk.path)
    if report.health == "unknown" and disk.bus == "usb":
        # Many USB bridges pass ATA commands on although smartctl does not know them.
        retried = await _smartctl(host, disk.path, "--device=sat")
        return report if retried.error else retried
    return report


async def _smartctl(host: Host, device: str, *options: str) -> SmartReport:
    try:
        # The exit status is a bit mask that also comes with good data.
        smartctl = command("smartctl", "--json", "--all", *options, device)
        return parse_smartctl((await host.runner.run(smartctl, ok=None, timeout=SMART_SECONDS)).out)
    except UserError as error:
        return SmartReport(error=str(error))
