from collections.abc import Iterable

from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import Form
from screens.kit.text import text
from screens.kit.widgets import Entry, Field, Picker
from zinstall.model.names import check_mail_address
from zinstall.planner.upkeep import RETENTION_TEXT

_SCRUB = {
    "monthly": "Reads everything once a month, to find damage while it can still be mended.",
    "weekly": "Finds damage sooner. The disks are busy for a while every week.",
    "none": "Damage stays unseen until a file is read, or you run `zpool scrub`.",
}
_SNAPSHOTS = {
    "no": "There are only the snapshots that you take yourself.",
    "yes": (
        f"sanoid keeps {RETENTION_TEXT}, but none of caches, container stores or /boot. Deleted "
        "files take room until those expire."
    ),
}
_MAIL = "Where zed reports a failing disk. The system needs a working `mail` program for that."


class UpkeepPage(Form):
    HEADING = "Upkeep"

    def body(self) -> Iterable[Widget]:
        upkeep = self.session.answers.upkeep
        yield Static(
            text("What the new system does by itself. All of it can be changed later."),
            classes="intro",
        )
        yield Picker("Scrubs", _SCRUB, upkeep.scrub, "scrub")
        yield Picker("Snapshots", _SNAPSHOTS, "yes" if upkeep.snapshots else "no", "snapshots")
        yield Field("Mail to", Entry(upkeep.mail or "", _MAIL, "mail", when_empty="root"))

    def keep(self) -> str | None:
        snapshots, mail = self.value("snapshots") == "yes", self.value("mail").strip()
        self.session.answer("upkeep", scrub=self.value("scrub"), snapshots=snapshots)
        try:
            self.session.answer("upkeep", mail=check_mail_address(mail) if mail else None)
        except ValueError as error:
            return f"That {error}."
        return None
