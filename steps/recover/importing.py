"""One pool's import. ZFS says whether it opens, and the user whether that is worth its cost."""

import asyncio
import contextlib

from steps.recover.run import Recovery
from zinstall.engine.node import Waiting
from zinstall.model import zfs_commands
from zinstall.model.disk import BlockDevice
from zinstall.model.errors import Failure, Refused
from zinstall.model.finding import Finding, warning
from zinstall.model.journal import Choice, Question
from zinstall.model.recovery import DAMAGE, LOG, REWIND, OpenPool
from zinstall.model.text import some_of
from zinstall.planner.recovery.damage import LOG_COST, damage_findings
from zinstall.planner.recovery.states import explain_import_error
from zinstall.probe.layers import present_disks
from zinstall.probe.pools import members_of
from zinstall.system import processes, zfs
from zinstall.system.runner import Result

EXPORT_PAUSE_SECONDS = 1
_EXPORT_TRIES = 5
_WITHOUT_LOG = "-m"
# Read-only, no log is replayed, so doing without one costs nothing.
_READ_ONLY = ("-f", _WITHOUT_LOG, "-o", "readonly=on")
_WORSENED_BY_WRITING = ("damaged", "unusable-members", "degraded", "data-errors")


async def import_pool(run: Recovery, pool: OpenPool) -> None:
    # Read-only first, so that a damaged pool is not written to while ZFS finds that out.
    result = await _try_import(run, pool, *_READ_ONLY)
    if not result.ok:
        await _rewind(run, pool, result)
    elif run.opening.options.write:
        damage = [found for found in await _damage(run, pool) if found.code in _WORSENED_BY_WRITING]
        await export(run, pool)
        # The boot pool holds nothing that a repair cannot make again.
        if damage and pool == run.opening.pools[0] and not run.opening.options.accept_damage:
            raise Waiting(_damage_question(pool, damage))
        await _import_writable(run, pool)
    await _note_damage(run, pool)


async def take_back(run: Recovery, pool: OpenPool) -> None:
    """Imports a pool that was left open for writing, with the consent given then."""
    options = run.opening.options
    may_lack_log = pool == run.opening.pools[0] and (options.discard_log or options.accept_loss)
    _judge(pool, await _try_import(run, pool, "-f", *[_WITHOUT_LOG] * may_lack_log))


async def export(run: Recovery, pool: OpenPool) -> None:
    """A pool is busy for a moment after its import, while zed's scripts look at it."""
    for tries_left in reversed(range(_EXPORT_TRIES)):
        result = await run.host.runner.run(zfs_commands.export(pool.alias), ok=None)
        if result.ok:
            return
        if tries_left:
            await asyncio.sleep(EXPORT_PAUSE_SECONDS)
    holders = some_of(processes.users_of(run.host, run.opening.at))
    advice = f"It is held by {holders}. End or restart that, then release again."
    raise Failure(f"{result.err.strip()}\n{advice if holders else ''}".strip())


async def members(run: Recovery, pool: OpenPool) -> list[BlockDevice]:
    return [device for _, device in members_of(await present_disks(run.host), pool.guid)]


def _lasting_path(device: BlockDevice) -> str:
    """The pool keeps the names that it is imported by, and its own machine tries them first."""
    by_partition = (name for name in device.aliases if name.startswith("/dev/disk/by-partuuid/"))
    return next(by_partition, device.path)


async def _try_import(run: Recovery, pool: OpenPool, *options: str) -> Result:
    devices = map(_lasting_path, await members(run, pool))
    alias = "" if pool.alias == pool.name else pool.alias
    importing = zfs_commands.import_pool(pool.guid, run.opening.at, devices, options, alias)
    return await run.host.runner.run(importing, ok=None)


def _judge(pool: OpenPool, result: Result, verdict: str = "does not open") -> None:
    if not result.ok:
        said = explain_import_error(result.err + result.out)
        raise Refused(f"{pool.name} {verdict}. {said}\n{pool.reading}".strip())


def _require_named(run: Recovery, pool: OpenPool, trouble: str) -> None:
    """Consent to a loss is for the pool that the user named."""
    if pool != run.opening.pools[0]:
        raise Refused(f"{pool.name} {trouble}, release, and mount it by itself.")


async def _import_writable(run: Recovery, pool: OpenPool) -> None:
    options = run.opening.options
    force = ["-f"] * options.force
    result = await _try_import(run, pool, *force)
    if not result.ok and "use '-m'" in result.out:
        _require_named(run, pool, "lacks its log device. To write without that")
        if not options.discard_log:
            raise Waiting(_log_question(pool))
        result = await _try_import(run, pool, _WITHOUT_LOG, *force)
        message = f"Whatever was only in the log of {pool.name} is given up."
        advice = (
            f"No machine imports or boots it by itself while that device is missing. If it is gone "
            f"for good, take it out before you release: `zpool remove {pool.alias} DEVICE`."
        )
        if result.ok:
            await run.remember(warning(LOG, message, advice), replacing=LOG)
    _judge(pool, result, "opens read-only, but not for writing")


async def _rewind(run: Recovery, pool: OpenPool, failure: Result) -> None:
    options = run.opening.options
    trial = await _try_import(run, pool, "-F", "-n", *_READ_ONLY)
    if pool in await run.opened.imported():
        await export(run, pool)
    if "Would be able" not in trial.out:
        _judge(pool, failure, "does not open, and a rewind would not help. It is unchanged")
    _require_named(run, pool, "is damaged. To try a rewind")
    cost = " ".join(trial.out.split())
    if not options.rewind or (options.write and not options.accept_loss):
        raise Waiting(_rewind_question(pool, cost, options.rewind))
    # A rewind gives up the log in any case.
    mode = (_WITHOUT_LOG, *["-f"] * options.force) if options.write else _READ_ONLY
    _judge(pool, await _try_import(run, pool, "-F", *mode))
    kept = "That is now for good." if options.write else "The disk is unchanged."
    await run.remember(warning(REWIND, f"{pool.name} is rewound. {cost}", kept), replacing=REWIND)


async def _damage(run: Recovery, pool: OpenPool) -> list[Finding]:
    """The open pool tells more than its labels did."""
    return list(damage_findings(await zfs.pool_status(run.host, pool.alias)))


async def _note_damage(run: Recovery, pool: OpenPool) -> None:
    damage, code = [], f"damage-{pool.name}"
    with contextlib.suppress(Failure):  # its files may still be readable
        damage = await _damage(run, pool)
    has_lost_log = any(finding.code == LOG for finding in run.journal.findings)
    findings = (
        warning(code, f"{pool.name}: {finding.message}", "" if has_lost_log else finding.advice)
        for finding in damage
    )
    await run.remember(*findings, replacing=code)


def _damage_question(pool: OpenPool, damage: list[Finding]) -> Question:
    text = (
        f"{pool.name} is not whole. Writing can make that worse, and a disk that is only "
        "unplugged would fall out of step."
    )
    choice = Choice(key="accept-damage", text="Write to it all the same")
    return Question(key=DAMAGE, text=text, details=tuple(map(str, damage)), choices=(choice,))


def _log_question(pool: OpenPool) -> Question:
    text = f"{pool.name} lacks its log device. Writing without it gives up for good {LOG_COST}."
    details = ["If the device still works, plug it in or unlock it. Reading needs no log."]
    if pool.last_use and pool.last_use.exported:
        details.insert(0, "The pool was exported, so there are probably no such writes.")
    choice = Choice(key="discard-log", text="Give up the log")
    return Question(key=LOG, text=text, details=tuple(details), choices=(choice,))


def _rewind_question(pool: OpenPool, cost: str, for_good: bool) -> Question:
    if for_good:
        text = f"Rewinding {pool.name} for writing gives up its latest writes for good."
        choice = Choice(key="accept-loss", text="Give them up")
    else:
        text = f"{pool.name} is damaged. As a last resort, it can be opened at an earlier state."
        choice = Choice(key="rewind", text="Try that")
    details = filter(None, (f"ZFS's trial: {cost}", pool.reading))
    return Question(key=REWIND, text=text, details=tuple(details), choices=(choice,))
