from collections.abc import Iterable

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import Form
from screens.kit.text import CAUTION, heading, lines, text
from screens.kit.widgets import Picker
from zinstall.model.answers import ASHIFTS
from zinstall.model.text import size_text, some_of
from zinstall.planner.storage.disks import ashift_of


class AshiftPage(Form):
    HEADING = "Sector size (ashift)"

    def body(self) -> Iterable[Widget]:
        disks = self.session.disks
        disk = max(disks, key=lambda disk: ashift_of(disk).value)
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
        if others := [f"{ashift_of(d).value} for {d.path}" for d in disks if d is not disk]:
            rows += ["", f"Also detected: {some_of(others, 7)}. The largest suits every disk."]
        if doubtful := [d.path for d in disks if ashift_of(d).sector_mismatch]:
            advice = "Connect it the way it will stay."
            rows.append(
                text((f"The disk and its adapter disagree: {some_of(doubtful)}. {advice}", CAUTION))
            )
        largest_sector = max(d.logical_sector or 512 for d in disks)
        yield Static(lines(*rows), classes="intro")
        choices = {
            "auto": (
                f"Uses the detected {found.value}. Keep it unless you know the true sector size."
            )
        }
        for value in (value for value in ASHIFTS if 2**value >= largest_sector):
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
        yield Picker(
            "ashift", choices, str(self.session.answers.pool.ashift), "ashift", "permanent"
        )

    def keep(self) -> None:
        value = self.value("ashift")
        self.session.answer("pool", ashift=value if value == "auto" else int(value))
