import asyncio
from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.kit.log import SearchableLog
from screens.kit.page import MenuPage, Page
from screens.kit.passphrase import UnlockPage
from screens.kit.pictures import speed_graph
from screens.kit.source_passphrase import SourcePassphrasePage
from screens.kit.text import BAD, CAUTION, GOOD, STRONG, lines, text
from screens.run.done import DonePage
from screens.run.narration import Narration
from screens.run.prepared import PreparedPage
from screens.run.question import QuestionPage
from screens.run.stopped import StoppedPage
from screens.run.switch import ScheduledPage, can_switch
from screens.session import Session, Start
from zinstall.model.errors import EXPLAINABLE, explain
from zinstall.model.event import Event, Request
from zinstall.model.journal import PASSPHRASE, SOURCE_PASSPHRASE, NodeRecord
from zinstall.model.progress import Progress
from zinstall.model.text import duration_text, printable
from zinstall.planner.text.progress import activity_text, job_text
from zinstall.planner.text.wording import RUN_WORDS, log_lines

LOG_LINES = 5000
_NODE_WIDTH = 32
_JOB_WIDTH = 28
_GRAPHED = 400
_AFTER_THE_REBOOT = "Log in again after the reboot. `zinstall status` then says how it went."
_MARKS = {
    "done": ("ok", GOOD),
    "running": (">>", STRONG),
    "failed": ("!!", BAD),
    "waiting": ("??", CAUTION),
    "interrupted": ("--", CAUTION),
}


def _node_cell(record: NodeRecord) -> Content:
    took = f" {duration_text(record.seconds)}" if record.state == "done" else ""
    room = _NODE_WIDTH - len(took)
    return text("[", _MARKS.get(record.state, ("  ", "")), f"] {record.title:{room}.{room}}{took}")


class RunPage(Page):
    KEYS = "Up/Down, PgUp/PgDn scroll the log   / search   Ctrl+C stop or leave"

    def __init__(
        self, session: Session, start: Start | None, request: Request | None = None
    ) -> None:
        """Without `start`, it attaches to the run that is under way."""
        super().__init__(session)
        self._start, self._request = start, request or Request()
        self._records: dict[str, NodeRecord] = {}
        self._last_lines: deque[str] = deque(maxlen=LOG_LINES)
        self._speeds: deque[float] = deque(maxlen=_GRAPHED)
        self._workflow = session.workflow
        self._has_started = asyncio.Event()
        self._noted_in: str | None = None
        self._narration = Narration()
        self._whole_job: Progress | None = None
        self._is_scheduled = False
        self._switches = self._request.switch is not None

    def title_words(self) -> str:
        return "Switching" if self._switches else RUN_WORDS[self._workflow].doing

    def body(self) -> Iterable[Widget]:
        yield Static(id="nodes")
        yield Static(text("Starting..."), id="progress")
        yield Static(id="graph")
        yield SearchableLog(LOG_LINES)

    def on_mount(self) -> None:
        self.run_worker(self._follow())

    async def _follow(self) -> None:
        backend = self.session.runs
        try:
            if self._start:
                await self._start()
            self._has_started.set()
            if status := await backend.status():
                self._workflow = status.journal.workflow
                self.query_one("#title", Static).update(self.title_text())
                self._records = {record.name: record for record in status.journal.nodes}
                self._show_nodes()
            async for event in backend.follow():
                if event.kind == "rebooting":  # no end follows, and the worker must be left alone
                    self.app.exit(printable(f"{event.text}\n{_AFTER_THE_REBOOT}", keep_lines=True))
                    return
                self._show(event)
                await self._mind_the_schedule(event)
            status = await backend.status()
        except EXPLAINABLE as error:
            event, status = Event(kind="end", outcome="refused", text=explain(error)), None
        await self._close_dialogs()
        session = self.session
        if status and event.question and event.question.key == SOURCE_PASSPHRASE:
            resume = partial(session.navigator.resume_run, status, self._request)
            self.app.push_screen(
                SourcePassphrasePage(session, event.text, resume, session.navigator.go_home)
            )
            return
        is_called_off = self._is_scheduled and event.outcome == "interrupted"
        if status and can_switch(status) and (event.outcome == "done" or is_called_off):
            page: Page = PreparedPage(session, status, is_called_off)
        elif status and event.outcome == "done":
            page = DonePage(session, status)
        elif status and event.question and event.question.key == PASSPHRASE:
            session.passphrase, found = None, status
            page = UnlockPage(
                session,
                False,
                lambda: session.navigator.resume_run(found, self._request),
                event.text,
            )
        elif status and event.question:
            page = QuestionPage(session, status, event.question)
        else:
            page = StoppedPage(session, status, event, list(self._last_lines))
        self.app.switch_screen(page)

    async def _mind_the_schedule(self, event: Event) -> None:
        if event.kind == "scheduled":
            self._is_scheduled = self._switches = True
            self._whole_job = None
            self.query_one("#title", Static).update(self.title_text())
            self._show_progress(Progress(activity="Waiting for the time of the switch..."))
            await self._close_dialogs()
            await self.app.push_screen(ScheduledPage(self.session, event.text))
        elif self._is_scheduled and (event.kind, event.state) == ("node", "running"):
            self._is_scheduled = False
            await self._close_dialogs()

    async def _close_dialogs(self) -> None:
        while self.app.screen is not self:
            await self.app.pop_screen()

    def _show(self, event: Event) -> None:
        if event.progress:
            self._show_progress(event.progress)
        elif event.kind == "node" and event.node in self._records and event.state:
            self._records[event.node] = self._records[event.node].but(
                state=event.state, seconds=event.seconds or 0
            )
            self._show_nodes()
            if event.state == "running":
                self._show_progress(Progress(activity=f"{event.text}..."))
            elif self._noted_in not in (None, event.node):
                # "Erasing" under a later node would frighten. The log keeps it.
                self.hint("")
        elif event.kind in ("note", "warning"):
            self._noted_in = event.node if event.kind == "note" else None
            self.hint(text((event.text, CAUTION if event.kind == "warning" else "")))
        self._last_lines += log_lines(event)
        if shown := self._narration.lines(event):
            self.query_one(SearchableLog).write_lines(shown)

    def _show_nodes(self) -> None:
        cells = [_node_cell(record) for record in self._records.values()]
        half = -(-len(cells) // 2)
        self.query_one("#nodes", Static).update(
            lines(*(Content("   ").join(cells[row::half]) for row in range(half)))
        )

    def _show_progress(self, progress: Progress) -> None:
        if progress.job_percent is not None:
            self._whole_job = progress
        self.query_one("#progress", Static).update(
            lines(text((activity_text(progress), STRONG)), self._bar(progress))
        )
        if progress.total:
            self._speeds.append(progress.speed or 0)
        graph = self.query_one("#graph", Static)
        graph.display = bool(progress.total)
        graph.update(lines(*speed_graph(self._speeds, self.size.width - 2, self.size.height // 8)))

    def _bar(self, progress: Progress) -> str:
        """For the whole job, as soon as there is an estimate for that."""
        if job := self._whole_job:
            percent, words = job.job_percent or 0, job_text(job)
        elif progress.total:
            percent = min(100 * progress.done // progress.total, 100)
            words = f"{percent:3}%"
        else:
            return ""
        width = max(self.size.width - 6 - (_JOB_WIDTH if job else len(words)), 10)
        return f"[{'#' * (width * percent // 100):.<{width}}] {words}"

    def quit(self) -> None:
        self.action_back()

    def action_back(self) -> None:
        self.app.push_screen(LeavePage(self.session, self._has_started, self._switches))


class LeavePage(MenuPage):
    HEADING = "The run is under way"

    def __init__(self, session: Session, has_started: asyncio.Event, switches: bool) -> None:
        super().__init__(session)
        self._has_started, self._switches = has_started, switches

    def words(self) -> Content:
        return text(
            "The run goes on even if you close this window. If it is stopped, in whatever way, "
            "nothing is lost, and you can start `zinstall` again to resume it.",
            ("\n\nUnless it is stopped, it reboots this machine." * self._switches, CAUTION),
        )

    def ways(self) -> Mapping[str, Content | str]:
        return {
            "stay": "Keep watching",
            "leave": "Leave it running, and quit",
            "stop": "Stop it for now",
        }

    async def choose(self, key: str) -> None:
        if key != "stay":
            # Until the worker is there, it can be neither stopped nor left.
            self.hint("One moment...")
            await self._has_started.wait()
        if key == "leave":
            self.app.exit("The run goes on in the background. Start `zinstall` to watch it again.")
            return
        if key == "stop":
            await self.session.runs.stop()
        self.action_back()

    def quit(self) -> None:
        self.hint("Choose one of these.")

    def action_back(self) -> None:
        if self.is_current:
            self.app.pop_screen()
