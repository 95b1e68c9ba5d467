from steps.convert.passes import apply_decision, compare, problem_question
from steps.convert.run import Conversion
from zinstall.engine.node import GoBack, Node, Waiting
from zinstall.model.event import Event
from zinstall.model.finding import note
from zinstall.model.text import counted, printable, some_of
from zinstall.transfer.inventory import pass_has_ended

_DIFFERENCES = "differences"


class Verify(Node[Conversion]):
    name = "verify"
    title = "Verify the copy"

    async def is_present(self, run: Conversion) -> bool:
        if not await run.target.has_snapshots("copied"):
            # Without them the boot step's changes cannot be undone, except by copying again.
            raise GoBack("final-copy")
        return True

    async def perform(self, run: Conversion) -> None:
        answer = await apply_decision(run, _DIFFERENCES)
        if answer in ("retry", "exclude"):
            run.forget_inventories()
            raise GoBack("final-copy")
        content = run.layout.run.verify == "content"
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
        if verdict.left_behind:
            run.events.emit(
                Event(
                    kind="output",
                    text="\n".join(
                        f"left behind: {printable(path)}" for path in verdict.left_behind
                    ),
                )
            )
            paths = some_of(verdict.left_behind, 4, verdict.left_behind_count)
            findings.append(
                note(
                    "left-behind",
                    f"Changed since the final pass, and left behind: {paths}.",
                    "`zinstall log` lists them.",
                )
            )
        await run.remember(findings, replacing=("left-behind",))
        run.end_hold()
        await run.target.take_snapshots("copied")
