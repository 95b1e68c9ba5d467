import time
from collections import deque

from zinstall.model.progress import Progress, Report

_INTERVAL = 1.0
_SPEED_SAMPLES = 20


class Meter:
    """Reports progress about once a second, however often it is told."""

    def __init__(
        self,
        activity: str,
        report: Report,
        total: int | None = None,
        total_files: int | None = None,
    ) -> None:
        self._total_files = total_files
        self._activity, self._report, self._total = activity, report, total
        self._samples = deque([(time.monotonic(), 0)], maxlen=_SPEED_SAMPLES)
        self.done = self.files = 0
        self.publish()

    def update(self, done: int, files: int) -> None:
        self.done, self.files = done, files
        if time.monotonic() - self._samples[-1][0] >= _INTERVAL:
            self.publish()

    def publish(self) -> None:
        now = time.monotonic()
        then, done_then = self._samples[0]
        self._samples.append((now, self.done))
        speed = round((self.done - done_then) / (now - then)) if self.done > done_then else None
        total = None if self._total is None else max(self._total, self.done)
        self._report(
            Progress(
                activity=self._activity,
                done=self.done,
                total=total,
                files=self.files,
                total_files=self._total_files,
                speed=speed,
            )
        )
