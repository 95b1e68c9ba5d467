from collections.abc import Mapping

from textual.content import Content

from screens.convert.pool import PoolPage
from screens.kit.page import MenuPage
from screens.kit.text import CAUTION, lines, text
from screens.session import Session
from zinstall.planner.checks.encryption import needs_console_access


class ConsolePage(MenuPage):
    HEADING = "Can you reach the console?"

    @classmethod
    def applies(cls, session: Session) -> bool:
        return needs_console_access(session.machine, session.answers)

    def words(self) -> Content:
        return lines(
            text(("You are connected over the network.", CAUTION)),
            "",
            "The encrypted system asks for its passphrase at every boot, before SSH starts. "
            "Without this machine's keyboard or a remote console, you would be locked out.",
            "",
            "To unlock it over SSH instead, set up dropbear-initramfs before you convert. "
            "It adds an SSH server to the initramfs, the small system that starts first and opens "
            "the pool. That works if initramfs-tools builds the initramfs, but not if dracut does.",
        )

    def ways(self) -> Mapping[str, Content | str]:
        return {
            "no": "No: go back to the choice of encryption",
            "yes": "Yes, I can type at this machine's console at every boot",
        }

    def present_way(self) -> str | None:
        return "yes" if self.session.answers.pool.console_access else "no"

    async def choose(self, key: str) -> None:
        self.session.answer("pool", console_access=key == "yes")
        if key == "yes":
            self.go_on()
        else:
            self.session.navigator.open_from_summary(PoolPage)
