"""The application: turning the pages, and leaving the terminal in good shape."""

import asyncio
import signal
import uuid
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.events import Event, Key, Paste
from textual.filter import LineFilter

from screens.backend import (
    Backend,
    BackupBackend,
    EnvironmentBackend,
    FirstBootBackend,
    OnStickBackend,
    RecoveryBackend,
    RescueSystemBackend,
    RestoreBackend,
    SpeedBackend,
    StickBackend,
)
from screens.convert.route import CONVERT_PAGES, Pages, redirected
from screens.home import HomePage
from screens.kit.glyphs import PlainGlyphs, shows_only_ascii
from screens.kit.keyboard import Keyboard
from screens.kit.page import Page
from screens.kit.passphrase import UnlockPage
from screens.kit.terminal import in_the_terminal, tolerate_line_noise
from screens.manage.attach import AttachDiskPage, AttachPassphrasePage, AttachReviewPage
from screens.manage.backup import (
    BackupDiskPage,
    BackupPassphrasePage,
    FirstBackupPage,
    NextBackupPage,
    OtherDataPage,
)
from screens.rescue.layout import LayoutPage
from screens.run.progress import RunPage
from screens.session import Session, Start
from zinstall.model.answers import Answers
from zinstall.model.event import Request
from zinstall.model.journal import RunStatus
from zinstall.model.machine import Machine

ATTACH_PAGES: Pages = (AttachDiskPage, AttachPassphrasePage, AttachReviewPage)
BACKUP_PAGES: Pages = (
    BackupDiskPage,
    OtherDataPage,
    BackupPassphrasePage,
    FirstBackupPage,
    NextBackupPage,
)
_PAGES = {"convert": CONVERT_PAGES, "attach": ATTACH_PAGES, "backup": BACKUP_PAGES}


class WizardApp(App[str]):
    CSS_PATH = str(files("assets") / "wizard.tcss")
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c,ctrl+q", "quit", priority=True),
        Binding("f4", "shell", priority=True),
    ]

    def __init__(
        self,
        backend: Backend,
        dry_run: bool = False,
        recorded: Machine | None = None,
        recovery: RecoveryBackend | None = None,
        first_boot: FirstBootBackend | None = None,
        backups: BackupBackend | None = None,
        speed: SpeedBackend | None = None,
        saved: Answers | None = None,
        environments: EnvironmentBackend | None = None,
        sticks: StickBackend | None = None,
        rescue_system: RescueSystemBackend | None = None,
        on_stick: OnStickBackend | None = None,
        restores: RestoreBackend | None = None,
    ) -> None:
        self._glyphs = PlainGlyphs(shows_only_ascii())
        tolerate_line_noise()
        # Told only by the theme, Textual would answer NO_COLOR with black on black.
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.animation_level = "none"
        self.session = Session(
            backend,
            self,
            dry_run,
            recorded,
            recovery,
            first_boot,
            backups,
            speed,
            saved,
            environments,
            sticks,
            rescue_system,
            on_stick,
            restores,
        )
        self.keyboard = Keyboard(self, super().on_event)
        self.crash: BaseException | None = None

    def on_mount(self) -> None:
        if not self.is_headless:
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(
                    number, partial(self.exit, return_code=1)
                )
        if (stick := self.session.on_stick) and stick.asks_for_layout:
            self.push_screen(LayoutPage(self.session))
        else:
            self.push_screen(HomePage(self.session, opens_saved_answers=True))
        self.run_worker(self.keyboard.serve())

    async def on_event(self, event: Event) -> None:
        if isinstance(event, Key | Paste) and not event.is_forwarded:
            self.keyboard.typed.put_nowait(event)
        else:
            await super().on_event(event)

    def post_display_hook(self) -> None:
        if not self._batch_count and self.screen_stack and isinstance(self.screen, Page):
            self.screen.note_drawing()

    def go_home(self) -> None:
        self.session.run_id = str(uuid.uuid4())
        self.session.return_to_running_system()
        self.switch_screen(HomePage(self.session))

    def turn_page(self, current: type | None, step: int) -> None:
        pages = _PAGES[self.session.workflow]
        position = next((index for index, page in enumerate(pages) if page is current), -1)
        ahead = pages[position + 1 :] if step > 0 else pages[: max(position, 0)][::-1]
        shown = [page for page in pages if page.applies(self.session)]
        in_order = next((page for page in ahead if page in shown), None)
        kind = redirected(self.session, current, step, in_order)
        if kind is None:
            self.go_home()
            return
        page = kind(self.session)
        page.place = f"{shown.index(kind) + 1}/{len(shown)}  "
        self.switch_screen(page)

    def open_from_summary(self, page: type[Page]) -> None:
        self.session.detour = page
        self.switch_screen(page(self.session))

    def watch_run(self, start: Start | None) -> None:
        self.switch_screen(RunPage(self.session, start))

    def resume_run(self, status: RunStatus, request: Request) -> None:
        session, journal = self.session, status.journal
        if journal.job.needs_passphrase and session.passphrase is None:
            again = partial(self.resume_run, status, request)
            self.switch_screen(UnlockPage(session, journal.passphrase_is_new, again))
        else:
            passphrase = session.passphrase if journal.job.needs_passphrase else None
            start = partial(session.runs.resume, request.but(passphrase=passphrase))
            self.switch_screen(RunPage(session, start, request))

    def action_shell(self) -> None:
        if self.session.on_stick and not any(w.group == "shell" for w in self.workers):
            self.run_worker(self._open_shell(), group="shell")

    async def _open_shell(self) -> None:
        await in_the_terminal(self, "This is a root shell.", self.session.backend.shell)
        if isinstance(self.screen, HomePage):
            self.go_home()

    async def action_quit(self) -> None:
        if isinstance(page := self.screen, Page):
            page.leave_by(page.quit)
        else:
            self.exit()

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), self._glyphs]

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or getattr(error, "error", error)
        super()._handle_exception(error)

    def _print_error_renderables(self) -> None:
        """Textual's crash screen prints local variables, and so the passphrase."""
        self._exit_renderables.clear()
