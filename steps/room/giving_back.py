"""After an abort: a shared disk as it was, but for partitions that were erased."""

from collections.abc import Sequence

from pydantic import SecretStr

from steps.room import shrink_boot
from steps.room.layers import Stack
from steps.room.shared_disk import shared_disk
from steps.room.table import change_table
from zinstall.model.job import room_of
from zinstall.model.journal import Journal
from zinstall.model.text import Say
from zinstall.planner import commands
from zinstall.probe.machine import probe_machine
from zinstall.system import block
from zinstall.system.host import Host


async def give_back(
    host: Host, journal: Journal, passphrases: Sequence[SecretStr], say: Say
) -> None:
    """The pools must be exported. Every part is safe to repeat."""
    job, room = journal.job, room_of(journal.job)
    assert room
    if journal.has_begun("partition"):
        own = job.disks[0].partitions
        if present := [part.path for part in own if host.path(part.path).exists()]:
            await host.runner.run(commands.clear_labels(*present))
            await block.settle(host)
        guids = [part.guid for part in own]
        await change_table(host, await shared_disk(host, job), lambda table: table.drop(*guids))
        say("The new system's partitions are removed.")
    if (shrink := room.shrink) and journal.has_begun("shrink"):
        stack = Stack(host, job, shrink, passphrases)
        await stack.devices()  # refuses while a merge is pending
        if shrink.boot_area:
            await shrink_boot.disarm(host, await probe_machine(host, quick=True), job, shrink)
        await stack.grow_back()
        say(f"{shrink.mount} has its room again.")
