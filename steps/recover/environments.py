"""The boot environments of an opened system, which go back as they do in the running one."""

import contextlib

from steps.common.system_record import RECORD
from steps.environments import going_back
from steps.environments.store import Store
from steps.recover.opened import Opened
from zinstall.engine.state import read_as
from zinstall.model.errors import Refused, Unreadable
from zinstall.model.layout import BootEnvironment
from zinstall.model.recovery import Losses, RecoveryJournal, SystemSnapshot
from zinstall.model.system_record import SystemRecord
from zinstall.planner.environments import places


def own_record(opened: Opened) -> SystemRecord | None:
    """None for a backup disk, whose record is about the original's pools."""
    record = None
    with contextlib.suppress(Unreadable):
        record = read_as(SystemRecord, opened.system.tree.path(RECORD))
    guids = {pool.guid for pool in opened.opening.pools}
    return record if record and {*record.pool_guids.values()} == guids else None


def store_of(opened: Opened, journal: RecoveryJournal) -> Store | None:
    """None without them, and for a backup disk."""
    record, sources = own_record(opened), {found.place: found.source for found in journal.mounted}
    if record is None or "/boot" not in sources:
        return None
    layout = places.as_mounted(record.layout, sources)
    if not (layout.has_environments and opened.system.tree.exists(places.START)):
        return None
    present = BootEnvironment(*(opened.opening.here(sources[place]) for place in ("/", "/boot")))
    return Store(opened.system, record.but(layout=layout), present)


async def saved_states(opened: Opened, store: Store) -> list[SystemSnapshot]:
    """All but the one that is mounted, if that is the default anyway."""
    return [
        SystemSnapshot(
            name=state.name,
            created=state.created,
            datasets=tuple(sorted(map(opened.opening.at_home, store.pair(state.environment)))),
            can_roll_back=not state.why_not,
            why_not=state.why_not,
        )
        for state in await store.states()
        if not (state.running and state.default)
    ]


async def losses(
    opened: Opened, store: Store, snapshot: SystemSnapshot, destroying: bool
) -> Losses:
    if destroying:
        raise Refused(
            "This system has boot environments, so go back without --destroy-later. Once it has "
            f"booted, `zinstall snapshots destroy {store.name}` frees the room."
        )
    rollback = await going_back.weigh(store, snapshot.name)
    present, wanted = store.pair(store.name), store.pair(rollback.state.path)
    targets = dict(zip(*(map(opened.opening.at_home, p) for p in (present, wanted)), strict=True))
    return Losses(snapshot=snapshot, written={}, targets=targets, environment=rollback)
