"""Which pools and volumes a `mount` opens, and under which names."""

from zinstall.model.errors import BadInput, Refused, SourceLocked
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.pools import FoundPool, PoolScan
from zinstall.model.recovery import MountOptions, OpenPool
from zinstall.model.text import some_of
from zinstall.planner.recovery.damage import MISSING
from zinstall.planner.recovery.states import READ_ONLY_CODES, pool_findings, reading_of
from zinstall.planner.storage.pools import free_pool_name

_LIST_THEM = "`zinstall recover list` shows the pools."


def volume_name(uuid: str) -> str:
    """For a volume that zinstall made, this is also what its own system calls it."""
    return LABEL_PREFIX + uuid[:8]


def choose_pools(scan: PoolScan, options: MountOptions) -> list[FoundPool]:
    """The one that was asked for, and then its boot pool. Whether they open is for ZFS to say."""
    pool = _named(scan, options.pool)
    chosen = [pool, _named(scan, options.boot_pool)] if options.boot_pool else [pool]
    if len(chosen) > 1 and chosen[1] is pool:
        raise BadInput("--boot-pool names the pool itself. Leave it out.")
    if not options.boot_pool and (boot_pool := boot_pool_of(scan, pool)):
        chosen.append(boot_pool)
    for each in chosen if options.write else ():
        _check_writing(each, options)
    return chosen


def boot_pool_of(scan: PoolScan, pool: FoundPool) -> FoundPool | None:
    """It shares a disk with its root pool."""
    beside = [
        other
        for other in scan.pools
        if other.is_for_boot and other is not pool and other.disks.keys() & pool.disks.keys()
    ]
    return beside[0] if len(beside) == 1 else None


def _named(scan: PoolScan, name: str) -> FoundPool:
    matches = [pool for pool in scan.pools if name in (pool.guid, pool.name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        listed = some_of([f"{pool.guid} on {' and '.join(pool.disks)}" for pool in matches])
        raise BadInput(f"Several pools are called {name}: {listed}. Choose one by its GUID.")
    if scan.locked and name not in scan.imported:
        raise SourceLocked(f"The pool {name} may lie in {some_of(scan.locked)}, which is locked.")
    if name in (*scan.imported, *scan.imported.values()):
        raise Refused(f"This machine is using the pool {name} itself. {_LIST_THEM}")
    raise BadInput(f"There is no pool {name} to import. {_LIST_THEM}")


def _check_writing(pool: FoundPool, options: MountOptions) -> None:
    for finding in pool_findings(pool):
        if finding.code in READ_ONLY_CODES:
            raise Refused(f"{pool.name}: {finding}")
        if finding.code == "elsewhere" and not options.force:
            raise Refused(f"{pool.name}: {finding} If it is not, add --force.")


def may_be_locked(scan: PoolScan, pool: FoundPool) -> bool:
    return bool(scan.locked) and any(finding.code == MISSING for finding in pool_findings(pool))


def with_aliases(scan: PoolScan, pools: list[FoundPool]) -> tuple[OpenPool, ...]:
    taken, named = set(scan.imported.values()), []
    for pool in pools:
        is_free = pool.name not in taken
        alias = pool.name if is_free else free_pool_name(f"recovered-{pool.name}", taken)
        taken.add(alias)
        known = OpenPool(name=pool.name, guid=pool.guid, alias=alias, last_use=pool.last_use)
        named.append(known.but(reading=reading_of(pool)))
    return tuple(named)
