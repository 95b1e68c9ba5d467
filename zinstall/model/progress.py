from collections.abc import Callable
from dataclasses import dataclass

from zinstall.model.plain import Plain


@dataclass(frozen=True, kw_only=True)
class Progress(Plain):
    activity: str
    done: int = 0
    total: int | None = None
    """In bytes. None when only entries are being counted."""
    files: int = 0
    total_files: int | None = None
    speed: float | None = None
    job_percent: int | None = None
    job_seconds_left: int | None = None
    """Both are estimates for the whole conversion, once its pace is known."""


Report = Callable[[Progress], None]
