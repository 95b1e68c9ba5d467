from collections.abc import Mapping

from textual.content import Content

from screens.kit.page import MenuPage
from screens.kit.text import STRONG, finding_text, lines, text
from screens.session import Session
from zinstall.model.answers import SwapOptions, Topology
from zinstall.model.layout import Layout
from zinstall.model.plan import Plan
from zinstall.model.text import counted, size_text
from zinstall.planner.plan import make_plan
from zinstall.planner.storage.partitions import root_pool_room
from zinstall.planner.storage.topology import tolerated_failures, topologies_for

_TRADE_OFFS = {
    "mirror": "It is the fastest and the safest, but holds the least.",
    "raidz1": "It holds the most, but a second failure during a rebuild loses the pool.",
    "raidz2": "It stays protected while one disk is rebuilt, but small files are slower.",
    "raidz3": "It suits many large disks, whose rebuilds take days, but writes slowest.",
}


class TopologyPage(MenuPage):
    HEADING = "How the disks work together"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._count = len(session.disks)
        self._plan = _plan_with_layout(session)

    @classmethod
    def applies(cls, session: Session) -> bool:
        return len(session.disks) > 1

    def words(self) -> Content:
        return lines(
            f"The {self._count} disks make one pool, which is ZFS's storage. It repairs damage by "
            "itself, and can rebuild a failed disk's data on a new one. In a mirror, every disk "
            "holds all the data. A raidz spreads it over the disks with parity, as RAID 5 and 6 "
            "do. Your choice is permanent. /boot is mirrored on every disk in any case.",
            "",
            *(finding_text(f) for f in self._plan.findings if f.code == "unequal-disks"),
        )

    def ways(self) -> Mapping[str, Content | str]:
        return {t: _row(t, self._count, self._plan.layout) for t in topologies_for(self._count)}

    def present_way(self) -> str | None:
        return self.session.answers.target.topology

    async def choose(self, key: str) -> None:
        self.session.answer("target", topology=key)
        self.go_on()


def _plan_with_layout(session: Session) -> Plan:
    """Swap that was chosen for other disks may not fit on these."""
    plan = session.plan()
    if plan.layout:
        return plan
    return make_plan(session.machine, session.answers.but(swap=SwapOptions()), session.run_id)


def _row(topology: Topology, count: int, layout: Layout | None) -> Content:
    room = f"holds {size_text(root_pool_room(layout.but(topology=topology)))}, " if layout else ""
    survives = counted(tolerated_failures(topology, count), "failed disk")
    return lines(
        text((topology, STRONG), f"  {room}survives {survives}"), f"  {_TRADE_OFFS[topology]}"
    )
