from collections.abc import Iterable

from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import Form
from screens.kit.text import text
from screens.kit.widgets import Entry, Field, Picker
from zinstall.model.names import check_mail_address
from zinstall.planner.upkeep import RETENTION_TEXT

_SCRUB = {
    "monthly": "Each pool is scrubbed once a month, to find damage while it can still be mended.",
    "weekly": "A weekly scrub finds damage sooner, but keeps the disks busy for a while each week.",
    "none": "Without scrubs, damage stays unseen until a file is read, or you run `zpool scrub`.",
}
_SNAPSHOTS = {
    "no": "There are only the snapshots that you take yourself.",
    "yes": (
        f"The program sanoid takes snapshots automatically, and keeps {RETENTION_TEXT}. It leaves "
        "out caches, container stores and /boot. Deleted files take room until their snapshots "
        "expire."
    ),
}
_ENVIRONMENTS = {
    "no": "Nothing is saved before an upgrade. `zinstall snapshots enable` turns that on later.",
    "yes": (
        "The system is saved before each run of apt, as a boot environment that GRUB's menu "
        "offers. If an upgrade fails to boot twice, the machine goes back by itself."
    ),
}
_MAIL = (
    "ZFS's event daemon, zed, mails reports of failing disks to this address. The system needs a "
    "working `mail` program for that."
)


class UpkeepPage(Form):
    HEADING = "Upkeep"

    def body(self) -> Iterable[Widget]:
        upkeep = self.session.answers.upkeep
        yield Static(
            text(
                "Choose what the new system does by itself. All of it can be changed later. "
                "A scrub reads all the data in a pool, and checks it for damage."
            ),
            classes="intro",
        )
        yield Picker("Scrubs", _SCRUB, upkeep.scrub, "scrub")
        yield Picker("Snapshots", _SNAPSHOTS, "yes" if upkeep.snapshots else "no", "snapshots")
        undoing = "yes" if upkeep.boot_environments else "no"
        yield Picker("Undo upgrades", _ENVIRONMENTS, undoing, "environments")
        yield Field("Mail to", Entry(upkeep.mail or "", _MAIL, "mail", when_empty="root"))

    def keep(self) -> str | None:
        snapshots, mail = self.value("snapshots") == "yes", self.value("mail").strip()
        self.session.answer("upkeep", scrub=self.value("scrub"), snapshots=snapshots)
        self.session.answer("upkeep", boot_environments=self.value("environments") == "yes")
        try:
            self.session.answer("upkeep", mail=check_mail_address(mail) if mail else None)
        except ValueError as error:
            return f"That {error}."
        return None
