from collections.abc import Iterable

from steps.common.run import DiskNode
from steps.common.target import destroying_commands
from steps.convert.left_behind import LeftBehind, find_left_behind, would_be_missed
from steps.convert.passes import apply_decision, compare, problem_question
from steps.convert.run import Conversion
from steps.convert.writers import (
    apply_writers_answer,
    goes_past_writers,
    source_writers,
    writers_question,
)
from zinstall.engine.node import GoBack, Waiting
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.event import Event
from zinstall.model.finding import note, warning
from zinstall.model.job import Job
from zinstall.model.plan import Plan
from zinstall.model.text import counted, printable
from zinstall.planner import commands
from zinstall.transfer.inventory import pass_has_ended
from zinstall.transfer.verify import Verdict

_DIFFERENCES = "differences"
_STILL_WRITTEN = (
    "The copy would lack what is written to these after the final pass. End whatever writes them. "
    "Either answer copies them once more."
)


class Verify(DiskNode[Conversion]):
    name = "verify"
    title = "Verify the copy"
    needs = ("final-copy",)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        pools = () if job.origin.switches else job.layout.pools
        return (commands.snapshot(pool, "copied") for pool in pools)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return destroying_commands(job.layout, "copied")

    async def is_present(self, run: Conversion) -> bool:
        if not await run.target.has_snapshots("copied"):
            # Without them the boot step's changes cannot be undone, except by copying again.
            raise GoBack("final-copy")
        return True

    async def perform(self, run: Conversion) -> None:
        answer = await apply_decision(run, _DIFFERENCES)
        if answer in ("retry", "exclude"):
            run.forget_inventories()
            raise GoBack("copy" if run.origin.switches else "final-copy")
        if run.only_prepares:
            run.note("The copy was verified after each pass.")
            return
        if await apply_writers_answer(run):
            raise GoBack("quiesce")
        content = run.origin.run.verify == "content"
        volumes, inventories = await run.volumes(), run.state.inventories
        if not all(pass_has_ended(inventories, volume) for volume in volumes):
            # Without the final pass's inventory, every fault would pass for a later change.
            raise GoBack("final-copy")
        verdict = await compare(run)
        if differences := [d for d in verdict.differences if d.path not in run.private.accepted]:
            count = verdict.difference_count - len(verdict.differences) + len(differences)
            text = f"The copy differs from the source in {counted(count, 'path')}."
            raise Waiting(problem_question(_DIFFERENCES, text, differences))
        matched = verdict.entries - verdict.difference_count - verdict.left_behind_count
        compared = "metadata and content" if content else "metadata"
        findings = [
            note(
                "verified",
                f"The {compared} of {counted(matched, 'entry', 'entries')} matched.",
            )
        ]
        if run.is_frozen:
            if verdict.left_behind:
                changed = printable(verdict.left_behind[0])
                raise Failure(f"{changed} has changed, although its filesystem is read-only.")
            await run.remember(findings)
            return
        await _settle_left_behind(run, verdict)
        await run.remember(findings)
        run.end_hold()
        await run.target.take_snapshots("copied")


async def _settle_left_behind(run: Conversion, verdict: Verdict) -> None:
    """Logs and caches may stay behind. Anything else takes the user's word."""
    if verdict.left_behind:
        listed = "\n".join(f"left behind: {printable(path)}" for path in verdict.left_behind)
        run.events.emit(Event(kind="output", text=listed))
    changed = LeftBehind.of(filter(would_be_missed(run.journal), verdict.left_behind))
    if verdict.left_behind_count > len(verdict.left_behind):
        # A busy cache must not crowd the rest out of the list.
        changed = await find_left_behind(run.journal, await run.volumes(), run.state.inventories)
    writers = await source_writers(run)
    left = LeftBehind.of((*changed.paths, *(path for w in writers for path in w.paths)))
    left = left._replace(unlisted=left.unlisted + changed.unlisted)
    if left.paths and not goes_past_writers(run):
        details = [*map(str, writers), *(f"{path}: has changed" for path in changed.paths)]
        raise Waiting(writers_question(_STILL_WRITTEN, details, left.paths))
    private = run.private.but(left_behind=left.paths, left_behind_unlisted=left.unlisted)
    await run.update(private=private if run.journal.private else None, goes_past_writers=False)
    message = f"You agreed to leave the latest changes to these behind: {left.text(4)}."
    agreed = warning("left-behind", message, "`zinstall status --json` lists them.")
    await run.remember([agreed] if left.paths else [], replacing=("left-behind",))
