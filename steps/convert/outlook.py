"""Adds the estimate for the whole job to a conversion's reports of progress."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable
from functools import cached_property

from steps.common.run import DiskRun
from zinstall.model.progress import Progress, Report
from zinstall.model.transfer import Volume
from zinstall.planner.forecast import Amount, Forecast
from zinstall.transfer.inventory import is_proven

TICK_SECONDS = 1.0
_QUIET_SECONDS = 7
_SILENT_NODES = ("boot", "audit")


class Outlook:
    def __init__(self, run: DiskRun) -> None:
        self._run = run
        self._start_seconds = time.process_time()
        # The journal's times include every earlier sync.
        earlier = 0 if run.request.sync_again else sum(node.seconds for node in run.journal.nodes)
        self._began = time.monotonic() - earlier
        self._node, self._node_began, self._reported = "", 0.0, 0.0
        self._knows_debt = False
        """Whether the forecast knows how much of the target is yet to be compared."""

    @cached_property
    def forecast(self) -> Forecast:
        job, kernels = self._run.job, len(self._run.machine.kernels)
        compiles = "zfs-dkms" in job.packages.target
        return Forecast(self._start_seconds, kernels, compiles, job.origin.run.verify)

    @property
    def _now(self) -> float:
        return time.monotonic() - self._began

    def begin_anew(self) -> None:
        """After a wait, which is no part of the work."""
        self._began, self._knows_debt = time.monotonic(), False
        self._node_began = self._reported = 0.0
        vars(self).pop("forecast", None)

    def after_a_comparison(self, is_sound: bool) -> None:
        self.forecast.proven()
        self._knows_debt = is_sound

    def for_a_pass(self, volumes: Iterable[Volume]) -> Report:
        if not self._knows_debt:
            self._knows_debt, inventories = True, self._run.state.inventories
            for volume in volumes:
                if os.path.ismount(volume.target) and not is_proven(inventories, volume):
                    self.forecast.owe_comparison(_held_by(volume.target))
        return self._telling(self.forecast.copied)

    def for_a_comparison(self) -> Report:
        return self._telling(self.forecast.compared)

    def _telling(self, tell: Callable[[Progress, float], None]) -> Report:
        self.forecast.begin_activity(self._now)

        def report(progress: Progress) -> None:
            tell(progress, self._now)
            self._run.report(progress)

        return report

    def added_to(self, progress: Progress) -> Progress:
        if not (nodes := self._nodes_ahead()):
            return progress
        now = self._reported = self._now
        return self.forecast.of_the_job(progress, nodes, now - self._node_began, now)

    async def keep_current(self) -> None:
        """In the nodes that would otherwise say nothing for minutes."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            is_silent = self._nodes_ahead() and self._node in _SILENT_NODES
            if is_silent and self._now - self._reported > _QUIET_SECONDS:
                self._reported = self._now
                self._run.report(Progress(activity=self._run.journal.node(self._node).title))

    def _nodes_ahead(self) -> list[str]:
        """The running one first."""
        names, node = [record.name for record in self._run.journal.nodes], self._run.events.node
        if node != self._node:
            self._node, self._node_began = node, self._now
        return names[names.index(node) :] if node in names else []


def _held_by(dataset: str) -> Amount:
    """ZFS gives the compressed size, so this is too little."""
    found = os.statvfs(dataset)
    return Amount((found.f_blocks - found.f_bfree) * found.f_frsize, found.f_files - found.f_ffree)
