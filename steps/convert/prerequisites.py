import os
from collections.abc import Iterable

from steps.common.run import DiskNode
from steps.convert.exposure import key_findings
from steps.convert.run import Conversion
from steps.convert.scan import examine_source
from steps.convert.software import signing
from steps.convert.software.provide import is_provided, provide
from steps.convert.switch.arming import check_the_way
from steps.room.checking import check_shared_disk
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure, Refused
from zinstall.model.finding import blockers, warning
from zinstall.model.job import Job
from zinstall.model.paths import nearest, relative
from zinstall.model.plan import Plan
from zinstall.model.text import some_of
from zinstall.planner import commands
from zinstall.planner.checks.target import survey_findings
from zinstall.planner.source.volumes import source_views
from zinstall.planner.text.wording import survey_text
from zinstall.system import secure_boot, zfs


class Prerequisites(DiskNode[Conversion]):
    name = "prerequisites"
    title = "Check prerequisites"
    needs = ()

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        wanted = job.packages
        if wanted.host or ((wanted.target or wanted.target_optional) and not job.origin.rescue):
            yield commands.update_package_lists()
        if wanted.host:
            yield commands.install_packages(wanted.host)
        yield command("modprobe", "zfs")

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        if job.packages.host:
            yield commands.finish_pending_packages()
        if "zfs-dkms" in job.packages.host:
            yield commands.install_packages(["CURRENT_KERNEL_OR_BACKPORTS"])
        if "mokutil" in job.packages.host or "openssl" in job.packages.host:
            yield commands.make_signing_key(secure_boot.DKMS_KEY, secure_boot.DKMS_CERTIFICATE)

    async def is_present(self, run: Conversion) -> bool:
        await check_the_way(run)
        return zfs.module_loaded(run.host) and await is_provided(run)

    async def perform(self, run: Conversion) -> None:
        await check_the_way(run)
        await check_shared_disk(run)
        try:
            # The scan comes first: a disk that is too small should cost no installation.
            if not run.journal.touched_disks:
                await _scan(run)
            await provide(run)
            await _load_module(run)
        except Failure as error:
            if run.journal.touched_disks:
                raise
            raise Refused(f"{error}\nNo disk was touched.") from None


async def _scan(run: Conversion) -> None:
    volumes = await run.volumes()
    result = await examine_source(run.source, run.job, run.private.selection, volumes, run.report)
    run.note(survey_text(result))
    findings = [*survey_findings(run.layout, result), *await key_findings(run)]
    if obstacles := blockers(findings):
        raise Failure(str(obstacles[0]))
    await run.remember(findings)
    views = source_views(run.origin)

    def beneath(path: str) -> str:
        holder = nearest(path, (view for view in views if view != path))
        return str(run.host.path(views[holder]) / relative(path, holder))

    places = [place for place in run.origin.copied_mounts if place != "/"]
    if hidden := [
        place for place in places if os.path.isdir(beneath(place)) and os.listdir(beneath(place))
    ]:
        message = f"Files hidden underneath the mount on {some_of(hidden)} are not copied."
        await run.remember([warning("hidden-files", message, "They stay on the old disk.")])


async def _load_module(run: Conversion) -> None:
    result = await run.host.attempt("modprobe", "zfs")
    if not zfs.module_loaded(run.host):
        is_own_key = run.host.path(secure_boot.DKMS_CERTIFICATE).exists()
        if run.machine.checks_modules and is_own_key and "key" in result.err.lower():
            raise await signing.enrolment(run, secure_boot.DKMS_CERTIFICATE)
        advice = "`dkms status` shows whether it was built for this kernel."
        raise Failure(f"The ZFS module does not load: {result.err.strip()}\n{advice}")
    await zfs.require_answer(run.host)
