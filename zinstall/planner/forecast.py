"""How far a whole conversion is, and how long the rest will take."""

from collections.abc import Sequence
from typing import NamedTuple

from zinstall.model.progress import Progress
from zinstall.model.sizes import MIB
from zinstall.model.transfer import cost_of

# Multiples of the processor time of zinstall's own start. docs/explanation/speed.md has the method.
_STEPS = {"quiesce": 1, "verify": 0.5, "boot": 8, "audit": 3, "snapshot": 0.3, "export": 0.7}
_INITRAMFS, _COMPILING = 24, 1500
# Until it has been measured: the time of a comparison, as a share of that of the copy.
_COMPARING = {"content": 0.5, "metadata": 0.15}
_WALKS = {"copy": 1, "final-copy": 0.5, "verify": 0.5}
_SETTLING_SECONDS = 2
_TELLING_COST = 128 * MIB  # a smaller pass is mostly overhead
_NEVER_QUITE_DONE = 0.1


class Amount(NamedTuple):
    size: int = 0
    entries: int = 0

    @property
    def cost(self) -> int:
        return cost_of(self.size, self.entries)


class Forecast:
    """Times are in seconds since the job began."""

    def __init__(self, start_seconds: float, kernels: int, compiles: bool, verify: str) -> None:
        extra = kernels * _INITRAMFS + compiles * _COMPILING
        self._usual = {
            name: start_seconds * (multiple + extra * (name == "boot"))
            for name, multiple in _STEPS.items()
        }
        self._verify = verify
        self._unproven = Amount()
        self._copy_rate = self._walk_seconds = self._activity_began = 0.0
        self._copying = 0
        self._comparing: float | None = None
        self._has_scanned = self._is_sending = False
        self._percent = 0

    def owe_comparison(self, amount: Amount) -> None:
        self._unproven = Amount(*map(sum, zip(self._unproven, amount, strict=True)))

    def begin_activity(self, now: float) -> None:
        self._activity_began, self._is_sending = now, False

    def copied(self, progress: Progress, now: float) -> None:
        if progress.total is None:
            return
        whole = Amount(progress.total, progress.total_files or 0)
        if not self._is_sending:
            self._walk_seconds = now - self._activity_began
            self._activity_began, self._is_sending, self._has_scanned = now, True, True
            self.owe_comparison(whole)
        done, passed = Amount(progress.done, progress.files).cost, now - self._activity_began
        if done >= _TELLING_COST and passed >= _SETTLING_SECONDS:
            self._copy_rate = done / passed
        self._copying = max(0, whole.cost - done)

    def compared(self, progress: Progress, now: float) -> None:
        size = self._unproven.size * (self._verify == "content")
        whole, done = Amount(size, self._unproven.entries), Amount(progress.done, progress.files)
        if done.cost and (passed := now - self._activity_began) >= _SETTLING_SECONDS:
            self._comparing = max(0, whole.cost - done.cost) * passed / done.cost

    def proven(self) -> None:
        self._unproven, self._comparing = Amount(), None

    def of_the_job(
        self, progress: Progress, nodes: Sequence[str], in_node: float, now: float
    ) -> Progress:
        """`nodes` are the running one, which has taken `in_node` so far, and those after it."""
        if (left := self._for_the_files(nodes)) is None:
            return progress
        usual = [self._usual.get(name, 0) for name in nodes]
        left += max(usual[0] - in_node, usual[0] * _NEVER_QUITE_DONE) + sum(usual[1:])
        # An estimate that grows holds the bar still, rather than pushing it back.
        self._percent = max(self._percent, min(99, int(100 * now / max(now + left, 1))))
        return progress.but(job_percent=self._percent, job_seconds_left=round(left))

    def _for_the_files(self, nodes: Sequence[str]) -> float | None:
        if not (walks := sum(_WALKS.get(name, 0) for name in nodes)):
            return 0
        cost, comparing = float(self._copying), self._comparing
        if comparing is None:
            cost, comparing = cost + self._unproven.cost * _COMPARING[self._verify], 0
        if not self._has_scanned or (cost and not self._copy_rate):
            return None
        return (cost and cost / self._copy_rate) + comparing + walks * self._walk_seconds
