"""Importing the pools, one by one and by GUID, and exporting them again."""

import asyncio

from steps.recover.run import Looking, Recovery
from steps.recover.volumes import open_volumes
from zinstall.engine.node import Waiting
from zinstall.model.command import command
from zinstall.model.disk import BlockDevice
from zinstall.model.errors import Failure, Refused
from zinstall.model.finding import warning
from zinstall.model.journal import Choice, Question
from zinstall.model.recovery import REWIND, OpenPool, pool_of
from zinstall.model.text import some_of
from zinstall.planner.recovery.states import explain_import_error
from zinstall.probe.pools import last_use, members_of, present_disks
from zinstall.system import processes, zfs
from zinstall.system.mounts import list_mounts
from zinstall.system.runner import Result

EXPORT_PAUSE_SECONDS = 1
_EXPORT_TRIES = 5
_DAMAGED = ("I/O error", "corrupt", "Recovery is possible", "one or more devices is currently")


class Import(Looking):
    name = "import"
    title = "Import the pools"

    async def perform(self, run: Recovery) -> None:
        for pool in await _ours(run) if run.opening.options.write else ():
            # Cut between the read-only look and the import that follows it.
            if await zfs.pool_property(run.host, pool.alias, "readonly") == "on":
                await _export(run, pool)
        present = await run.opened.imported()
        main, *others = run.opening.pools
        if main not in present:
            await _import(run, main)
        for pool in (pool for pool in others if pool not in present):
            try:
                await _import(run, pool)
            except Refused as error:
                finding = warning("boot-pool", str(error), "/boot stays empty.")
                await run.remember(finding, replacing=finding.code)
                await run.update(opening=run.opening.but(pools=(main,)))


class Export(Looking):
    name = "export"
    title = "Export the pools"

    async def perform(self, run: Recovery) -> None:
        opening = run.opening
        if opening.boot_id != run.host.boot_id and opening.options.write:
            await _take_back(run)
        for pool in reversed(await _ours(run)):
            await _export(run, pool)
        if opening.options.write:
            await _require_exported(run)


async def _export(run: Recovery, pool: OpenPool) -> None:
    """A pool is busy for a moment after its import, while zed's scripts look at it."""
    for tries_left in reversed(range(_EXPORT_TRIES)):
        result = await run.host.runner.run(command("zpool", "export", pool.alias), ok=None)
        if result.ok:
            return
        if tries_left:
            await asyncio.sleep(EXPORT_PAUSE_SECONDS)
    holders = some_of(processes.users_of(run.host, run.opening.at))
    advice = f"It is held by {holders}. End or restart that, then release again."
    raise Failure(f"{result.err.strip()}\n{advice if holders else ''}".strip())


async def _require_exported(run: Recovery) -> None:
    """After a crash, this machine may have imported the pools by itself."""
    guids = {pool.guid for pool in run.opening.pools}
    names = [pool.name for pool in await zfs.imported_pools(run.host) if pool.guid in guids]
    roots = {pool_of(mount.source) for mount in list_mounts(run.host) if mount.target == "/"}
    if names and not roots & set(names):
        raise Failure(
            f"This machine has imported {' and '.join(names)} since, so the disk cannot go yet. "
            f"Run `zpool export {' '.join(names)}`, then release again."
        )


async def _ours(run: Recovery) -> list[OpenPool]:
    """Not one that somebody else has imported since."""
    return [
        pool
        for pool in await run.opened.imported()
        if await zfs.pool_property(run.host, pool.alias, "altroot") == run.opening.at
    ]


async def _take_back(run: Recovery) -> None:
    """After a crash the pools still name this machine, and only an export clears that."""
    taken = {pool.guid for pool in await zfs.imported_pools(run.host)}
    await open_volumes(run)
    for pool in (pool for pool in run.opening.pools if pool.guid not in taken):
        if not (members := await _members(run, pool)):
            raise Refused(
                f"The disk with {pool.name} is not attached, and the pool was left open on it. "
                "Attach it and release again, or add --forget."
            )
        use = await last_use(run.host, members)
        if use and not use.exported and use.host_id == run.opening.host_id:
            _judge(pool, await _try_import(run, pool, "-f"))


async def _members(run: Recovery, pool: OpenPool) -> list[BlockDevice]:
    return [device for _, device in members_of(await present_disks(run.host), pool.guid)]


def _lasting_path(device: BlockDevice) -> str:
    """The pool keeps the names that it is imported by, and its own machine tries them first."""
    by_partition = (name for name in device.aliases if name.startswith("/dev/disk/by-partuuid/"))
    return next(by_partition, device.path)


async def _try_import(run: Recovery, pool: OpenPool, *options: str) -> Result:
    devices = [
        word for member in await _members(run, pool) for word in ("-d", _lasting_path(member))
    ]
    # A name given with -t is not written to the pool.
    naming = (pool.guid,) if pool.alias == pool.name else ("-t", pool.guid, pool.alias)
    importing = command("zpool", "import", "-N", "-R", run.opening.at, *options, *devices, *naming)
    return await run.host.runner.run(importing, ok=None)


def _judge(pool: OpenPool, result: Result) -> None:
    if not result.ok:
        raise Refused(f"{pool.name} does not open. {explain_import_error(result.err + result.out)}")


async def _import(run: Recovery, pool: OpenPool) -> None:
    options = run.opening.options
    read_only = ("-f", "-o", "readonly=on")
    mode = (("-f",) if options.force else ()) if options.write else read_only
    # Read-only first, so that a damaged pool is not written to while ZFS finds that out.
    result = await _try_import(run, pool, *read_only)
    if result.ok and options.write:
        await _export(run, pool)
        result = await _try_import(run, pool, *mode)
    elif not result.ok and any(sign in result.err + result.out for sign in _DAMAGED):
        cost = await _rewind_cost(run, pool, result, read_only)
        if pool != run.opening.pools[0]:
            # The consent to a rewind is for the pool whose cost was shown.
            raise Refused(
                f"{pool.name} is damaged. To try a rewind, release, and mount it by itself."
            )
        if not options.rewind or (options.write and not options.accept_loss):
            raise Waiting(_rewind_question(pool, cost, options.rewind))
        result = await _try_import(run, pool, "-F", *mode)
        kept = "That is now for good." if options.write else "The disk is unchanged."
        await run.remember(
            warning(REWIND, f"{pool.name} is rewound. {cost}", kept), replacing=REWIND
        )
    _judge(pool, result)


async def _rewind_cost(
    run: Recovery, pool: OpenPool, failure: Result, read_only: tuple[str, ...]
) -> str:
    trial = await _try_import(run, pool, "-F", "-n", *read_only)
    if pool in await run.opened.imported():
        await _export(run, pool)
    if "Would be able" not in trial.out:
        raise Refused(
            f"{pool.name} does not open, and a rewind would not help. Nothing was written. "
            f"Make images of the disks before you try more.\n{failure.err.strip()}"
        )
    return " ".join(trial.out.split())


def _rewind_question(pool: OpenPool, cost: str, for_good: bool) -> Question:
    if for_good:
        text = f"Rewinding {pool.name} for writing gives up its latest writes for good."
        choice = Choice(key="accept-loss", text="Give them up")
    else:
        text = f"{pool.name} is damaged. As a last resort, it can be opened at an earlier state."
        choice = Choice(key="rewind", text="Try that")
    return Question(key=REWIND, text=text, details=(f"ZFS's trial: {cost}",), choices=(choice,))
