from collections.abc import Iterable

from textual.widget import Widget
from textual.widgets import Static

from screens.page import Form, Scroller
from screens.text import text
from screens.widgets import Picker
from zinstall.model.answers import Datasets
from zinstall.model.plan import Dataset
from zinstall.planner.plan import make_plan

_OPTIONAL = {
    "create": "It gets snapshots of its own, and is left alone when the system is rolled back.",
    "drop": "Its files are still copied, into the dataset above it, and roll back with that.",
}


class DatasetsPage(Form):
    HEADING = "Datasets"

    def body(self) -> Iterable[Widget]:
        session = self.session
        layout = make_plan(
            session.machine, session.answers.but(datasets=Datasets()), session.run_id
        ).layout
        datasets = (
            sorted((d for d in layout.datasets if d.mountpoint), key=lambda d: d.mountpoint or "")
            if layout
            else []
        )
        width = min(max((len(d.mountpoint or "") for d in datasets), default=0) + 4, 30)
        yield Static(
            text("Each dataset is snapshotted and rolled back by itself."), classes="intro"
        )
        yield Scroller(*(self._row(dataset, width) for dataset in datasets))

    def _row(self, dataset: Dataset, width: int) -> Picker:
        place = dataset.mountpoint or ""
        detail = dataset.name + (
            " (no auto-snapshots)" if "com.sun:auto-snapshot" in dataset.properties else ""
        )
        choices = _OPTIONAL if dataset.optional else {"create": "The system needs this one."}
        value = "drop" if place in self.session.answers.datasets.drop else "create"
        return Picker(place, choices, value, place, detail, width)

    def keep(self) -> None:
        dropped = (picker.name for picker in self.query(Picker) if picker.value == "drop")
        self.session.answer("datasets", drop=tuple(dropped))
