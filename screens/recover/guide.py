from collections.abc import Awaitable, Callable

from screens.backend import RecoveryBackend
from screens.kit.choices import Way
from screens.kit.guide import Guide
from screens.kit.prompt import Prompt
from screens.kit.text import text
from zinstall.model.event import Event, Listener
from zinstall.model.journal import PASSPHRASE, Question
from zinstall.model.names import check_path


class RecoveryGuide(Guide):
    @property
    def backend(self) -> RecoveryBackend:
        assert self.session.recovery
        return self.session.recovery

    def interrupt(self) -> bool:
        return self.backend.interrupt()

    def locked(self, reason: str, again: Way, back: Way) -> None:
        self.ask_secret(reason, self.backend.add_passphrase, again, back)

    def perform(
        self,
        title: str,
        action: Callable[[Listener], Awaitable[Event | None]],
        done: Way,
        back: Way,
        asked: Callable[[Question], object] | None = None,
    ) -> None:
        def ended(end: Event | None) -> None:
            if end is None or end.outcome == "done":
                done()
            elif end.question and end.question.key == PASSPHRASE:
                self.locked(end.text, lambda: self.perform(title, action, done, back, asked), back)
            elif end.question and asked:
                asked(end.question)
            else:
                self.trouble(end.text, back)

        self.wait(title, lambda page: action(page.show), ended, back, changes_things=True)

    def ask_folder(self, default: str, then: Callable[[str], object]) -> None:
        chosen: list[str] = []

        def accept(line: str) -> str | None:
            try:
                chosen.append(check_path(line))
            except ValueError as error:
                return f"That cannot be used: {error}."
            return None

        words = text("Name an empty or new folder to mount it on.")
        self.app.push_screen(
            Prompt(
                self.session,
                "Where to mount it",
                words,
                "Folder",
                accept,
                lambda: then(chosen[0]),
                default,
            )
        )
