from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, Static

from screens.page import Page, Scroller
from screens.prompt import Prompt
from screens.session import Session
from screens.text import BAD, CAUTION, GOOD, finding_text, heading, lines, text
from screens.widgets import Entry, Field
from zinstall.model.errors import UserError
from zinstall.model.event import Request
from zinstall.model.finding import blockers
from zinstall.model.text import counted, printable, size_text
from zinstall.planner.checks.target import with_survey
from zinstall.planner.disks import contents
from zinstall.planner.wording import layout_lines, mount_text


class ReviewPage(Page):
    HEADING = "Review"
    KEYS = "Up/Down, PgUp/PgDn scroll   F2 save the answers   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "scroll_line(-1)", priority=True),
        Binding("down", "scroll_line(1)", priority=True),
        Binding("f2,ctrl+s", "save"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._plan = session.plan()
        self._scan = (
            "" if session.look_only_reason else "Scanning the files for the room that they need..."
        )
        self._saved_as = ""

    @property
    def _phrase(self) -> str:
        return f"erase {self.session.disk.path.removeprefix('/dev/')}" if self.session.disk else ""

    def body(self) -> Iterable[Widget]:
        if disk := self.session.disk:
            erased = text((f"Everything on {disk.path} will be erased.", BAD))
            yield Static(
                lines(erased, printable(disk.description), f"Present contents: {contents(disk)}"),
                classes="intro",
            )
        yield Scroller(Static(self._details(), id="details"))
        if reason := self.session.look_only_reason:
            yield Static(text((f"The tour ends here, since {reason}.", CAUTION)), classes="last")
        else:
            field = Field(f'To begin, type "{self._phrase}":', Entry())
            field.add_class("wide", "last")
            yield field

    def on_mount(self) -> None:
        if self._scan and self._plan.layout:
            self.run_worker(self._survey())

    async def _survey(self) -> None:
        survey = await self.session.backend.survey(self._plan, lambda _: None)
        self._plan = with_survey(self._plan, survey)
        self._scan = (
            f"{counted(survey.entries, 'entry', 'entries')} to copy, needing up to "
            f"{size_text(survey.needed)}."
        )
        self.query_one("#details", Static).update(self._details())

    def _details(self) -> Content:
        plan = self._plan
        rows: list[Content | str] = [*map(finding_text, plan.findings), *filter(None, [self._scan])]
        if plan.layout:
            rows += ["", heading("The new disk"), *layout_lines(plan.layout)]
        rows += ["", heading("Filesystems")]
        rows += [mount_text(mount) for mount in plan.selection.mounts if not mount.virtual]
        rows += [f"excluded {printable(path)}" for path in plan.selection.exclude]
        for stage in (stage for stage in plan.stages if stage.commands):
            rows += [
                "",
                heading(f"Commands: {stage.node}"),
                *(f"$ {command}" for command in stage.commands),
            ]
        return lines(*rows)

    def action_scroll_line(self, step: int) -> None:
        self.query_one(Scroller).scroll_relative(y=step, animate=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        session = self.session
        if obstacles := blockers(self._plan.findings):
            self.complain(f"It cannot begin. {obstacles[0].message}")
        elif event.value.split() != self._phrase.split():
            self.complain(f'Nothing is erased until you type "{self._phrase}".')
        else:
            encrypted = session.answers.pool.encryption == "native"
            request = Request(passphrase=session.passphrase if encrypted else None)
            session.navigator.watch_run(
                partial(session.backend.begin, self._plan, session.run_id, request)
            )

    def action_save(self) -> None:
        words = text(
            "`zinstall convert --config FILE` repeats these answers unattended. "
            "The passphrase is not saved."
        )

        def saved() -> None:
            self.hint(text((f"Saved as {self._saved_as}.", GOOD)))

        self.app.push_screen(
            Prompt(self.session, words, "Save as", self._save, saved, "zinstall.toml")
        )

    def _save(self, path: str) -> str | None:
        try:
            self.session.backend.save_answers(self.session.answers, path)
        except UserError as error:
            return str(error)
        self._saved_as = path
        return None
