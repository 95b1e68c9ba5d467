from steps.recover.run import Looking, Recovery
from zinstall.engine.node import Waiting
from zinstall.model.errors import BadInput
from zinstall.model.journal import Choice, Question
from zinstall.model.recovery import ROOT, pool_of
from zinstall.model.text import some_of
from zinstall.planner.recovery.placements import root_candidates
from zinstall.system import zfs


class Root(Looking):
    name = "root"
    title = "Find the root dataset"

    async def perform(self, run: Recovery) -> None:
        opening, pool = run.opening, run.opening.pools[0]
        if opening.root is not None:
            return
        datasets = [d for d in await run.opened.datasets() if pool_of(d.name) == pool.name]
        boots = opening.at_home(await zfs.pool_property(run.host, pool.alias, "bootfs"))
        roots, wanted = root_candidates(datasets, boots), opening.at_home(opening.options.root)
        if wanted and wanted not in (dataset.name for dataset in datasets):
            raise BadInput(
                f"{pool.name} has no dataset {wanted}. Its roots are: {some_of(roots) or 'none'}."
            )
        if not wanted and len(roots) > 1:
            choices = (
                Choice(key=n, text=n + " (the one that boots)" * (n == boots)) for n in roots
            )
            text = f"{pool.name} holds several systems. Which is to be the root?"
            raise Waiting(Question(key=ROOT, text=text, choices=tuple(choices)))
        await run.update(opening=opening.but(root=wanted or next(iter(roots), "")))
