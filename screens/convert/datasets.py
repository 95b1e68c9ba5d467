from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Static

from screens.convert.tuning import TuningPage
from screens.kit.page import Form, Scroller
from screens.kit.prompt import Prompt
from screens.kit.text import text
from screens.kit.widgets import Picker
from screens.session import Session
from zinstall.model.answers import Datasets, Tuning
from zinstall.model.layout import Dataset
from zinstall.model.names import check_path
from zinstall.model.paths import GRUB_FOLDER, STATE_FOLDER
from zinstall.planner.plan import make_plan
from zinstall.planner.source.mounts import plan_mounts
from zinstall.planner.storage.datasets import DatasetRules, optional_places, suggested_record_sizes

_CREATE = (
    "This folder gets a dataset with snapshots of its own, and is left alone when the system is "
    "rolled back."
)
_DROP = (
    "This folder gets no dataset. Its files are still copied, into the dataset above it, and roll "
    "back with that."
)


class DatasetsPage(Form):
    HEADING = "Datasets"
    KEYS = "Up/Down move   Left/Right change   A add   T tune   Enter continue   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("a,A", "add"), Binding("t,T", "tune")]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        machine, answers, chosen = session.machine, session.answers, session.answers.datasets
        self._mounts = plan_mounts(machine, answers.source)
        self._standard = optional_places(machine, answers.but(datasets=Datasets()), self._mounts)
        self._suggested = suggested_record_sizes(machine, answers, self._mounts)
        self._added, self._dropped = set(chosen.add), set(chosen.drop)
        # A suggestion that was turned down is ready to be taken after all.
        self._tunings = {
            place: Tuning(recordsize=size)
            for place, (_, size) in self._suggested.items()
            if place in self._dropped
        } | chosen.tune

    def _datasets(self) -> dict[str, Dataset]:
        """By mount point, with those that are dropped."""
        session = self.session
        answers = session.answers.but(
            datasets=Datasets().but(add=tuple(self._added), tune=self._tunings)
        )
        layout = make_plan(session.machine, answers, session.run_id).layout
        found = {d.mountpoint: d for d in (layout.datasets if layout else ()) if d.mountpoint}
        return dict(sorted(found.items()))

    def body(self) -> Iterable[Widget]:
        datasets = self._datasets()
        width = min(max(map(len, datasets), default=0) + 4, 30)
        yield Static(
            text(
                "A dataset is a filesystem in a pool, and a snapshot is a read-only record of it "
                "at one instant. Each dataset has its own snapshots, and can be rolled back "
                "(returned to one of them) by itself."
            ),
            classes="intro",
        )
        yield Scroller(*(self._row(place, dataset, width) for place, dataset in datasets.items()))

    def _row(self, place: str, dataset: Dataset, width: int) -> Picker:
        choices = {"create": _CREATE, "drop": _DROP}
        if not dataset.optional:
            choices = {"create": "The system needs this dataset, so it cannot be dropped."}
        elif place in self._suggested:
            kind, size = self._suggested[place]
            choices["create"] = (
                f"It holds {kind}, and writes faster with a recordsize of {size}. "
                "The recordsize is a dataset's largest block."
            )
        settings = _settings_text(dataset, self._tunings.get(place, Tuning()))
        detail = f"{dataset.name} ({settings})" if settings else dataset.name
        value = "drop" if place in self._dropped else "create"
        return Picker(place, choices, value, place, detail, width)

    def _note_drops(self) -> None:
        self._dropped = {row.name or "" for row in self.query(Picker) if row.value == "drop"}

    async def _redraw(self, place: str) -> None:
        await self.recompose()
        row = next(row for row in self.query(Picker) if row.name == place)
        self.set_focus(row)
        self.call_after_refresh(row.scroll_visible, animate=False)

    def action_add(self) -> None:
        self._note_drops()
        words = text(
            "Name a folder that is to be a dataset, with snapshots and settings of its own. "
            "It is then left alone when the system is rolled back."
        )
        added: list[str] = []

        def accept(line: str) -> str | None:
            try:
                added.append(self._add(line))
            except ValueError as error:
                return f"That cannot be used: {error}."
            return None

        self.app.push_screen(
            Prompt(
                self.session,
                "Add a dataset",
                words,
                "Folder",
                accept,
                lambda: self.call_later(self._redraw, added[0]),
            )
        )

    def _add(self, line: str) -> str:
        path = check_path(line)
        place = self.session.machine.folders.get(path, path)
        if obstacle := DatasetRules(self.session.answers, self._mounts).obstacle_to_adding(place):
            raise ValueError(obstacle)
        if place in self._datasets() and place not in self._dropped:
            raise ValueError("it has a dataset already")
        self._added.add(place)
        self._dropped.discard(place)
        return place

    def action_tune(self) -> None:
        self._note_drops()
        if not (place := self.focused and self.focused.name):
            return
        if place in ("/boot", GRUB_FOLDER):
            self.complain(f"{place} has to stay as GRUB needs it, and so cannot be tuned.")
        elif place == STATE_FOLDER:
            self.complain(f"{place} is zinstall's own, and cannot be tuned.")
        elif place in self._dropped:
            self.complain("A dataset that is dropped cannot be tuned.")
        else:
            tuning = self._tunings.get(place, Tuning())
            self.app.push_screen(
                TuningPage(self.session, place, tuning, partial(self._tune, place))
            )

    def _tune(self, place: str, tuning: Tuning) -> None:
        self._tunings[place] = tuning
        self.call_later(self._redraw, place)

    def keep(self) -> None:
        """Only what is listed is kept, so that no answer names a folder that was since left out."""
        if not self.query(Picker):  # nothing is laid out, which says nothing about these answers
            return
        self._note_drops()
        created = [row.name or "" for row in self.query(Picker) if row.value == "create"]
        self.session.answer(
            "datasets",
            drop=tuple(place for place in self._standard if place in self._dropped),
            add=tuple(p for p in created if p in self._added and p not in self._standard),
            tune={p: t for p, t in self._tunings.items() if p in created and t != Tuning()},
        )


def _settings_text(dataset: Dataset, tuning: Tuning) -> str:
    usual = "com.sun:auto-snapshot" not in dataset.properties
    snapshots = usual if tuning.snapshots is None else tuning.snapshots
    settings = (
        tuning.recordsize and f"{tuning.recordsize} records",
        tuning.compression and f"compression {tuning.compression}",
        tuning.quota and f"quota {tuning.quota}",
        None if snapshots else "no auto-snapshots",
    )
    return ", ".join(filter(None, settings))
