from collections.abc import Mapping

from textual.content import Content

from screens.kit.page import MenuPage
from screens.kit.text import lines
from screens.session import Session

_WAYS = {True: "yes", False: "no", None: "back"}


class HasBackupPage(MenuPage):
    HEADING = "Do you have a backup?"

    @classmethod
    def applies(cls, session: Session) -> bool:
        return session.answers.target.shares_disk

    def words(self) -> Content:
        return lines(
            "This changes a disk that holds your files. A power cut does them no harm, but a "
            "faulty disk or a mistake would.",
            "",
            "The conversion is the same with either answer, which is kept in its journal.",
        )

    def ways(self) -> Mapping[str, Content | str]:
        # An Enter that was meant for the page before must not claim a backup.
        return {
            "back": "Not yet: go back to the summary",
            "yes": "Yes, I have a backup of this disk",
            "no": "No, and I go on all the same",
        }

    def present_way(self) -> str:
        return _WAYS[self.session.answers.target.has_backup]

    async def choose(self, key: str) -> None:
        self.session.answer("target", has_backup=None if key == "back" else key == "yes")
        if key == "back":
            self.action_back()
        else:
            self.go_on()
