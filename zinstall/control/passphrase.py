"""Changing the passphrase of a converted system, and through it that of its backups."""

from pydantic import SecretStr

from steps.backup.records import known_replicas, update_replica
from steps.backup.vault import Vault
from steps.common import passphrases
from zinstall.control.runs import RunControl
from zinstall.engine import launch
from zinstall.model.backup import Replica
from zinstall.model.errors import BadInput, Failure, Refused
from zinstall.model.finding import Finding
from zinstall.model.layout import Layout
from zinstall.planner.attach import pool_members
from zinstall.system import luks


async def encrypted_layout(control: RunControl) -> Layout:
    """With the disks that are in the pools now."""
    system, machine = await control.running_system()
    if not system.layout.encrypted:
        raise Refused("This system is not encrypted, so it has no passphrase.")
    await control.refuse_second_run()
    if not system.layout.luks:
        return system.layout
    if isinstance(members := pool_members(machine, system), Finding):
        raise Refused(members.message)
    for disk in members:
        if not control.host.path(disk.partition("rpool").path).exists():
            raise Refused(
                f"{disk.description} is missing, and would keep the old passphrase. Attach it, or "
                "replace it with `zinstall attach`."
            )
    return system.layout.but(disks=tuple(members))


async def change_passphrase(
    control: RunControl, layout: Layout, old: SecretStr, new: SecretStr
) -> list[Replica]:
    """Safe to repeat. The result is the destinations that get it with their next backup."""
    host, state, earlier, key = control.host, control.state, luks.as_typed(old), luks.as_typed(new)
    if earlier == key:
        raise BadInput("The new passphrase is the same as the old one.")
    with launch.sole_control(state):
        opening = [await passphrases.opens_system(host, layout, each) for each in (earlier, key)]
        if not any(opening):
            raise BadInput("That is not this system's passphrase, so nothing was changed.")
        # Over SSH, the backup of a system in LUKS has none.
        waiting = [r for r in known_replicas(state) if r.job.disks or not layout.luks]
        # First, so that no cut leaves a disk with a passphrase that the system does not know.
        if any(replica.job.disks for replica in waiting):
            vault = Vault(host, layout.root_pool.name)
            await vault.write([key, earlier, *await vault.read()])
        for replica in waiting:
            update_replica(state, replica.name, has_earlier_passphrase=True)
        if layout.luks:
            await passphrases.change_volumes(
                host, passphrases.volumes_of(host, layout), [earlier], key
            )
        else:
            await passphrases.change_dataset(host, layout.root_pool.name, [earlier], key)
        if not await passphrases.opens_system(host, layout, key):
            raise Failure("The new passphrase does not open the system. Keep the old one.")
    return waiting
