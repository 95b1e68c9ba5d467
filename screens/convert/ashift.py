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
            "ZFS stores data in a pool. ashift is the pool's smallest block, as a power of two "
            "(12 is 4,096 bytes). It is permanent, and should suit the disk's sectors.",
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
            advice = "They report different sector sizes, so connect it the way it will stay."
            rows.append(
                text((f"The disk and its adapter disagree: {some_of(doubtful)}. {advice}", CAUTION))
            )
        largest_sector = max(d.logical_sector or 512 for d in disks)
        yield Static(lines(*rows), classes="intro")
        choices = {
            "auto": (
                f"zinstall uses the value that it detected, {found.value}. Keep that unless you "
                "know the true sector size."
            )
        }
        for value in (value for value in ASHIFTS if 2**value >= largest_sector):
            if value < found.value:
                cost = (
                    "That saves a little room, but makes writes slow for good if the real sectors "
                    "are larger."
                )
            else:
                cost = (
                    "That is the detected value."
                    if value == found.value
                    else "That is safe, but small files take more room."
                )
            choices[str(value)] = f"The smallest block is {size_text(2**value)}. {cost}"
        yield Picker(
            "ashift", choices, str(self.session.answers.pool.ashift), "ashift", "permanent"
        )

    def keep(self) -> None:
        value = self.value("ashift")
        self.session.answer("pool", ashift=value if value == "auto" else int(value))
