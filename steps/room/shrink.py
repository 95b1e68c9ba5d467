from collections.abc import Iterable

from steps.common.run import DiskNode, DiskRun
from steps.room import shrink_boot
from steps.room.layers import Stack, shrinking_commands
from steps.room.shared_disk import require_no_risk
from steps.room.table import TELLING_THE_KERNEL
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.job import Job, room_of
from zinstall.model.journal import REBOOT, Choice, Question
from zinstall.model.plan import Plan
from zinstall.model.room import Shrink
from zinstall.model.text import size_text

_LAST_LINES = 8


def _shrink_of(job: Job) -> Shrink:
    room = room_of(job)
    assert room
    assert room.shrink
    return room.shrink


def _stack(run: DiskRun) -> Stack:
    secrets = (*run.request.source_passphrases, *filter(None, [run.request.passphrase]))
    return Stack(run.host, run.job, _shrink_of(run.job), secrets)


class ShrinkOldSystem(DiskNode[DiskRun]):
    name = "shrink"
    title = "Shrink the old system"
    needs = ()

    def applies(self, job: Job) -> bool:
        return bool((room := room_of(job)) and room.shrink)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        if _shrink_of(job).boot_area:
            yield shrink_boot.building_command("RUNNING_KERNEL")
        yield from shrinking_commands(_shrink_of(job))

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return TELLING_THE_KERNEL

    async def is_present(self, run: DiskRun) -> bool:
        """Until there are partitions behind it, a cloud image grows it again at each boot."""
        stack = _stack(run)
        is_fenced = run.journal.has_done("partition")
        return is_fenced or (await stack.devices())[0].size == stack.shrink.partition_size

    async def perform(self, run: DiskRun) -> None:
        await require_no_risk(run)
        stack = _stack(run)
        shrink = stack.shrink
        if shrink.boot_area:
            await _shrink_in_a_boot(run, stack)
        elif await stack.filesystem_size() > shrink.size.after:
            await stack.resize_btrfs(shrink.size.after)
        await stack.shrink_what_is_beneath()
        run.note(f"{shrink.mount} has {size_text(shrink.size.after)} now.")


async def _shrink_in_a_boot(run: DiskRun, stack: Stack) -> None:
    shrink = stack.shrink
    context = run.host, run.machine, run.job, shrink
    is_shrunk = await stack.filesystem_size() <= shrink.size.after
    last = await shrink_boot.outcome(*context)
    record = run.journal.node(ShrinkOldSystem.name)
    if (last.state, record.rebooting_from) != ("armed", run.host.boot_id):
        if record.attempts > 1:
            await shrink_boot.disarm(*context)
        if is_shrunk:
            return
        if last.state == "dropped":
            details = run.host.read(shrink_boot.LOG).splitlines()[-_LAST_LINES:]
            raise Failure("\n".join([f"{shrink.mount} was not shrunk: {last.cause}.", *details]))
        shrink_boot.check(run.host, run.machine, shrink)
        await shrink_boot.arm(*context, (await stack.devices())[-1])
    causes = {
        "armed": "The last boot went past the shrink. ",
        "begun": "The shrink was cut short, or the last shutdown was not clean. Nothing is lost. ",
    }
    cause = causes.get(last.state, "") * run.has_rebooted()
    question = Question(
        key=REBOOT,
        text=(
            f"{cause}{shrink.mount} shrinks during the next boot, which takes longer than usual "
            "and needs nothing from you. Reboot now, and then run `zinstall resume`."
        ),
        choices=(Choice(key="retry", text="It has restarted: go on"),),
    )
    raise await run.reboot_request(question)
