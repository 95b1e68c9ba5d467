"""From the export to the everyday boot: the rehearsal, the trial and the commit."""

from functools import partial

from pydantic import SecretStr

from screens.backend import ProofBackend
from screens.choices import Way
from screens.guide import Guide
from screens.text import BAD, GOOD, finding_text, heading, lines, text
from screens.wait import WaitPage
from zinstall.model.errors import Stale
from zinstall.model.finding import Finding, blockers
from zinstall.model.plan import Layout
from zinstall.model.rehearsal import RehearsalResult
from zinstall.planner.wording import TRIAL_TEXT, rehearsal_text


class Proving(Guide):
    @property
    def _backend(self) -> ProofBackend:
        assert self.session.proof
        return self.session.proof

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

    def try_once(self, sync: Way, back: Way, even_if_stale: bool = False) -> None:
        async def arm(_: WaitPage) -> Stale | None:
            try:
                await self._backend.arm_trial(even_if_stale)
            except Stale as stale:
                return stale
            return None

        def offer_sync(stale: Stale) -> None:
            ways: dict[str, Way] = {
                "Sync again": sync,
                "Back": back,
                "Try it all the same, and leave those changes behind": partial(
                    self.try_once, sync, back, even_if_stale=True
                ),
            }
            self.offer("The copy is out of date", text(str(stale)), ways, back)

        def offer_reboot() -> None:
            reboot = partial(
                self.wait, "Rebooting", lambda _: self._backend.reboot(), self.app.exit, back
            )
            ways = {
                "Quit, and reboot later": partial(self.app.exit, TRIAL_TEXT),
                "Reboot now": reboot,
            }
            self.offer("Trial boot", text(TRIAL_TEXT), ways, back)

        def go_on(stale: Stale | None) -> None:
            offer_sync(stale) if stale else offer_reboot()

        self.wait("Trial boot", arm, go_on, back)

    def commit(self) -> None:
        title, home = "Keep the new system", self.session.navigator.go_home

        def finish(result: str) -> None:
            self.offer(title, text(result), {"Quit": self.app.exit, "Home": home}, home)

        def show(findings: list[Finding]) -> None:
            go = partial(self.wait, title, lambda _: self._backend.make_default(), finish, home)
            ways: dict[str, Way] = (
                {"Check again": self.commit, "Make it the default all the same": go}
                if blockers(findings)
                else {"Make it the one that starts": go}
            )
            self.offer(title, lines(*map(finding_text, findings)), ways | {"Not now": home}, home)

        self.wait(title, lambda _: self._backend.check_new_system(), show, home)
