from collections.abc import Iterable, Iterator

from steps.attach.run import Attaching
from steps.attach.tables import update_tables
from steps.common.run import DiskNode
from steps.common.swap import create_swap, creating_commands, stop_array, stopping_commands
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.finding import warning
from zinstall.model.job import AttachJob
from zinstall.model.layout import Layout, TargetDisk
from zinstall.model.plan import Plan
from zinstall.planner.boot.tables import SWAP_NAME, swap_source
from zinstall.planner.commands import clear_labels
from zinstall.system import systemd
from zinstall.system.host import Host


class Swap(DiskNode[Attaching]):
    name = "swap"
    title = "Mirror the swap space"
    needs = ("partition",)

    def commands(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        return swap_commands(job.layout)

    def commands_if_needed(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        return stopping_commands(job.layout)

    async def perform(self, run: Attaching) -> None:
        await remake_swap(run, run.layout)


async def remake_swap(run: Attaching, layout: Layout, leaving: TargetDisk | None = None) -> None:
    """Swap holds nothing worth keeping, so it is made anew on all disks."""
    await turn_swap_off(run.host, layout)
    # First, so that after a power cut no boot formats a member of the mirror by itself.
    await update_tables(run.host, layout)
    if leaving and swap_source(layout):
        await stop_array(run.host, run.layout)
        await run.host.attempt(*clear_labels(leaving.partition("swap").path).argv)
    await create_swap(run.host, layout)
    if complaint := await turn_swap_on(run.host, layout):
        advice = "It starts at the next boot."
        await run.remember([warning("swap-off", f"Swap is off: {complaint}", advice)])


def swap_commands(layout: Layout) -> Iterator[Command]:
    """What `remake_swap` runs."""
    if swap_source(layout):
        yield command("systemctl", "stop", "--", "SWAP_UNIT")
        yield from creating_commands(layout)
        yield command("systemctl", "start", "--", "SWAP_UNIT")


async def _units(host: Host, layout: Layout) -> list[str]:
    """That of the swap partition, if there is one, and then that of its encryption."""
    if (source := swap_source(layout)) is None:
        return []
    device = source.replace("UUID=", "/dev/disk/by-uuid/")
    names: list[tuple[str, ...]] = [("--path", "--suffix=swap", device)]
    if layout.encrypted:
        names.append(("--template=systemd-cryptsetup@.service", SWAP_NAME))
    return [(await host.query("systemd-escape", *words)).strip() for words in names]


async def turn_swap_off(host: Host, layout: Layout) -> None:
    for unit in await _units(host, layout):
        await systemd.stop_units(host, [unit])
        if await systemd.is_active(host, unit):
            raise Failure("Swap cannot be turned off. Free some memory, then try again.")


async def turn_swap_on(host: Host, layout: Layout) -> str:
    """The result is systemd's complaint, if it has one."""
    if not (units := await _units(host, layout)):
        return ""
    await host.runner.run(command("systemctl", "reset-failed", "--", *units), ok=None)
    return await systemd.start_units(host, units[:1])
