"""What still writes to the source once its services are stopped, and the user's say on that."""

from collections.abc import Sequence

from steps.convert.left_behind import MOST_PATHS, would_be_missed
from steps.convert.run import Conversion
from zinstall.model.journal import Choice, Question
from zinstall.model.units import Writer
from zinstall.system.threads import in_thread
from zinstall.system.writers import find_writers

_KEY = "writers"


async def source_writers(run: Conversion) -> list[Writer]:
    if run.origin.rescue:
        return []
    mounts = list(filter(None, map(run.machine.mount_at, run.origin.copied_mounts)))
    matters = would_be_missed(run.journal)
    found = await in_thread(lambda _: find_writers(run.host, mounts))
    writers = (writer.but(paths=tuple(filter(matters, writer.paths))) for writer in found)
    return [writer for writer in writers if writer.paths]


def goes_past_writers(run: Conversion) -> bool:
    return run.origin.run.writers == "continue" or run.journal.goes_past_writers


async def apply_writers_answer(run: Conversion) -> bool:
    """The result is whether there was one."""
    answered = run.take_answer(_KEY)
    if answered and answered[1] == "continue":
        await run.update(goes_past_writers=True, consents=run.journal.with_consent(_KEY).consents)
    return answered is not None


def writers_question(text: str, details: Sequence[str], paths: Sequence[str] = ()) -> Question:
    return Question(
        key=_KEY,
        text=text,
        details=tuple(details[:MOST_PATHS]),
        paths=tuple(paths),
        choices=(
            Choice(key="retry", text="Look again"),
            Choice(key="continue", text="Go on, and leave their changes behind, on record"),
        ),
    )
