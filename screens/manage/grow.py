"""Extending the pool into the unallocated space behind it."""

from functools import partial

from screens.kit.choices import Way
from screens.kit.text import finding_text, lines
from screens.manage.resizing import ResizingGuide
from zinstall.model.plan import Plan
from zinstall.planner.room.grow import plan_grow

_ABOUT = (
    "The root pool takes the unallocated space behind it while the system runs. Nothing is "
    "erased, but a pool can never be made smaller again."
)


class GrowGuide(ResizingGuide):
    WORKFLOW = "grow"

    def _plan(self) -> Plan:
        return plan_grow(self.session.machine, self.system)

    def way(self) -> str | None:
        return "Grow the pool into the unallocated space behind it..." if self._plan().job else None

    def _begin(self) -> None:
        plan = self._plan()
        grow = partial(self.unlocked, plan, partial(self.session.begin, plan))
        ways: dict[str, Way] = {"Not now": self.home, "Grow it now": grow}
        words = lines(_ABOUT, "", *map(finding_text, plan.findings))
        self.offer("Grow the pool", words, ways, self.home)
