from collections.abc import Callable, Iterable

from textual.widget import Widget
from textual.widgets import Static

from screens.convert.pool import COMPRESSION
from screens.kit.page import Form
from screens.kit.text import heading, lines
from screens.kit.widgets import Entry, Field, Picker
from screens.session import Session
from zinstall.model.answers import RECORD_SIZES, Tuning
from zinstall.model.sizes import KIB, MIB, parse_size, short_size
from zinstall.model.text import printable

_DEFAULT = "default"
_USUAL_RECORD = 128 * KIB
_SNAPSHOTS = {
    _DEFAULT: "Automatic snapshots include it, unless it holds only caches or temporary files.",
    "yes": "Automatic snapshots include it. You can fetch old versions, but they take room.",
    "no": "Automatic snapshots leave it out. That saves room, but leaves nothing to go back to.",
}
_QUOTA = (
    "Type the most room that this dataset and those below it may take, such as 20G. Once that is "
    "used up, writes fail."
)


class TuningPage(Form):
    """The properties of one dataset, over the list of them all."""

    HEADING = "Tune a dataset"
    KEYS = "Up/Down move   Left/Right change   Enter accept   Esc cancel"

    def __init__(
        self, session: Session, folder: str, tuning: Tuning, then: Callable[[Tuning], object]
    ) -> None:
        super().__init__(session)
        self._folder, self._tuning, self._then = folder, tuning, then

    def body(self) -> Iterable[Widget]:
        tuning = self._tuning
        yield Static(
            lines(
                heading(printable(f"The dataset at {self._folder}")),
                "All of these can be changed later, though files that are already written keep "
                "their compression and their recordsize, which is the dataset's largest block.",
            ),
            classes="intro",
        )
        sizes = {
            _DEFAULT: (
                "It takes the recordsize of the dataset above it. That is normally 128K, which "
                "suits most files."
            ),
            **{short_size(size): _record_size_cost(size) for size in RECORD_SIZES},
        }
        yield Picker("Recordsize", sizes, tuning.recordsize or _DEFAULT, "recordsize")
        compression = {_DEFAULT: "It is compressed like the dataset above it.", **COMPRESSION}
        yield Picker("Compression", compression, tuning.compression or _DEFAULT, "compression")
        yield Field("Quota", Entry(tuning.quota or "", _QUOTA, "quota", when_empty="none"))
        snapshots = {None: _DEFAULT, True: "yes", False: "no"}[tuning.snapshots]
        yield Picker("Snapshots", _SNAPSHOTS, snapshots, "snapshots")

    def keep(self) -> str | None:
        chosen = {p.name: p.value for p in self.query(Picker) if p.value != _DEFAULT}
        try:
            self._tuning = Tuning(
                recordsize=chosen.get("recordsize"),
                compression=chosen.get("compression"),
                quota=self.value("quota").strip() or None,
                snapshots=chosen["snapshots"] == "yes" if "snapshots" in chosen else None,
            )
        except ValueError:
            return "The quota needs its unit, such as 500M or 20G."
        if self._tuning.quota and parse_size(self._tuning.quota) < MIB:
            return "The quota must be at least 1M."
        return None

    def go_on(self) -> None:
        self.app.pop_screen()
        self._then(self._tuning)

    def action_back(self) -> None:
        self.app.pop_screen()


def _record_size_cost(size: int) -> str:
    if size < _USUAL_RECORD:
        return (
            "Small blocks are faster for small writes inside large files, as in databases, but "
            "they compress less."
        )
    if size > _USUAL_RECORD:
        return "Large blocks suit large files that are written once, but are slow to edit in place."
    return "This is the usual size, which suits most files."
