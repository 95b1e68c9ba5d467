from functools import partial

from screens.kit.choices import Way
from screens.kit.prompt import Prompt
from screens.kit.text import CAUTION, heading, lines, text
from screens.recover.guide import RecoveryGuide
from zinstall.model.recovery import Losses, RecoveryJournal, SystemSnapshot
from zinstall.planner.recovery.wording import loss_lines, snapshot_text

_TITLE = "Snapshots"
_PHRASE = "roll back"


class Snapshots(RecoveryGuide):
    def start(self, journal: RecoveryJournal, back: Way) -> None:
        def show(found: list[SystemSnapshot]) -> None:
            ways = {
                snapshot_text(s): partial(self._describe, journal, s, back) for s in found[::-1]
            }
            words = text(
                "A snapshot is a read-only record of datasets, the filesystems in a pool, at one "
                "instant. Choose one. The newest is first."
                if found
                else "There are no snapshots."
            )
            self.offer(_TITLE, words, {**ways, "Back": back}, back)

        self.wait(_TITLE, lambda _: self.backend.snapshots(), show, back)

    def _describe(self, journal: RecoveryJournal, snapshot: SystemSnapshot, back: Way) -> None:
        def browse(at: str) -> None:
            self.perform(_TITLE, partial(self.backend.browse, snapshot.name, at), back, back)

        def weigh() -> None:
            confirm = partial(self._confirm, back)
            self.wait(_TITLE, lambda _: self.backend.losses(snapshot.name), confirm, back)

        folder = f"{journal.opening.at}-{len(journal.opening.views)}"
        ways: dict[str, Way] = {
            "Mount it, to fetch files": partial(self.ask_folder, folder, browse)
        }
        if not snapshot.can_roll_back:
            remark = snapshot.why_not
        elif not journal.opening.options.write:
            remark = "To roll back, release the pool and open it for writing."
        else:
            remark, ways["Roll back to it, which undoes later changes..."] = "", weigh
        words = lines(heading(snapshot_text(snapshot)), text((remark, CAUTION)), *snapshot.datasets)
        self.offer(_TITLE, words, ways | {"Back": back}, back)

    def _confirm(self, back: Way, losses: Losses) -> None:
        def accept(line: str) -> str | None:
            return None if line.split() == _PHRASE.split() else f'Type "{_PHRASE}", or press Esc.'

        words = lines(*loss_lines(losses))
        roll_back = partial(self.backend.roll_back, losses)
        go = partial(self.perform, "Rolling back", roll_back, back, back)
        back()
        self.app.push_screen(
            Prompt(self.session, "Roll back", words, f'Type "{_PHRASE}"', accept, go)
        )
