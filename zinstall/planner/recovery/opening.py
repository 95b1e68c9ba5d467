"""Which pools and volumes a `mount` opens, and under which names."""

from zinstall.model.errors import BadInput, Refused, SourceLocked
from zinstall.model.finding import blockers
from zinstall.model.plan import LABEL_PREFIX
from zinstall.model.pools import FoundPool, PoolScan
from zinstall.model.recovery import MountOptions, OpenPool
from zinstall.model.text import some_of
from zinstall.planner.pools import free_pool_name
from zinstall.planner.recovery.states import READ_ONLY_CODES, pool_findings

_LIST_THEM = "`zinstall recover list` shows the pools."


def volume_name(uuid: str) -> str:
    """For a volume that zinstall made, this is also what its own system calls it."""
    return LABEL_PREFIX + uuid[:8]


def choose_pools(scan: PoolScan, options: MountOptions) -> list[FoundPool]:
    """The one that was asked for, and then its boot pool. Raises if they cannot be opened so."""
    pool = _named(scan, options.pool)
    chosen = [pool, _named(scan, options.boot_pool)] if options.boot_pool else [pool]
    if len(chosen) > 1 and chosen[1] is pool:
        raise BadInput("--boot-pool names the pool itself. Leave it out.")
    if not options.boot_pool and (boot_pool := boot_pool_of(scan, pool)):
        chosen.append(boot_pool)
    for each in chosen:
        _check(each, options, scan)
    return chosen


def boot_pool_of(scan: PoolScan, pool: FoundPool) -> FoundPool | None:
    """It shares a disk with its root pool. One that would not open is no reason to stop."""
    beside = [
        other
        for other in scan.pools
        if other.is_for_boot and other is not pool and other.disks.keys() & pool.disks.keys()
    ]
    return beside[0] if len(beside) == 1 and not blockers(pool_findings(beside[0])) else None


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


def _check(pool: FoundPool, options: MountOptions, scan: PoolScan) -> None:
    for finding in pool_findings(pool):
        text = f"{pool.name}: {finding}"
        if finding.code == "missing" and scan.locked:
            raise SourceLocked(f"Part of {pool.name} may lie in {some_of(scan.locked)}, locked.")
        if finding.level == "blocker" or (options.write and finding.code in READ_ONLY_CODES):
            raise Refused(text)
        if options.write and finding.code == "elsewhere" and not options.force:
            raise Refused(f"{text} If it is not, add --force.")


def with_aliases(scan: PoolScan, pools: list[FoundPool]) -> tuple[OpenPool, ...]:
    taken, named = set(scan.imported.values()), []
    for pool in pools:
        is_free = pool.name not in taken
        alias = pool.name if is_free else free_pool_name(f"recovered-{pool.name}", taken)
        taken.add(alias)
        named.append(OpenPool(name=pool.name, guid=pool.guid, alias=alias, last_use=pool.last_use))
    return tuple(named)
