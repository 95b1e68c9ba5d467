"""What can be done with a pool that is mounted."""

from functools import partial

from screens.kit.choices import Way
from screens.kit.terminal import in_the_terminal
from screens.kit.text import CAUTION, GOOD, finding_text, lines, text
from screens.recover.guide import RecoveryGuide
from screens.recover.repairing import Repairing
from screens.recover.snapshots import Snapshots
from zinstall.model.recovery import RecoveryJournal
from zinstall.model.text import some_of
from zinstall.planner.recovery.wording import opened_text

_GREETING = "This shell is inside the recovered system."


class Opened(RecoveryGuide):
    def show(self) -> None:
        home, journal = self.session.navigator.go_home, self.backend.journal()
        if journal is None:
            home()
            return
        ways = self._ways(journal) if journal.is_mounted else {}
        ways |= {"Release it: close the pool, so that its disk can be unplugged": self._release}
        state = (
            text((opened_text(journal), GOOD))
            if journal.is_mounted
            else text((f"{journal.opening.pools[0].name} was left half open.", CAUTION))
        )
        words = lines(
            state,
            *(
                f"The snapshot @{view.snapshot} is under {view.at}."
                for view in journal.opening.views[1:]
            ),
            *map(finding_text, journal.findings),
            "",
            *(f"  {found.place:16} {found.source}" for found in journal.mounted),
        )
        self.offer("Recovery", words, ways | {"Quit, and leave it open": self.app.exit}, home)

    def _ways(self, journal: RecoveryJournal) -> dict[str, Way]:
        ways: dict[str, Way] = {}
        if journal.locked:
            mount = partial(self.backend.mount, journal.opening.options)
            again = partial(self.perform, "Unlocking", mount, self.show, self.show)
            reason = f"Still locked: {some_of(journal.locked)}."
            ways["Enter another passphrase..."] = partial(self.locked, reason, again, self.show)
        if journal.opening.root:
            repairing = Repairing(self.app, self.session)
            ways["Find out why it does not boot"] = partial(repairing.start, journal, self.show)
            ways["Open a shell in it"] = partial(
                self.wait,
                "Shell",
                lambda _: in_the_terminal(self.app, _GREETING, self.backend.shell),
                lambda _: self.show(),
                self.show,
            )
        snapshots = Snapshots(self.app, self.session)
        ways["Snapshots: fetch files, or roll back"] = partial(snapshots.start, journal, self.show)
        return ways

    def _release(self) -> None:
        home = self.session.navigator.go_home
        words = text(("Released. ", GOOD), "The pool is closed, and its disk can be unplugged.")
        done = partial(self.offer, "Recovery", words, {"Quit": self.app.exit, "Home": home}, home)
        self.perform("Releasing", self.backend.release, done, self.show)
