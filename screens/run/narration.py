"""The log as someone who watches a run needs it. The whole one is shown if the run stops."""

from zinstall.model.event import Event
from zinstall.model.paths import TARGET_ROOT
from zinstall.planner.text.progress import activity_text
from zinstall.planner.text.wording import log_lines

_PROGRESS_SECONDS = 10


class Narration:
    """A copy runs many rsyncs, whose command lines would crowd out all else."""

    def __init__(self) -> None:
        self._progress_told = 0.0
        self._last_words = ""

    def lines(self, event: Event) -> list[str]:
        if event.progress:
            is_due = abs(event.time - self._progress_told) >= _PROGRESS_SECONDS
            if not (is_due and (event.progress.done or event.progress.files)):
                return []
            self._progress_told = event.time
            return self._told(event, activity_text(event.progress.but(speed=None)))
        if event.argv and event.argv[0] == "rsync":
            if event.kind == "command":
                return self._told(event, f"Copying {_folder(event.argv[-1])}")
            if event.kind == "exit" and event.status == 0:
                return []
        return log_lines(event)

    def _told(self, event: Event, words: str) -> list[str]:
        is_new, self._last_words = words != self._last_words, words
        return log_lines(Event(kind="output", time=event.time, text=words)) if is_new else []


def _folder(target: str) -> str:
    """As the user knows it. The source is read through a mount of zinstall's own."""
    return target.rpartition(TARGET_ROOT)[2].rstrip("/") or "/"
