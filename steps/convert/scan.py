"""The look at the source's files before any disk is touched."""

from functools import partial

from zinstall.model.finding import blocker
from zinstall.model.plan import Layout
from zinstall.model.transfer import Survey, Volume
from zinstall.probe.filesystems import real_folder
from zinstall.system.threads import in_thread
from zinstall.system.tree import Tree
from zinstall.transfer.meter import Report
from zinstall.transfer.survey import survey


async def scan(source: Tree, layout: Layout, volumes: list[Volume], report: Report) -> Survey:
    misplaced = {
        place: real
        for place in layout.mounted_datasets
        if (real := real_folder(source, place)) != place
    }
    real_volumes = [volume for volume in volumes if volume.name not in misplaced]
    result = await in_thread(partial(survey, real_volumes, layout.block_size, report))
    findings = (
        blocker(
            "no-directory",
            f"{place} cannot have a dataset: it "
            f"{'leads through a symlink' if real else 'is not a folder'}.",
            f"Name {real} instead." if real else "Make the folder first, or do not add it.",
        )
        for place, real in misplaced.items()
    )
    return result.but(findings=(*findings, *result.findings))
