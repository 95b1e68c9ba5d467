"""The look at the source's files before any disk is touched."""

from functools import partial
from os.path import dirname

from steps.convert.exclusions import check_exclusions
from steps.convert.exposure import fscrypt_findings
from zinstall.model.finding import Finding, blocker
from zinstall.model.job import Job
from zinstall.model.layout import Layout
from zinstall.model.paths import GRUB_FOLDER, STATE_FOLDER
from zinstall.model.plan import Selection
from zinstall.model.progress import Report
from zinstall.model.survey import Survey
from zinstall.model.transfer import Volume
from zinstall.probe.filesystems import real_folder
from zinstall.system import systemd
from zinstall.system.confined import require_mount_ids
from zinstall.system.installation import Installation
from zinstall.system.load import Crew, suitable_crew
from zinstall.system.threads import in_thread
from zinstall.system.tree import Tree
from zinstall.transfer.survey import survey


async def examine_source(
    system: Installation,
    job: Job,
    selection: Selection,
    volumes: list[Volume],
    report: Report,
) -> Survey:
    """The scan, with what only the real system can say of the answers."""
    require_mount_ids()
    findings = await check_exclusions(system, selection)
    findings += await fscrypt_findings(system, job, selection)
    if not job.origin.rescue:
        findings += await _unit_findings(system, job.origin.run.keep_running)
    sources = [volume.source for volume in volumes]
    crew = suitable_crew(system.host, sources, job.origin.run.chosen_workers)
    result = await _scan(system.tree, job.layout, volumes, crew, report)
    return result.but(findings=(*findings, *result.findings))


async def _unit_findings(system: Installation, units: tuple[str, ...]) -> list[Finding]:
    """Units are spared by their real names, so a misspelt one or an alias would be stopped."""
    names = {unit: await systemd.real_name(system.host, unit) for unit in units}
    return [
        blocker(
            "keep-running",
            f"{unit} is to keep running, but "
            f"{f'is only an alias of {real}' if real else 'there is no such unit'}.",
            f"Name {real} instead." if real else "`systemctl list-units` shows their names.",
        )
        for unit, real in names.items()
        if real != unit
    ]


async def _scan(
    source: Tree, layout: Layout, volumes: list[Volume], crew: Crew, report: Report
) -> Survey:
    # zinstall's own folder need not be there, but has to be where its dataset is mounted.
    around_own = [dirname(STATE_FOLDER)] * layout.has_environments
    misplaced = {
        place: real
        for place in (*layout.copied_places, *around_own)
        if (real := real_folder(source, place)) != place
    }
    real_volumes = [volume for volume in volumes if volume.name not in misplaced]
    is_tight = layout.disks[0].is_shared
    look = partial(survey, real_volumes, layout.block_size, crew, report, is_tight=is_tight)
    result = await in_thread(look)
    findings = (
        blocker(
            "no-directory",
            f"{place} cannot have a dataset: it "
            f"{'leads through a symlink' if real else 'is not a folder'}.",
            _advice(real, is_chosen=place not in (GRUB_FOLDER, *around_own)),
        )
        for place, real in misplaced.items()
    )
    return result.but(findings=(*findings, *result.findings))


def _advice(real: str | None, is_chosen: bool) -> str:
    if not is_chosen:
        return "Boot environments need it as a plain folder. Make it one, or do without them."
    return f"Name {real} instead." if real else "Make the folder first, or do not add it."
