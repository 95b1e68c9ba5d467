"""Choosing an installed system that is not running."""

from collections.abc import Mapping
from functools import partial

from textual.content import Content

from screens.kit.page import MenuPage
from screens.kit.source_passphrase import SourcePassphrasePage
from screens.kit.text import BAD, CAUTION, GOOD, finding_text, heading, lines, text
from screens.session import Session
from zinstall.model.answers import Source
from zinstall.model.errors import EXPLAINABLE, SourceLocked, explain
from zinstall.model.finding import blockers
from zinstall.model.systems import Discovery
from zinstall.model.text import printable, some_of


class SystemsPage(MenuPage):
    HEADING = "Choose the system to convert"
    KEYS = "Up/Down choose   Enter select   PgUp/PgDn scroll   Esc back"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._searching = not self._found.systems
        self._trouble = ""

    @classmethod
    def applies(cls, session: Session) -> bool:
        return session.discovery is not None

    @property
    def _found(self) -> Discovery:
        return self.session.discovery or Discovery()

    def on_mount(self) -> None:
        if self._searching:
            self.work_on(self._begin)

    async def _begin(self) -> None:
        await self.drawn()
        await self._search()
        if (saved := self.session.saved) and saved.source.root != "/":
            await self._open(saved.source, saved.source.root)

    async def _search(self) -> None:
        self._searching, self._trouble = True, ""
        await self.redraw()
        try:
            self.session.discovery = await self.session.backend.find_systems()
        except EXPLAINABLE as error:
            self._trouble = explain(error)
        self._searching = False
        await self.redraw()

    def words(self) -> Content:
        if self._searching:
            return text("Looking for installed systems. The disks are only read...")
        found = self._found
        rows: list[Content | str] = [
            "The system that you choose is opened read-only, and stays exactly as it is."
            if found.systems
            else text(("No installed system was found.", CAUTION)),
            "",
        ]
        if self._trouble:
            rows.append(text(("Stop: ", BAD), self._trouble))
        if found.locked:
            rows.append(
                text(("Locked: ", CAUTION), f"{some_of(found.locked, 12)}. A system may be inside.")
            )
        return lines(*rows, *(text(("Warning: ", CAUTION), p) for p in found.problems))

    def ways(self) -> Mapping[str, Content | str]:
        if self._searching:
            return {"wait": "Please wait"}
        found = self._found
        return {
            **{str(number): system.description for number, system in enumerate(found.systems)},
            **({"unlock": "Enter a passphrase for the locked volumes..."} if found.locked else {}),
            "search": "Look again",
        }

    def present_way(self) -> str | None:
        source = self.session.answers.source
        names = [(system.root, system.subvolume) for system in self._found.systems]
        chosen = (source.root, source.subvolume)
        return str(names.index(chosen)) if chosen in names else None

    async def choose(self, key: str) -> None:
        if key == "search":
            await self._search()
        elif key == "unlock":
            self._ask_to_unlock(f"Locked: {some_of(self._found.locked)}.")
        elif key.isdigit():
            system = self._found.systems[int(key)]
            await self._open(Source(root=system.root, subvolume=system.subvolume), system.device)

    def _ask_to_unlock(self, reason: str) -> None:
        self.app.push_screen(
            SourcePassphrasePage(self.session, reason, lambda: self.work_on(self._unlock))
        )

    async def _unlock(self) -> None:
        locked = self._found.locked
        await self._search()
        if not self._trouble and set(locked) <= set(self._found.locked):
            self._ask_to_unlock(f"That passphrase does not unlock {some_of(locked)}.")

    async def _open(self, source: Source, device: str) -> None:
        self.hint(printable(f"Opening {device}..."))
        try:
            await self.session.open_system(source)
        except SourceLocked as error:
            self.hint("")
            self.app.push_screen(
                SourcePassphrasePage(
                    self.session,
                    str(error),
                    lambda: self.work_on(partial(self._open, source, device)),
                )
            )
        except EXPLAINABLE as error:
            self._trouble = explain(error)
            await self.redraw()
        else:
            self.go_on()


class ChosenSystemPage(MenuPage):
    HEADING = "The system to convert"
    KEYS = SystemsPage.KEYS

    @classmethod
    def applies(cls, session: Session) -> bool:
        return SystemsPage.applies(session)

    def words(self) -> Content:
        session = self.session
        source, findings = session.answers.source, session.machine_findings
        inside = f", subvolume {source.subvolume}" if source.subvolume else ""
        name = session.machine.distribution.name
        rows: list[Content | str] = [heading(name), f"on {source.root}{inside}", ""]
        if reason := session.look_only_reason:
            rows.append(
                text(("Look only: ", CAUTION), f"{reason}, so the wizard only shows a plan.")
            )
        elif not findings:
            rows.append(text(("Nothing stands in the way of converting it.", GOOD)))
        return lines(*rows, *map(finding_text, findings))

    def ways(self) -> Mapping[str, Content | str]:
        onward = "Tour the wizard" if self.session.look_only_reason else "Convert this system"
        return {"on": onward, "back": "Choose another system"}

    def present_way(self) -> str | None:
        return "back" if blockers(self.session.machine_findings) else None

    async def choose(self, key: str) -> None:
        if key == "on":
            self.go_on()
        else:
            self.action_back()
