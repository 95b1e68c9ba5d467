"""Taking a commit back, so that the old system starts again."""

from steps.first_boot import commit
from zinstall.model.errors import Refused
from zinstall.model.machine import Machine
from zinstall.model.paths import GRUB_FOLDER, STATE_FOLDER
from zinstall.model.system_record import SystemRecord
from zinstall.planner.boot import boot_modes
from zinstall.system import efi
from zinstall.system.host import Host
from zinstall.system.zfs_diff import Change, changes_since


def require_old_system(machine: Machine, system: SystemRecord) -> None:
    commit.require_new_system(machine, system.layout)
    if system.origin.root_uuids.isdisjoint(device.uuid for _, device in machine.devices()):
        raise Refused("The old system's disk is not attached, so nothing else could start.")


async def written_since(host: Host, system: SystemRecord) -> list[Change] | None:
    """What the old system lacks, without logs and caches. None if ZFS cannot tell."""
    # These two can be younger than the snapshot, and hold no work.
    shared, datasets = (GRUB_FOLDER, STATE_FOLDER), system.layout.mounted_datasets.items()
    snapshots = (f"{name}@install" for place, name in datasets if place not in shared)
    changes = await changes_since(host, snapshots, "")
    return changes and [change for change in changes if boot_modes.is_work(change.path)]


async def undo(host: Host, system: SystemRecord) -> str:
    await commit.give_way(host, system, "undone")
    if not efi.is_in_use(host) and not system.origin.has_handover_menu:
        return "Put the old disk first in the BIOS's set-up again, and reboot."
    return "The next boot starts the old system. Reboot now, since all that you write stays here."
