"""From the export to the everyday boot: the rehearsal, the trial and the commit."""

from collections.abc import Awaitable, Callable
from functools import partial

from pydantic import SecretStr

from screens.backend import FirstBootBackend
from screens.kit.choices import Way
from screens.kit.guide import Guide
from screens.kit.source_passphrase import SourcePassphrasePage
from screens.kit.text import BAD, GOOD, finding_text, heading, lines, text
from screens.kit.wait import WaitPage
from zinstall.model.errors import Stale
from zinstall.model.finding import Finding, blockers
from zinstall.model.journal import SOURCE_PASSPHRASE
from zinstall.model.layout import Layout
from zinstall.model.rehearsal import RehearsalResult
from zinstall.planner.text.wording import TRIAL_TEXT, rehearsal_text


def rehearsal_ways(layout: Layout) -> dict[str, str]:
    """A shared disk is in use, so no virtual machine can have it."""
    return (
        {} if layout.disks[0].is_shared else {"rehearse": "Rehearse the boot in a virtual machine"}
    )


class FirstBootGuide(Guide):
    @property
    def _backend(self) -> FirstBootBackend:
        assert self.session.first_boot
        return self.session.first_boot

    def rehearse(self, layout: Layout, back: Way) -> None:
        passphrase = self.session.passphrase

        def take(typed: SecretStr) -> None:
            nonlocal passphrase
            passphrase = typed

        def show(result: RehearsalResult) -> None:
            verdict = text((rehearsal_text(result), GOOD if result.passed else BAD))
            words = lines(verdict, "", heading("The console's last lines"), *result.console)
            self.offer("Rehearsal", verdict if result.passed else words, {"Go on": back}, back)

        def start() -> None:
            title = "Booting the new disk in a virtual machine"
            self.wait(
                title, lambda page: self._backend.rehearse(passphrase, page.show_line), show, back
            )

        if layout.encrypted and passphrase is None:
            self.ask_secret("The rehearsal has to unlock the pool.", take, start, lambda: None)
        else:
            start()

    def locked(self, reason: str, again: Way, back: Way) -> None:
        self.app.push_screen(SourcePassphrasePage(self.session, reason, again, back))

    def check_copy(self, sync: Way, back: Way) -> None:
        """For a firmware that cannot be told to start the new disk."""
        words = text("The new disk can be chosen in the firmware's boot menu now.")
        ready = partial(self.offer, "The copy is ready", words, {"Go on": back}, back)
        self._unless_stale(self._backend.check_copy, ready, sync, back)

    def reboot(self, back: Way, last_words: str | None = None) -> None:
        self.wait(
            "Rebooting", lambda _: self._backend.reboot(), lambda _: self.app.exit(last_words), back
        )

    def try_once(self, sync: Way, back: Way) -> None:
        ways: dict[str, Way] = {
            "Quit, and reboot later": partial(self.app.exit, TRIAL_TEXT),
            "Reboot now": partial(self.reboot, back),
        }
        armed = partial(self.offer, "Trial boot", text(TRIAL_TEXT), ways, back)
        self._unless_stale(self._backend.arm_trial, armed, sync, back)

    def _unless_stale(
        self, work: Callable[[bool], Awaitable[None]], then: Way, sync: Way, back: Way
    ) -> None:
        async def attempt(even_if_stale: bool, _: WaitPage) -> Stale | None:
            try:
                await work(even_if_stale)
            except Stale as stale:
                return stale
            return None

        def start(even_if_stale: bool) -> None:
            title = "Looking for changes since the copy"
            self.wait(title, partial(attempt, even_if_stale), go_on, back)

        def go_on(stale: Stale | None) -> None:
            ways: dict[str, Way] = {
                "Sync again: bring the copy up to date": sync,
                "Back": back,
                "Go on all the same, and leave those changes behind": partial(start, True),
            }
            if stale:
                self.offer("The copy is out of date", text(str(stale)), ways, back)
            else:
                then()

        start(False)

    def commit(self) -> None:
        title, home = "Commit: keep the new system", self.session.navigator.go_home

        def finish(result: str) -> None:
            self.offer(title, text(result), {"Quit": self.app.exit, "Home": home}, home)

        def show(findings: list[Finding]) -> None:
            go = partial(self.wait, title, lambda _: self._backend.make_default(), finish, home)
            ways: dict[str, Way] = (
                {"Check again": self.commit, "Make it the one that starts all the same": go}
                if blockers(findings)
                else {"Make it the one that starts": go}
            )
            if locked := next((f for f in findings if f.code == SOURCE_PASSPHRASE), None):
                unlock = partial(self.locked, locked.message, self.commit, lambda: None)
                ways = {"Unlock the old disk": unlock, **ways}
            self.offer(title, lines(*map(finding_text, findings)), ways | {"Not now": home}, home)

        self.wait(title, lambda _: self._backend.check_new_system(), show, home)
