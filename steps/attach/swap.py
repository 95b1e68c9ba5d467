from steps.attach.run import Attaching
from steps.attach.tables import update_tables
from steps.common.swap import create_swap
from zinstall.engine.node import Node
from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.model.finding import warning
from zinstall.planner.tables import SWAP_NAME, swap_source
from zinstall.system import systemd


class Swap(Node[Attaching]):
    name = "swap"
    title = "Mirror the swap space"

    async def perform(self, run: Attaching) -> None:
        """Swap holds nothing worth keeping, so it is made anew on all disks."""
        if (source := swap_source(run.layout)) is None:
            return
        host, device = run.host, source.replace("UUID=", "/dev/disk/by-uuid/")
        unit = (await host.query("systemd-escape", "--path", "--suffix=swap", device)).strip()
        template = "--template=systemd-cryptsetup@.service"
        volume = (await host.query("systemd-escape", template, SWAP_NAME)).strip()
        await systemd.stop_units(host, [unit])
        if await systemd.is_active(host, unit):
            raise Failure("Swap cannot be turned off. Free some memory, then resume.")
        if run.layout.encrypted:
            await systemd.stop_units(host, [volume])
        # First, so that after a power cut no boot formats a member of the mirror by itself.
        await update_tables(host, run.layout)
        await create_swap(run)
        await host.runner.run(command("systemctl", "reset-failed", "--", unit, volume), ok=None)
        if complaint := await systemd.start_units(host, [unit]):
            advice = "It starts at the next boot."
            await run.remember([warning("swap-off", f"Swap is off: {complaint}", advice)])
