from collections.abc import Callable, Iterable

from pydantic import SecretStr
from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import Form
from screens.kit.text import lines
from screens.kit.widgets import Entry, Field
from screens.session import Session
from zinstall.model.names import check_passphrase
from zinstall.planner.defaults import settled

_ADVICE = (
    "You type this at every boot, before the system starts. Nobody can recover it for you.",
    "",
    "Use at least 8 characters. Plain letters and digits are safest, since the keyboard layout "
    "can be different so early in the boot.",
)


class PassphrasePage(Form):
    HEADING = "Passphrase"
    KEYS = "Enter continue   Esc back"
    REASON = "The pool is encrypted. Type its passphrase to go on."
    is_new = True

    @classmethod
    def applies(cls, session: Session) -> bool:
        encryption = settled(session.machine, session.answers).pool.encryption
        return encryption != "none" and not session.look_only_reason

    def body(self) -> Iterable[Widget]:
        known = self.session.passphrase.get_secret_value() if self.session.passphrase else ""
        yield Static(lines(*_ADVICE) if self.is_new else lines(self.REASON), classes="intro")
        yield Field("Passphrase", Entry(known, name="first", secret=True))
        if self.is_new:
            yield Field("The same again", Entry(known, name="second", secret=True))

    def action_submit(self) -> None:
        if self.is_new and self.focused and self.focused.name == "first":
            self.focus_next()
        elif problem := self.keep():
            self._start_afresh(problem)
        else:
            self.go_on()

    def _start_afresh(self, problem: str) -> None:
        """What cannot be seen cannot be corrected."""
        for entry in self.query(Entry):
            entry.value = ""
        first = self.query(Entry).first()
        first.explanation = problem
        self.set_focus(first)
        self.complain(problem)

    def keep(self) -> str | None:
        # An earlier one must not stay in force for somebody who believes it replaced.
        self.session.passphrase = None
        try:
            passphrase = check_passphrase(self.value("first"))
        except ValueError as error:
            return f"That cannot be used: {error}."
        if self.is_new and passphrase != self.value("second"):
            return "The two passphrases differ. Type both again."
        self.session.passphrase = SecretStr(passphrase)
        return None


class UnlockPage(PassphrasePage):
    """The same question, for a run that is being taken up again."""

    def __init__(
        self,
        session: Session,
        is_new: bool,
        then: Callable[[], object],
        problem: str = "",
        back: Callable[[], object] | None = None,
    ) -> None:
        super().__init__(session)
        self.is_new, self._then, self._problem = is_new, then, problem
        self._back = back or session.navigator.go_home

    def on_descendant_focus(self) -> None:
        if self._problem:
            self.call_after_refresh(self.complain, self._problem)

    def go_on(self) -> None:
        self._then()

    def action_back(self) -> None:
        self._back()
