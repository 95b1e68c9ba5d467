"""What the reviews share: the disks at stake, the plan, and the phrase that starts it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, Static

from screens.kit.page import Page, Scroller
from screens.kit.pictures import disk_bars, picture_bar
from screens.kit.text import BAD, CAUTION, finding_text, heading, lines, text
from screens.kit.widgets import Entry
from screens.session import Session
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.finding import Finding, blockers
from zinstall.model.plan import Plan
from zinstall.model.text import printable, size_text
from zinstall.planner.storage.disks import contents
from zinstall.planner.text.wording import stage_lines

# What fits above the plan on 24 lines.
_MOST_IN_FULL, _MOST_IN_TABLE = 2, 8
_MODEL_WIDTH = 18
_MOST_ALIKE = 3


class ConfirmationPage(Page):
    HEADING = "Review"
    KEYS = "Up/Down, PgUp/PgDn scroll   F3 all commands   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "scroll_line(-1)", priority=True),
        Binding("down", "scroll_line(1)", priority=True),
        Binding("f3,ctrl+o", "show_everything"),
    ]

    def __init__(self, session: Session, plan: Plan, disks: Sequence[Disk]) -> None:
        super().__init__(session)
        self.plan, self._disks = plan, disks

    def phrase(self) -> str:
        return order("erase", self._disks)

    def intro(self) -> Content | None:
        """What happens to the disks."""
        disks = self._disks
        if len(disks) > _MOST_IN_FULL:
            erased = text((f"Everything on these {len(disks)} disks will be erased.", BAD))
            return lines(erased, *_table(disks))
        paths = " and ".join(disk.path for disk in disks)
        erased = text((f"Everything on {paths} will be erased.", BAD))
        return lines(erased, *self.disk_rows()) if disks else None

    def disk_rows(self) -> Iterator[str]:
        for disk in self._disks:
            yield printable(f"{_short_name(disk)}: {disk.description}. Contents: ") + contents(disk)

    def plan_rows(self) -> Iterable[Content | str]:
        """What is shown after the findings."""
        raise NotImplementedError

    def long_rows(self) -> Iterable[Content | str]:
        """What is shown only with the commands."""
        return ()

    def outlook(self) -> str:
        """What stands beside the prompt."""
        return ""

    def reason_to_wait(self) -> str | None:
        return None

    def body(self) -> Iterable[Widget]:
        if intro := self.intro():
            is_table = len(self._disks) > _MOST_IN_FULL
            yield Static(intro, classes="intro table" if is_table else "intro")
        yield Scroller(Static(self._details(), id="details"))
        if reason := self.session.look_only_reason:
            yield Static(text((f"The tour ends here, since {reason}.", CAUTION)), classes="last")
        else:
            yield Static(self._prompt(), id="prompt", classes="last")
            entry = Entry()
            entry.id = "phrase"
            yield entry

    def show_details(self) -> None:
        self.query_one("#details", Static).update(self._details())

    def show_prompt(self) -> None:
        self.query_one("#prompt", Static).update(self._prompt())

    def _prompt(self) -> Content:
        if blockers(self.plan.findings):
            prompt = text(('It cannot begin until each "Stop" above is mended.', BAD))
        else:
            prompt = text(self.reason_to_wait() or f'To begin, type "{self.phrase()}":')
        return lines(*self.outlook().splitlines(), prompt)

    def _details(self) -> Content:
        grave = _counted([f for f in self.plan.findings if f.level != "note"])
        notes = _counted([f for f in self.plan.findings if f.level == "note"])
        rows = [*grave, *[""] * bool(grave), *self._bars(), *notes, *self.plan_rows()]
        if len(self._disks) > _MOST_IN_FULL:
            rows += ["", heading("The disks to erase"), *self.disk_rows()]
        return lines(*rows)

    def action_show_everything(self) -> None:
        rows: list[Content | str] = []
        for stage in self.session.backend.stages(self.plan):
            if listed := stage_lines(stage, "$ "):
                rows += ["", heading(f"Commands: {stage.node}"), *listed]
        rows += self.long_rows()
        if self.plan.findings:
            rows += ["", heading("Findings"), *map(finding_text, self.plan.findings)]
        self.app.push_screen(WholePlanPage(self.session, lines(*rows[1:])))

    def _bars(self) -> Iterator[Content | str]:
        if self.plan.pictures:
            yield from map(picture_bar, self.plan.pictures)
            yield ""
        elif job := self.plan.job:
            for disk, planned in zip(self._disks, job.disks, strict=True):
                yield from disk_bars(job.layout, disk, planned)
            yield ""

    def action_scroll_line(self, step: int) -> None:
        self.query_one(Scroller).scroll_relative(y=step, animate=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if not self.is_active:
            return
        phrase = self.phrase()
        done = "erased" if phrase.startswith("erase") else "changed"
        if obstacles := blockers(self.plan.findings):
            self.complain(f"It cannot begin. {obstacles[0].message}")
        elif reason := self.reason_to_wait():
            self.complain(f"Nothing was {done}. {reason}")
        elif event.value.split() != phrase.split():
            self.complain(f'Nothing is {done} until you type "{phrase}".')
        else:
            self.session.begin(self.plan)


class WholePlanPage(Page):
    HEADING = "The whole plan"
    KEYS = "Up/Down, PgUp/PgDn, Home/End scroll   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f3,ctrl+o", "escape")]

    def __init__(self, session: Session, words: Content) -> None:
        super().__init__(session)
        self._words = words

    def body(self) -> Iterable[Widget]:
        yield Scroller(Static(self._words), can_focus=True)

    def action_back(self) -> None:
        self.app.pop_screen()


def _counted(findings: Sequence[Finding]) -> list[Content]:
    """Of many findings of one kind, the first few."""
    totals, seen, rows = Counter((f.level, f.code) for f in findings), Counter[object](), []
    for finding in findings:
        seen[kind := (finding.level, finding.code)] += 1
        if seen[kind] <= _MOST_ALIKE:
            rows.append(finding_text(finding))
        elif seen[kind] == _MOST_ALIKE + 1:
            rows.append(text(f"F3 shows {totals[kind] - _MOST_ALIKE:,} more of this kind."))
    return rows


def order(verb: str, devices: Iterable[BlockDevice]) -> str:
    return " ".join([verb, *map(_short_name, devices)])


def _short_name(device: BlockDevice) -> str:
    return device.path.removeprefix("/dev/")


def _table(disks: Sequence[Disk]) -> Iterator[str]:
    """One line for each disk. What is cut short here is spelled out with the plan."""
    shown = disks if len(disks) <= _MOST_IN_TABLE else disks[: _MOST_IN_TABLE - 1]
    cells = [
        (
            _short_name(disk),
            size_text(disk.size),
            _cut(printable(disk.model or "unnamed disk"), _MODEL_WIDTH),
            printable(disk.serial or "no serial"),
            contents(disk),
        )
        for disk in shown
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    if hidden := len(disks) - len(shown):
        yield f"and {hidden} more, listed below"


def _cut(words: str, width: int) -> str:
    return words if len(words) <= width else f"{words[: width - 1]}~"
