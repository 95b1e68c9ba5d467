"""What a reclaim and a growth share."""

import contextlib
from typing import ClassVar

from screens.kit.choices import Way
from screens.kit.guide import Guide
from screens.kit.passphrase import UnlockPage
from zinstall.model.errors import Refused
from zinstall.model.job import Workflow
from zinstall.model.plan import Plan
from zinstall.model.system_record import SystemRecord


class ResizingGuide(Guide):
    WORKFLOW: ClassVar[Workflow]

    def way(self) -> str | None:
        """Its line on the first page, if there is anything to do."""
        raise NotImplementedError

    def _begin(self) -> None:
        raise NotImplementedError

    def ways(self) -> dict[str, str]:
        # A clone of a disk makes the planner refuse, which must not take the first page along.
        with contextlib.suppress(Refused):
            if not self.session.known.awaits_commit and (way := self.way()):
                return {self.WORKFLOW: way}
        return {}

    def start(self) -> None:
        self.session.guided = self.WORKFLOW
        self._begin()

    @property
    def system(self) -> SystemRecord:
        assert self.session.known.system
        return self.session.known.system

    def home(self) -> None:
        self.session.navigator.go_home()

    def unlocked(self, plan: Plan, then: Way) -> None:
        if plan.job and plan.job.needs_passphrase:
            self.app.switch_screen(UnlockPage(self.session, False, then))
        else:
            then()
