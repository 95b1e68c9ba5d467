from steps.recover.run import Recovery
from zinstall.engine.node import Node
from zinstall.model.finding import warning


class RollBack(Node[Recovery]):
    name = "rollback"
    title = "Roll back"

    async def perform(self, run: Recovery) -> None:
        targets = run.journal.rolling_back
        unfinished = warning(
            "half-way",
            f"The rollback to @{targets[0].partition('@')[2]} was begun and not finished.",
            "Do it again before the system boots, or its kernel and modules may not match.",
        )
        await run.remember(unfinished, replacing=unfinished.code)
        for snapshot in targets:
            await run.execute("zfs", "rollback", "-r", run.opening.here(snapshot))
        await run.remember(replacing=unfinished.code)
