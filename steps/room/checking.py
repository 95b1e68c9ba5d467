"""All that can be known of a shared disk before it is changed, and the question of a backup."""

from steps.convert.run import Conversion
from steps.convert.switch.old_system import handover_obstacle
from steps.room import old_grub, shrink_boot
from steps.room.shared_disk import require_no_risk
from steps.room.table import read_table
from zinstall.engine.node import Waiting
from zinstall.model.errors import Refused
from zinstall.model.finding import warning
from zinstall.model.job import ConvertJob
from zinstall.model.journal import Choice, Question

_BACKUP = Question(
    key="backup",
    text=(
        "This changes the disk that your files are on. A power cut does them no harm, but a "
        "faulty disk or a mistake would. Do you have a backup of them?"
    ),
    choices=(
        Choice(key="yes", text="I have a backup"),
        Choice(key="no", text="I have none, and go on all the same"),
    ),
)


async def check_shared_disk(run: Conversion) -> None:
    job = run.job
    if not isinstance(job, ConvertJob) or (room := job.room) is None:
        return
    disk = await require_no_risk(run)
    if disk.table == "gpt":
        read_table(run.host, disk)
    if job.layout.firmware == "bios":
        if cause := handover_obstacle(run.source.tree):
            raise Refused(f"The old GRUB could not start the new system: {cause}.")
        old_grub.check(run.host, disk, is_replaced=bool(room.gpt_uuid or room.shrink))
    if room.shrink and room.shrink.boot_area and not run.journal.has_begun("shrink"):
        shrink_boot.check(run.host, run.machine, room.shrink)
    if room.has_backup is None:
        if (answered := run.take_answer(_BACKUP.key)) is None:
            raise Waiting(_BACKUP)
        room = room.but(has_backup=answered[1] == "yes")
        await run.update(job=job.but(room=room))
    if not room.has_backup:
        advice = "`zinstall backup` makes one, once the new system runs."
        await run.remember([warning("no-backup", "You have no backup of this disk.", advice)])
