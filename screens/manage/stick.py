"""Making a rescue stick, for the day on which the converted system does not start."""

from collections.abc import Callable, Sequence
from functools import partial

from textual.content import Content

from screens.kit.choices import Way
from screens.kit.confirmation import order
from screens.kit.disk_list import DiskListPage
from screens.kit.guide import Guide
from screens.kit.prompt import Prompt
from screens.kit.text import BAD, CAUTION, GOOD, finding_text, lines, text
from screens.session import Session
from zinstall.model.disk import Disk
from zinstall.model.text import printable
from zinstall.planner.stick import stick_findings, stick_obstacles
from zinstall.planner.storage.disks import contents
from zinstall.planner.storage.erasing import consents_of

WAY = "Make a rescue stick, with ZFS and zinstall on it"
_ABOUT = (
    "Debian's own rescue media cannot read ZFS. This one can, and repairs a boot with no network. "
    "The stick that you choose is erased."
)
_BUILDING = (
    "The image is built from your Debian mirror first, and that includes compiling ZFS. The disk "
    "is only erased when the image is finished."
)
# The list of disks has asked for each.
_CONSENTS = consents_of(True, True, True)


class StickDiskPage(DiskListPage):
    HEADING = "Choose the stick"

    def __init__(self, session: Session, then: Callable[[Disk], None], back: Way) -> None:
        super().__init__(session)
        self._then, self._back = then, back

    def obstacles(self, disk: Disk) -> list[str]:
        return stick_obstacles(self.session.machine, disk, self.session.known)

    def rank(self, disk: Disk) -> tuple[bool, ...]:
        return bool(self.obstacles(disk)), disk.bus != "usb"

    def words(self) -> Content:
        return text(_ABOUT)

    def words_without_disk(self) -> Content:
        return text(("No disk is free for it. ", CAUTION), "Plug in a USB stick, and press R.")

    def take(self, disks: Sequence[Disk]) -> None:
        self._then(disks[0])

    def action_back(self) -> None:
        self._back()


class StickGuide(Guide):
    def start(self, back: Way) -> None:
        session = self.session

        async def look(_: object) -> StickDiskPage:
            session.known = session.backend.known_beside(await session.backend.status())
            await session.look()
            return StickDiskPage(session, partial(self._confirm, back), back)

        self.wait("Looking at the disks", look, self.app.switch_screen, back)

    def _confirm(self, back: Way, disk: Disk) -> None:
        session, phrase = self.session, order("erase", [disk])
        assert session.sticks
        missing = " and ".join(session.sticks.missing_packages())
        words = lines(
            text((f"Everything on {disk.path} will be erased.", BAD)),
            printable(f"{disk.description}. Contents: ") + contents(disk),
            *map(finding_text, stick_findings(session.machine, disk, session.known, _CONSENTS)),
            "",
            _BUILDING + f" apt installs {missing} for that." * bool(missing),
            "",
            f'To begin, type "{phrase}".',
        )

        def needs_phrase(line: str) -> str | None:
            is_typed = line.split() == phrase.split()
            return None if is_typed else f'Nothing is erased until you type "{phrase}".'

        write = partial(self._write, back, disk)
        self.app.push_screen(Prompt(session, "Rescue stick", words, "Phrase", needs_phrase, write))

    def _write(self, back: Way, disk: Disk) -> None:
        sticks = self.session.sticks
        assert sticks
        words = lines(
            text((f"{disk.path} is a rescue stick now, and was read back whole.", GOOD)),
            "Start this machine from it once, so that you know how before you need to.",
        )
        self.wait(
            "Making the rescue stick",
            lambda page: sticks.write(disk, "", _CONSENTS, page.show_progress),
            lambda _: self.offer("Rescue stick", words, {"Back": back}, back),
            back,
            changes_things=True,
        )
