from collections.abc import Mapping

from textual.content import Content

from screens.kit.page import MenuPage
from screens.kit.text import heading, lines
from screens.session import Session
from zinstall.model.job import Packages
from zinstall.planner.defaults import settled
from zinstall.planner.packages import Storage, describe_packages, missing_packages


class PrerequisitesPage(MenuPage):
    HEADING = "Missing packages"

    @classmethod
    def applies(cls, session: Session) -> bool:
        return bool(describe_packages(_missing(session)))

    def words(self) -> Content:
        packages = _missing(self.session)
        rows: list[Content | str] = [
            heading("These are missing"),
            *(f"- {line}" for line in describe_packages(packages)),
            "",
            "They are fetched with apt after you confirm, and before any disk is changed. "
            "Packages that change how a system boots are installed only in the copy. One example "
            "is ZFS's part of the initramfs, the small system that starts first.",
        ]
        if "zfs-dkms" in (*packages.host, *packages.target):
            rows += [
                "",
                "ZFS is compiled here, which takes some minutes. "
                "Its licence is the CDDL, so the result is for your own use and may not be "
                "passed on with the kernel.",
            ]
        return lines(*rows)

    def ways(self) -> Mapping[str, Content | str]:
        return {"yes": "Install them when the conversion starts", "no": "Do not install anything"}

    def present_way(self) -> str:
        return "no" if self.session.declines_packages else "yes"

    async def choose(self, key: str) -> None:
        self.session.declines_packages = key == "no"
        self.session.answer("prerequisites", install=key == "yes")
        self.go_on()


def _missing(session: Session) -> Packages:
    return missing_packages(
        session.machine,
        Storage.chosen(settled(session.machine, session.answers)),
        session.answers.upkeep,
    )
