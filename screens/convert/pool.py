from collections.abc import Iterable

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import Form
from screens.kit.text import finding_text, lines, text
from screens.kit.widgets import Entry, Field, Picker
from zinstall.model.names import check_pool_name
from zinstall.planner.defaults import settled

COMPRESSION = {
    "zstd": "zstd saves the most room for little processor time. It can be changed later.",
    "lz4": "lz4 is the lightest on the processor, but saves less room. It can be changed later.",
    "off": "Turning compression off uses more room, and is rarely faster.",
}
_ENCRYPTION = {
    "none": "Anyone who has the disk can read it. Encryption cannot be added later.",
    "native": (
        "ZFS's own encryption asks for a passphrase at every boot. It hides the files, and can "
        "send backups still encrypted. Anyone with the disk can still read /boot and the names of "
        "the datasets, which are the pool's filesystems."
    ),
    "luks": (
        "Linux's usual disk encryption asks for a passphrase at every boot. LUKS hides all but "
        "/boot and allows several passphrases, but it encrypts once for each disk, which costs "
        "more time."
    ),
}


class PoolPage(Form):
    HEADING = "Pool options"

    def body(self) -> Iterable[Widget]:
        pool = settled(self.session.machine, self.session.answers).pool
        yield Static(
            text(
                "There will be two pools. The small boot pool holds /boot, and has only the "
                "features that the boot loader, GRUB, can read. The root pool holds everything "
                "else."
            ),
            classes="intro",
        )
        yield Picker(
            "Encryption", _ENCRYPTION, pool.encryption or "none", "encryption", "permanent"
        )
        yield Picker("Compression", COMPRESSION, pool.compression, "compression")
        unique = "No other pool on this machine may have the same name."
        yield Field("Root pool name", Entry(pool.name, unique, "name"))
        yield Field("Boot pool name", Entry(pool.boot_name, unique, "boot_name"))
        yield Static(self._cautions(), id="cautions", classes="last")

    def _cautions(self) -> Content:
        findings = self.session.plan().findings
        shown = ("stays-encrypted", "decrypts", "no-aes")
        return lines(*(finding_text(f) for f in findings if f.code in shown))

    def on_picker_changed(self, event: Picker.Changed) -> None:
        """Only this sets the encryption: one that is left alone goes on following the source."""
        if event.picker.name == "encryption":
            self.session.answer("pool", encryption=event.picker.value)
        self.query_one("#cautions", Static).update(self._cautions())

    def keep(self) -> str | None:
        session = self.session
        session.answer("pool", compression=self.value("compression"))
        try:
            name, boot_name = (
                check_pool_name(self.value(key).strip()) for key in ("name", "boot_name")
            )
        except ValueError as error:
            return f"That name cannot be used: {error}."
        if name == boot_name:
            return "The two pools need different names."
        session.answer("pool", name=name, boot_name=boot_name)
        return next((f.message for f in session.plan().findings if f.code == "pool-name"), None)
