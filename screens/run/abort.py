from collections.abc import Mapping
from functools import partial

from textual.content import Content

from screens.kit.page import MenuPage
from screens.kit.prompt import Prompt
from screens.kit.source_passphrase import SourcePassphrasePage
from screens.kit.text import BAD, lines, run_noun, text
from screens.session import Session
from zinstall.model.errors import EXPLAINABLE, HoldsWork, SourceLocked, explain
from zinstall.model.job import Workflow, room_of
from zinstall.model.journal import Journal, RunStatus

_EFFECTS: dict[Workflow, str] = {
    "convert": (
        "Aborting closes the pools on the target, which is the new disk, and starts the services "
        "that were stopped. It removes the target's boot loaders and its boot entry in the "
        "firmware. The run cannot be resumed afterwards."
    ),
    "attach": (
        "Aborting takes the target, which is the new disk, out of the pools again. They keep all "
        "their data. The run cannot be resumed afterwards."
    ),
    "reclaim": (
        "Aborting leaves the pools where they are, with all their data. What has been erased of "
        "the old system does not come back."
    ),
    "restore": (
        "Aborting closes the pools on the new disks, which then hold no whole system. The backup "
        "stays as it is. The run cannot be resumed afterwards."
    ),
    "grow": "Aborting leaves the pool as large as it is now.",
    "backup": (
        "Aborting closes the destination, so that a backup disk can be unplugged. It keeps "
        "its earlier backups, and the next backup does not send again "
        "what has already arrived."
    ),
}
_ON_A_SHARED_DISK = (
    "Aborting removes the new system from the disk that it shares, gives its room back, and "
    "starts the services that were stopped. The old system keeps its files. The run cannot be "
    "resumed afterwards."
)


def _effects(journal: Journal) -> list[str]:
    if (room := room_of(journal.job)) is None:
        return [_EFFECTS[journal.workflow]]
    is_lost = bool(room.erased) and journal.has_begun("partition")
    return [_ON_A_SHARED_DISK, *["The partitions that were erased do not come back."] * is_lost]


class AbortPage(MenuPage):
    def __init__(self, session: Session, status: RunStatus) -> None:
        super().__init__(session)
        self._journal = status.journal
        self._is_shared = room_of(status.journal.job) is not None
        self._report: list[Content | str] = []

    def title_words(self) -> str:
        return f"Abort the {run_noun(self._journal.job)}"

    def words(self) -> Content:
        return lines(*self._report or _effects(self._journal))

    def ways(self) -> Mapping[str, Content | str]:
        if self._report:
            return {"back": "Back to the start"}
        if self._is_shared:
            return {"back": "Do not abort", "abort": "Abort, and remove the new system"}
        if self._journal.workflow in ("reclaim", "grow"):
            return {"back": "Do not abort", "abort": "Abort"}
        can_wipe = self._journal.touched_disks and self._journal.workflow != "backup"
        wipe = {"wipe": "Abort, and wipe the target..."} if can_wipe else {}
        return {"back": "Do not abort", "abort": "Abort, and leave the target as it is", **wipe}

    async def choose(self, key: str) -> None:
        if key == "back":
            self.action_back()
        elif key == "abort":
            await self._abort(wipe=False)
        else:
            disk = "new disk" if self._journal.workflow == "attach" else "target"
            loss = f"Everything on the {disk}"
            self._confirm("Wipe the target", f"{loss} is lost.", "wipe", loses_work=False)

    def _confirm(self, title: str, loss: str, phrase: str, loses_work: bool) -> None:
        def accept(line: str) -> str | None:
            return None if line.split() == phrase.split() else f"Type {phrase}, or press Esc."

        disks = (disk.description for disk in self._journal.job.disks)
        words = lines(text((loss, BAD)), *disks, "", f"Type {phrase} to go ahead.")
        wipe = partial(self.work_on, partial(self._abort, not self._is_shared, loses_work))
        self.app.push_screen(Prompt(self.session, title, words, "Confirm", accept, wipe))

    async def _abort(self, wipe: bool, loses_work: bool = False) -> None:
        self.hint("Aborting...")
        self.unfinished, work, locked = "The abort", "", ""
        self._report.clear()
        try:
            await self.session.runs.abort(self._report.append, wipe, even_if_booted=loses_work)
            self._report.append("The run is ended.")
        except HoldsWork as error:
            work = str(error)
        except SourceLocked as error:
            locked = str(error)
            self._report.append(text((f"{locked} Abort again to finish.", BAD)))
        except EXPLAINABLE as error:
            self._report.append(text((explain(error), BAD)))
        self.unfinished = ""
        await self.redraw()
        if work:
            title = f"The {'new system' if self._is_shared else 'target'} may hold your work"
            self._confirm(title, work, "lose that work", loses_work=True)
        elif locked:
            again = partial(self.work_on, partial(self._abort, wipe, loses_work))
            self.app.push_screen(SourcePassphrasePage(self.session, locked, again))

    def action_back(self) -> None:
        self.session.navigator.go_home()
