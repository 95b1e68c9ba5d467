from collections.abc import Iterable

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.page import Form
from screens.text import CAUTION, heading, lines, text
from screens.widgets import Picker
from zinstall.model.answers import ASHIFTS
from zinstall.model.text import size_text
from zinstall.planner.disks import ashift_of


class AshiftPage(Form):
    HEADING = "Sector size (ashift)"

    def body(self) -> Iterable[Widget]:
        disk = self.session.disk
        assert disk
        found = ashift_of(disk)
        rows: list[Content | str] = [
            "ashift sets the smallest block that the pool writes. It is permanent.",
            "",
            heading(
                f"Detected for {disk.path}: {found.value}, which is {size_text(2**found.value)} "
                f"({found.confidence})"
            ),
            *(f"  {line}" for line in found.evidence),
            found.reason,
        ]
        if found.sector_mismatch:
            rows.append(
                text(
                    ("The disk and its adapter disagree. Connect it the way it will stay.", CAUTION)
                )
            )
        yield Static(lines(*rows), classes="intro")
        choices = {
            "auto": (
                f"Uses the detected {found.value}. Keep it unless you know this disk's true "
                "sector size."
            )
        }
        for value in (value for value in ASHIFTS if 2**value >= (disk.logical_sector or 512)):
            if value < found.value:
                cost = (
                    "Saves a little room, and makes writes slow for good if the real sectors are "
                    "larger."
                )
            else:
                cost = (
                    "The detected value."
                    if value == found.value
                    else "Safe, but small files take more room."
                )
            choices[str(value)] = f"Blocks of {size_text(2**value)}. {cost}"
        yield Picker("ashift", choices, str(self.session.answers.pool.ashift), "ashift")

    def keep(self) -> None:
        value = self.value("ashift")
        self.session.answer("pool", ashift=value if value == "auto" else int(value))
