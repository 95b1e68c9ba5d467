"""Progress in words."""

from zinstall.model.progress import Progress
from zinstall.model.text import counted, duration_text, size_text

_MINUTE, _STEP_SECONDS = 60, 10


def progress_text(progress: Progress) -> str:
    """The whole job first, since a narrow terminal cuts the end off."""
    if progress.job_percent is None:
        return activity_text(progress)
    return f"{job_text(progress)}. {activity_text(progress)}"


def job_text(progress: Progress) -> str:
    seconds = progress.job_seconds_left or 0
    step = _MINUTE if seconds > 2 * _MINUTE else _STEP_SECONDS
    left = duration_text(max(1, round(seconds / step)) * step).removesuffix(" 00 s")
    return f"{progress.job_percent}%, about {left} left"


def activity_text(progress: Progress) -> str:
    if progress.total is None:
        counts = [counted(progress.files, "entry", "entries")] * bool(progress.files)
        counts += [size_text(progress.done)] * bool(progress.done)
        return progress.activity + (f": {', '.join(counts)}" if counts else "")
    parts = [f"{size_text(progress.done)} of {size_text(progress.total)}"]
    if progress.files:
        parts.append(counted(progress.files, "file"))
    if progress.speed and progress.done < progress.total:
        parts.append(f"{size_text(progress.speed)}/s")
        if progress.job_percent is None:
            parts.append(f"{duration_text((progress.total - progress.done) / progress.speed)} left")
    return f"{progress.activity}: {', '.join(parts)}"
